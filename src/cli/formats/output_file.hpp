// A file that is written whole or not at all.
#ifndef TESSERA_CLI_FORMATS_OUTPUT_FILE_HPP
#define TESSERA_CLI_FORMATS_OUTPUT_FILE_HPP

#include <functional>
#include <string>

#include "sink.hpp"

namespace tessera::cli::formats {

class OutputFile {
 public:
  // Throws InputError if the path cannot be written, and leaves nothing on the disk.
  explicit OutputFile(std::string path);

  // Whether the path is a pipe or a device, which is written in place.
  [[nodiscard]] bool is_stream() const { return stream_; }

  // Writes what `fill` gives to its drain beside the file, and then renames that over it. After an
  // exception or a fatal signal the folder is as before. One call at a time in a process.
  void write(const std::function<void(const Sink::Drain&)>& fill) const;

 private:
  std::string path_;
  std::string target_;  // where the path's symbolic links lead
  bool stream_ = false;
};

// Whether the path names a pipe, a device or a descriptor of this process.
bool names_stream(const std::string& path);

}  // namespace tessera::cli::formats

#endif
