#include "source.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "common/descriptor.hpp"
#include "errors.hpp"
#include "mapped_file.hpp"

namespace tessera::cli::formats {
namespace {

[[noreturn]] void fail_to_read(const Source& source) {
  source.fail(fmt::format("cannot read it: {}", std::strerror(errno)));
}

// Takes the descriptor only if it succeeds.
bool map_file(Descriptor& file, const struct stat& status, Source& source) {
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) {
    if (errno != ENOMEM) return false;
    source.fail(fmt::format("its {} do not fit in the memory that `ulimit -v` leaves",
                            size_in_words(static_cast<double>(size))));
  }
  source.bytes = {static_cast<const char*>(start), size};
  auto mapped = std::make_shared<MappedFile>(source.name, std::move(file), status, source.bytes);
  source.file = mapped.get();
  source.owner = std::move(mapped);
  return true;
}

void read_stream(int file, Source& source, const MemoryBudget& budget) {
  std::shared_ptr<char> buffer;
  std::size_t capacity = 0;
  std::size_t size = 0;
  for (;;) {
    if (size == capacity) {
      capacity += capacity / 2 + (std::size_t{1} << 16);
      auto larger = budget.allocate(static_cast<double>(capacity), source.name + ": reading on");
      if (size > 0) std::memcpy(larger.get(), buffer.get(), size);
      buffer = std::move(larger);
    }
    const ssize_t count = read(file, buffer.get() + size, capacity - size);
    if (count == 0) break;
    if (count > 0) {
      size += count;
    } else if (errno != EINTR) {
      fail_to_read(source);
    }
  }
  source.bytes = {buffer.get(), size};
  source.owner = std::move(buffer);
}

}  // namespace

void Source::fail(std::string_view message) const {
  throw InputError(fmt::format("{}: {}", name, message));
}

void Source::fail(std::int64_t line, std::string_view message) const {
  throw InputError(fmt::format("{}: line {}: {}", name, line, message));
}

Source open_source(const std::string& path, const MemoryBudget& budget) {
  const bool standard = path == "-";
  Source source{standard ? "standard input" : path, {}, nullptr};
  Descriptor file(standard ? dup(STDIN_FILENO)
                           : open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) fail_to_read(source);
  if (S_ISDIR(status.st_mode)) source.fail("this is a directory; name a matrix file in it");
  if ((S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) && isatty(file.get()) == 0) {
    source.fail("this is a device, not a matrix file");
  }
  // The shell may have read some of standard input already, and not every file system can map.
  const bool whole =
      S_ISREG(status.st_mode) && status.st_size > 0 && lseek(file.get(), 0, SEEK_CUR) == 0;
  if (!whole || !map_file(file, status, source)) {
    read_stream(file.get(), source, budget);
  }
  if (source.bytes.empty()) source.fail("the file is empty");
  return source;
}

}  // namespace tessera::cli::formats
