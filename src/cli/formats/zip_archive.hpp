// Zip archives in memory, through libzip.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "sink.hpp"
#include "source.hpp"

struct zip;

namespace tessera::cli::formats {

inline constexpr std::string_view zip_magic = "PK\x03\x04";

// Its members throw InputError.
class ZipArchive {
 public:
  explicit ZipArchive(Source source);

  // Of the files in it.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  // That file, checked against its CRC. The result is called `name` in messages.
  [[nodiscard]] Source unpack(std::size_t index, const std::string& name,
                              const MemoryBudget& budget) const;

  // An archive with the uncompressed file `name`, which is these pieces, and with the other files
  // of `old`.
  static void write(const std::string& name, std::initializer_list<std::string_view> pieces,
                    const ZipArchive* old, const MemoryBudget& budget, Sink& sink);

 private:
  Source source_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::vector<std::string> names_;
};

}  // namespace tessera::cli::formats
