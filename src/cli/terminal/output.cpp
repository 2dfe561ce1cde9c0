#include "terminal/output.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "terminal/text.hpp"

namespace tessera::cli {

void print(std::string_view text) {
  errno = 0;
  const bool written =
      text.empty() || std::fwrite(text.data(), 1, text.size(), stdout) == text.size();
  if (!written || std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::system_error(errno != 0 ? errno : EIO, std::generic_category(),
                            "cannot write to standard output");
  }
}

void tell(std::string_view message) {
  (void)std::fprintf(stderr, "tessera: %s\n", printable(message).c_str());
}

}  // namespace tessera::cli
