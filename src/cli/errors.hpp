// The error that blames the user's arguments or files rather than the program or the machine.
#pragma once

#include <stdexcept>

namespace tessera::cli {

// Ends the program with status 2; other exceptions end it with 1. `main` adds "tessera: ".
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tessera::cli
