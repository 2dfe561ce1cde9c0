// The bytes that a reader parses, and the name under which it reports their faults.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "memory_budget.hpp"

namespace tessera::cli::formats {

class MappedFile;

struct Source {
  std::string name;
  std::string_view bytes;
  std::shared_ptr<const void> owner;  // may be null if the bytes outlive what is read from them
  const MappedFile* file = nullptr;   // the owner, if it is one

  // A pointer into the bytes that keeps them alive.
  [[nodiscard]] std::shared_ptr<const char> share(std::size_t offset) const {
    return {owner, bytes.data() + offset};
  }

  // Both throw InputError.
  [[noreturn]] void fail(std::string_view message) const;
  [[noreturn]] void fail(std::int64_t line, std::string_view message) const;
};

// Maps a file, or reads a pipe to its end. "-" is standard input. Refuses an empty file.
Source open_source(const std::string& path, const MemoryBudget& budget);

}  // namespace tessera::cli::formats
