// Standard output, where a failed write is an error.
#pragma once

#include <string_view>

namespace tessera::cli {

// Writes and flushes. Throws std::system_error if this or any earlier write failed.
void print(std::string_view text);

// A line on standard error, after "tessera: ".
void tell(std::string_view message);

}  // namespace tessera::cli
