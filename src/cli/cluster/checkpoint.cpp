#include "cluster/checkpoint.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "cluster/transfer.hpp"
#include "errors.hpp"
#include "formats/characters.hpp"
#include "formats/number.hpp"
#include "process.hpp"
#include "terminal/text.hpp"

namespace tessera::cli::cluster {
namespace {

constexpr std::string_view checkpoint_magic = "tessera-checkpoint ";
constexpr std::string_view checkpoint_version = "1";
constexpr std::int64_t checkpoint_header_size = 512;

template <std::size_t size>
std::uint64_t sum_of_hashes(const Share& share, std::int64_t first_row, std::int64_t first_column,
                            std::int64_t columns) {
  std::uint64_t sum = 0;
  const char* const elements = share.data();
  share.for_each([&](std::int64_t row, std::int64_t column, std::int64_t place) {
    const std::int64_t index = (first_row + row) * columns + first_column + column;
    std::array<char, sizeof index + size> bytes{};
    std::memcpy(bytes.data(), &index, sizeof index);
    std::memcpy(bytes.data() + sizeof index, elements + place * size, size);
    sum += XXH3_64bits(bytes.data(), bytes.size());
  });
  return sum;
}

// Adds the line with the checksum of those before it, and the padding.
std::string sealed(std::string lines) {
  lines += fmt::format("header {}\n", in_hexadecimal(XXH3_64bits(lines.data(), lines.size())));
  lines.resize(checkpoint_header_size, '\0');
  return lines;
}

Storage storage_of_sum(const Share& sum) {
  return {{sum.element(), {sum.rows(), sum.columns()}, formats::Order::column_major, nullptr},
          checkpoint_header_size};
}

}  // namespace

std::uint64_t checksum(const Share& share, std::int64_t row, std::int64_t column,
                       std::int64_t columns) {
  const std::size_t size = info(share.element()).size;
  const auto add = size == 4 ? sum_of_hashes<4> : size == 8 ? sum_of_hashes<8> : sum_of_hashes<16>;
  std::uint64_t sum = add(share, row, column, columns);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

std::string in_hexadecimal(std::uint64_t checksum) { return fmt::format("{:016x}", checksum); }

Checkpoint::Checkpoint(const MpiJob& job, std::string path, const formats::Shape& shape,
                       formats::Element type)
    : job_(job), path_(std::move(path)) {
  read_header();
  output_ = std::make_unique<SharedOutput>(job, path_, checkpoint_header_size + shape.bytes(type));
}

void Checkpoint::read_header() {
  std::string header;
  job_.on_root([&] {
    struct stat status{};
    if (stat(path_.c_str(), &status) != 0 && errno == ENOENT) return;
    if (status.st_mode != 0 && !S_ISREG(status.st_mode)) {
      throw InputError(fmt::format("--checkpoint {} must name a plain file", path_));
    }
    const SharedFile file(path_, SharedFile::Mode::read, path_);
    header.resize(std::min(file.size(), checkpoint_header_size));
    file.read(0, header.data(), std::ssize(header));
    if (header.starts_with(checkpoint_magic)) return;
    throw InputError(fmt::format(
        "{} exists and is not a checkpoint, or is damaged; remove it, or name another file",
        path_));
  });
  header = job_.broadcast(header);
  if (header.empty()) return;

  std::string_view rest = std::string_view(header).substr(checkpoint_magic.size());
  if (const std::string_view version = formats::take_line(rest);
      !version.empty() && version != checkpoint_version) {
    refuse(fmt::format("has the format {}, but this release reads only {}",
                       formats::excerpt(version, 12), checkpoint_version));
  }
  const std::string lines = header.substr(0, header.find("\nheader ") + 1);
  if (sealed(lines) != header) refuse("is damaged: its header does not match its checksum");
  for (const std::string& line : split(lines, '\n')) {
    const std::size_t space = line.find(' ');
    if (space != std::string::npos) found_[line.substr(0, space)] = line.substr(space + 1);
  }
}

void Checkpoint::identify(const std::string& key, const std::string& value,
                          const std::string& difference) {
  identity_ += fmt::format("{} {}\n", key, value);
  if (found_.empty() || found(key) == value) return;
  refuse("is of another product: " + fmt::format(fmt::runtime(difference), found(key), value));
}

std::int64_t Checkpoint::restore(std::int64_t k, Share& sum) const {
  if (found_.empty()) return 0;
  const std::int64_t done = formats::parse_count(found("done")).value_or(0);
  if (done < 1 || done > k) refuse(fmt::format("is damaged: it covers {} of {}", found("done"), k));

  const Storage storage = storage_of_sum(sum);
  const std::int64_t expected =
      storage.offset + static_cast<std::int64_t>(storage.matrix.shape.bytes(sum.element()));
  std::unique_ptr<SharedFile> file;
  job_.together([&] {
    file = std::make_unique<SharedFile>(path_, SharedFile::Mode::read, path_);
    if (file->size() == expected) return;
    refuse(fmt::format("is damaged: it has {} bytes and not {}", file->size(), expected));
  });
  read_share(job_, *file, storage, 0, 0, {}, sum);
  if (in_hexadecimal(checksum(sum, 0, 0, sum.columns())) != found("sum")) {
    refuse("is damaged: its elements do not match their checksum");
  }
  return done;
}

void Checkpoint::save(std::int64_t done, const Share& sum) const {
  const std::string header =
      sealed(fmt::format("{}{}\n{}done {}\nsum {}\n", checkpoint_magic, checkpoint_version,
                         identity_, done, in_hexadecimal(checksum(sum, 0, 0, sum.columns()))));
  output_->write(header, [&](const SharedFile& file) {
    write_share(job_, file, storage_of_sum(sum), {}, sum);
  });
}

void Checkpoint::remove() const {
  job_.on_root([&] {
    if (unlink(formats::destination_of(path_).c_str()) == 0 || errno == ENOENT) return;
    throw std::system_error(errno, std::generic_category(),
                            "the product is written, but cannot remove " + path_);
  });
}

const std::string& Checkpoint::found(const std::string& key) const {
  const auto line = found_.find(key);
  if (line == found_.end()) refuse(fmt::format("is damaged: its header lacks '{}'", key));
  return line->second;
}

// All ranks know the same header and checksums, so all come here together.
void Checkpoint::refuse(const std::string& reason) const {
  throw JobFailure(exit_wrong_usage,
                   fmt::format("the checkpoint {} {}; remove it to start afresh", path_, reason));
}

}  // namespace tessera::cli::cluster
