// Starting the library's threads.
#pragma once

#include <functional>
#include <thread>

namespace tessera {

// The cores that this process may run on.
int usable_cores();

// Keeps a thread on one of those cores, counted from 0.
void pin_thread(std::thread& thread, int core);

// A named thread that takes none of the program's signals.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace tessera
