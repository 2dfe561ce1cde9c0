// Starting the library's threads.
#pragma once

#include <functional>
#include <thread>

namespace tessera {

// The cores that this process may run on.
int usable_cores();

// A named thread that takes none of the program's signals.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace tessera
