// `tessera run`: an unmodified program on the drop-in library.
#pragma once

#include <span>

#include "settings.hpp"

namespace tessera::cli {

// If the words are a `run` command, removes the program and its arguments, which no parser may
// touch, from their end and returns them.
std::span<char*> take_program(std::span<char*>& words);

// Ends this process as the program ended.
[[noreturn]] void run_program(std::span<char*> program, const SettingValues& flags, bool json);

}  // namespace tessera::cli
