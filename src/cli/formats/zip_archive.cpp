#include "zip_archive.hpp"

#include <fmt/core.h>
#include <zip.h>

#include <algorithm>
#include <new>
#include <stdexcept>
#include <utility>

#include "characters.hpp"
#include "errors.hpp"

namespace tessera::cli::formats {
namespace {

using ZipHandle = std::unique_ptr<zip_t, void (*)(zip_t*)>;
using ZipBytes = std::unique_ptr<zip_source_t, void (*)(zip_source_t*)>;

// It does not copy them.
ZipBytes bytes_for_zip(std::initializer_list<std::string_view> pieces) {
  std::vector<zip_buffer_fragment_t> fragments;
  for (const std::string_view piece : pieces) {
    if (piece.empty()) continue;
    fragments.push_back(
        {reinterpret_cast<zip_uint8_t*>(const_cast<char*>(piece.data())), piece.size()});
  }
  ZipBytes bytes(zip_source_buffer_fragment_create(fragments.data(), fragments.size(), 0, nullptr),
                 zip_source_free);
  if (!bytes) throw std::bad_alloc();
  return bytes;
}

// Null if the bytes are no archive. Otherwise it shares them with the caller.
ZipHandle open_zip(const ZipBytes& bytes, int flags) {
  ZipHandle archive(zip_open_from_source(bytes.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(bytes.get());
  return archive;
}

zip_stat_t status_of(zip_t* archive, std::size_t index) {
  zip_stat_t status{};
  zip_stat_index(archive, index, 0, &status);
  return status;
}

bool add_file(zip_t* archive, const std::string& name, ZipBytes bytes, bool stored) {
  const zip_int64_t index =
      bytes ? zip_file_add(archive, name.c_str(), bytes.get(), ZIP_FL_OVERWRITE) : -1;
  if (index < 0) return false;
  [[maybe_unused]] const zip_source_t* const taken_by_archive = bytes.release();
  // As with NumPy, equal arrays give equal files.
  constexpr zip_uint16_t first_day_of_1980 = 0x21;
  return zip_file_set_dostime(archive, index, 0, first_day_of_1980, 0) == 0 &&
         (!stored || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0);
}

}  // namespace

ZipArchive::ZipArchive(Source source)
    : source_(std::move(source)), archive_(open_zip(bytes_for_zip({source_.bytes}), ZIP_RDONLY)) {
  if (!archive_) {
    source_.fail("the zip archive is cut short or damaged: its list of files cannot be read");
  }
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    const char* const name = zip_get_name(archive_.get(), i, 0);
    names_.emplace_back(name != nullptr ? name : "");
  }
}

Source ZipArchive::unpack(std::size_t index, const std::string& name,
                          const MemoryBudget& budget) const {
  const auto fail = [&](const char* cause) {
    source_.fail(fmt::format("{} in this zip archive cannot be unpacked: {}",
                             excerpt(names_[index], 200), cause));
  };
  const std::size_t size = status_of(archive_.get(), index).size;
  const auto memory = budget.allocate(static_cast<double>(size), name + ": unpacking it");
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen_index(archive_.get(), index, 0), zip_fclose);
  if (!file) fail(zip_strerror(archive_.get()));
  const auto read = [&](char* to, std::size_t most) {
    constexpr std::size_t largest_read = std::size_t{1} << 30;
    const zip_int64_t count = zip_fread(file.get(), to, std::min(most, largest_read));
    if (count < 0) fail(zip_file_strerror(file.get()));
    return static_cast<std::size_t>(count);
  };
  for (std::size_t done = 0; done < size;) {
    const std::size_t count = read(memory.get() + done, size - done);
    if (count == 0) fail("it is cut short");
    done += count;
  }
  // Reading the end checks the CRC.
  if (char surplus = 0; read(&surplus, 1) > 0) fail("it is longer than the archive says");
  return {name, {memory.get(), size}, memory};
}

void ZipArchive::write(const std::string& name, std::initializer_list<std::string_view> pieces,
                       const ZipArchive* old, const MemoryBudget& budget, Sink& sink) {
  // libzip goes back to fill in sizes, so the archive is built in memory.
  const ZipBytes built = bytes_for_zip({});
  ZipHandle archive = open_zip(built, ZIP_CREATE | ZIP_TRUNCATE);
  if (!archive) throw std::bad_alloc();
  const auto check = [&](bool good) {
    if (good) return;
    const std::string cause =
        fmt::format("cannot build the zip archive: {}", zip_strerror(archive.get()));
    if (old != nullptr) old->source_.fail(cause);
    throw InputError(cause);
  };
  double size = 0;
  for (std::size_t i = 0; old != nullptr && i < old->names_.size(); ++i) {
    if (old->names_[i] == name) continue;
    const zip_stat_t status = status_of(old->archive_.get(), i);
    size += static_cast<double>(status.comp_size);
    ZipBytes kept(zip_source_zip(archive.get(), old->archive_.get(), i, 0, 0, -1), zip_source_free);
    check(add_file(archive.get(), old->names_[i], std::move(kept),
                   status.comp_method == ZIP_CM_STORE));
  }
  check(add_file(archive.get(), name, bytes_for_zip(pieces), true));
  for (const std::string_view piece : pieces) size += static_cast<double>(piece.size());
  budget.require(size, "building the zip archive");
  check(zip_close(archive.get()) == 0);
  [[maybe_unused]] const zip_t* const freed_by_closing = archive.release();

  std::string buffer(std::size_t{1} << 16, '\0');
  zip_int64_t count = zip_source_open(built.get());
  while (count >= 0 && (count = zip_source_read(built.get(), buffer.data(), buffer.size())) > 0) {
    sink.write({buffer.data(), static_cast<std::size_t>(count)});
  }
  if (count < 0) throw std::runtime_error("cannot read back the zip archive");
}

}  // namespace tessera::cli::formats
