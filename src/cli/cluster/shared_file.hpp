// Files that all ranks read or write at once, through MPI-IO.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "cluster/job.hpp"
#include "formats/output_file.hpp"

namespace tessera::cli::cluster {

// One rank's handle. Nothing here is collective, since MPI's collective calls on files can hang
// when they fail on only some ranks.
class SharedFile {
 public:
  enum class Mode : std::uint8_t { read, write };

  // `name` stands for the file in messages.
  SharedFile(const std::string& path, Mode mode, std::string name);
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  [[nodiscard]] std::int64_t size() const;
  void read(std::int64_t offset, char* bytes, std::int64_t count) const;
  void write(std::int64_t offset, const char* bytes, std::int64_t count) const;

  // Returns once what this rank wrote is on the disk.
  void close();

 private:
  void check(int code) const;

  MPI_File file_ = MPI_FILE_NULL;
  Mode mode_;
  std::string name_;
};

// A file that all ranks write, and that appears whole or not at all. Its members are collective.
class SharedOutput {
 public:
  // Finds out now whether every rank can write a file of `size` bytes there.
  SharedOutput(const MpiJob& job, std::string path, double size);

  // Replaces the file with `header`, as the root has it, and what each rank's `fill` writes.
  void write(const std::string& header, const std::function<void(const SharedFile&)>& fill) const;

 private:
  struct Opened {
    std::unique_ptr<formats::SharedDraft> draft;  // on the root
    std::unique_ptr<SharedFile> file;
  };
  [[nodiscard]] Opened open() const;

  const MpiJob& job_;
  std::string path_;
  double size_;
};

}  // namespace tessera::cli::cluster
