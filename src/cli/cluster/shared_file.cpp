#include "cluster/shared_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "common/descriptor.hpp"
#include "errors.hpp"

namespace tessera::cli::cluster {

SharedFile::SharedFile(const std::string& path, Mode mode, std::string name)
    : mode_(mode), name_(std::move(name)) {
  const bool reads = mode == Mode::read;
  // The system names the cause of a failure better than MPI does.
  const Descriptor probe(::open(path.c_str(), (reads ? O_RDONLY : O_RDWR) | O_CLOEXEC));
  if (!probe) {
    const int cause = errno;
    throw InputError(
        fmt::format("cannot {} {}: {}{}", reads ? "read" : "write", name_, std::strerror(cause),
                    cause == ENOENT ? "; it must be on a file system that all ranks share" : ""));
  }
  // MPI takes what stands before a colon for the kind of file system.
  const bool plain = path.find(':') == std::string::npos;
  const std::string alias = plain ? path : fmt::format("/proc/self/fd/{}", probe.get());
  check(MPI_File_open(MPI_COMM_SELF, alias.c_str(), reads ? MPI_MODE_RDONLY : MPI_MODE_RDWR,
                      MPI_INFO_NULL, &file_));
}

SharedFile::~SharedFile() {
  if (file_ != MPI_FILE_NULL) MPI_File_close(&file_);
}

std::int64_t SharedFile::size() const {
  MPI_Offset size = 0;
  check(MPI_File_get_size(file_, &size));
  return size;
}

void SharedFile::read(std::int64_t offset, char* bytes, std::int64_t count) const {
  MPI_Status status{};
  int done = 0;
  check(MPI_File_read_at(file_, offset, bytes, static_cast<int>(count), MPI_BYTE, &status));
  MPI_Get_count(&status, MPI_BYTE, &done);
  if (done == count) return;
  throw std::runtime_error(
      fmt::format("cannot read {} bytes at {} of {}: it has been cut short, or its disk fails",
                  count, offset, name_));
}

void SharedFile::write(std::int64_t offset, const char* bytes, std::int64_t count) const {
  MPI_Status status{};
  int done = 0;
  check(MPI_File_write_at(file_, offset, bytes, static_cast<int>(count), MPI_BYTE, &status));
  // Open MPI reports a failed write only in this count.
  MPI_Get_count(&status, MPI_BYTE, &done);
  if (done == count) return;
  throw std::runtime_error(
      fmt::format("cannot write {} bytes at {} of {}; check its disk, the quota and `ulimit -f`",
                  count, offset, name_));
}

void SharedFile::close() {
  check(MPI_File_sync(file_));
  check(MPI_File_close(&file_));
}

void SharedFile::check(int code) const {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw std::runtime_error(
      fmt::format("cannot {} {}: {}", mode_ == Mode::read ? "read" : "write", name_, text.data()));
}

SharedOutput::SharedOutput(const MpiJob& job, std::string path, double size)
    : job_(job), path_(std::move(path)), size_(size) {
  const Opened trial = open();
}

SharedOutput::Opened SharedOutput::open() const {
  Opened opened;
  job_.on_root([&] {
    const formats::OutputFile target(path_);
    if (target.is_stream()) {
      throw InputError(fmt::format(
          "cannot write {}: ranks cannot share a pipe or a device; name a file", path_));
    }
    opened.draft = target.begin_shared(size_);
  });
  const std::string draft = job_.broadcast(opened.draft ? opened.draft->path() : "");
  job_.together(
      [&] { opened.file = std::make_unique<SharedFile>(draft, SharedFile::Mode::write, path_); });
  return opened;
}

void SharedOutput::write(const std::string& header,
                         const std::function<void(const SharedFile&)>& fill) const {
  const Opened opened = open();
  job_.on_root([&] { opened.file->write(0, header.data(), std::ssize(header)); });
  fill(*opened.file);
  job_.together([&] { opened.file->close(); });
  job_.on_root([&] {
    opened.draft->publish();
    formats::sync_folder_of(path_);
  });
}

}  // namespace tessera::cli::cluster
