// Standard output, where a failed write is an error.
#ifndef TESSERA_CLI_OUTPUT_HPP
#define TESSERA_CLI_OUTPUT_HPP

#include <string_view>

namespace tessera::cli {

// Writes and flushes. Throws std::system_error if this or any earlier write failed.
void print(std::string_view text);

}  // namespace tessera::cli

#endif
