// A file that is read through a mapping, and that another program may change meanwhile.
#pragma once

#include <sys/stat.h>

#include <csignal>
#include <string>
#include <string_view>

#include "common/descriptor.hpp"

namespace tessera::cli::formats {

// A page that the file no longer has, or that the disk cannot deliver, raises SIGBUS in whichever
// thread touches it, and that may be a driver's. Nothing can be thrown from there, so the process
// then removes its unfinished output, names the file, and exits with status 1.
class MappedFile {
 public:
  // Takes over the mapping `bytes` of `file`, whose status before it was mapped is `status`.
  MappedFile(std::string_view name, Descriptor file, const struct stat& status,
             std::string_view bytes);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] bool holds(const void* address) const;

  // Takes the pages around these bytes out of the process's memory. They can still be read.
  void release(const char* first, const char* last) const;

  // To be called after reading. Throws std::runtime_error if the file has been written since it was
  // mapped, which need not raise a signal.
  void require_unchanged() const;
  // Likewise if the path leads to another file by now.
  void require_at(const std::string& path) const;

 private:
  [[nodiscard]] bool has_changed() const;
  static void on_bus_error(int signal, siginfo_t* details, void* context);

  Descriptor file_;
  struct stat status_;
  std::string_view bytes_;
  std::string name_;
};

}  // namespace tessera::cli::formats
