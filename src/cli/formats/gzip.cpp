#include "gzip.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <new>
#include <span>
#include <vector>

#include "binary.hpp"

namespace tessera::cli::formats {
namespace {

constexpr std::string_view gzip_magic = "\x1f\x8b";
constexpr int gzip_window_bits = 16 + MAX_WBITS;
constexpr std::size_t scratch_size = std::size_t{1} << 16;
// zlib counts bytes in 32 bits.
constexpr std::size_t largest_piece = std::size_t{1} << 30;

using StreamGuard = std::unique_ptr<z_stream, int (*)(z_stream*)>;

// One call of inflate or deflate. Removes what it has taken from `in`, and cuts `out` to what it
// has filled.
int step(int (*code)(z_stream*, int), z_stream& stream, int flush, std::string_view& in,
         std::span<char>& out) {
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(in.data()));
  stream.avail_in = static_cast<uInt>(std::min(in.size(), largest_piece));
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(std::min(out.size(), largest_piece));
  const int status = code(&stream, flush);
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  in.remove_prefix(reinterpret_cast<const char*>(stream.next_in) - in.data());
  out = out.first(reinterpret_cast<char*>(stream.next_out) - out.data());
  return status;
}

// Unpacks as much as fits in `room`, and returns the whole size, or a size above `most`.
std::size_t inflate_into(std::span<char> room, const Source& source, std::size_t most) {
  z_stream stream{};
  if (inflateInit2(&stream, gzip_window_bits) != Z_OK) throw std::bad_alloc();
  const StreamGuard guard(&stream, inflateEnd);
  std::vector<char> scratch(scratch_size);
  std::string_view rest = source.bytes;
  std::size_t size = 0;
  while (size <= most) {
    std::span<char> out = size < room.size() ? room.subspan(size) : std::span(scratch);
    const int status = step(inflate, stream, Z_NO_FLUSH, rest, out);
    size += out.size();
    if (status == Z_BUF_ERROR) source.fail("its gzip data is cut short; fetch or pack it again");
    if (status == Z_STREAM_END) {
      // Tapes pad a file with zeros, and bgzip or `cat` put one gzip file after another.
      if (rest.find_first_not_of('\0') == std::string_view::npos) break;
      if (!rest.starts_with(gzip_magic)) source.fail("other bytes follow its gzip data");
      inflateReset(&stream);
    } else if (status != Z_OK) {
      source.fail(fmt::format("its gzip data is damaged: {}",
                              stream.msg != nullptr ? stream.msg : zError(status)));
    }
  }
  return size;
}

}  // namespace

Source gunzip(const Source& source, const MemoryBudget& budget) {
  if (!source.bytes.starts_with(gzip_magic)) return source;
  // The last four bytes give the size, unless the file is damaged, has several parts, or holds
  // 4 GiB or more. Then the first pass only counts.
  const std::size_t left = budget.left();
  std::size_t room =
      from_little_endian(source.bytes.substr(std::max<std::size_t>(source.bytes.size(), 4) - 4));
  if (room > left) room = 0;
  for (;;) {
    const auto memory = budget.allocate(static_cast<double>(room), source.name + ": unpacking it");
    const std::size_t size = inflate_into({memory.get(), room}, source, left);
    if (size > left) {
      source.fail(fmt::format("unpacked, it needs more memory than the {} that is {}",
                              size_in_words(static_cast<double>(left)), budget.bound()));
    }
    if (size == 0) source.fail("the file is empty once it is unpacked");
    if (size <= room) return {source.name, {memory.get(), size}, memory};
    room = size;
  }
}

void gzip(const std::function<void(const Sink::Drain&)>& fill, const Sink::Drain& out) {
  z_stream stream{};
  // Digits shrink by a tenth more at the usual level, which takes several times as long.
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, gzip_window_bits, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const StreamGuard guard(&stream, deflateEnd);
  std::vector<char> scratch(scratch_size);
  const auto pack = [&](std::string_view& bytes, int flush) {
    std::span<char> packed(scratch);
    const int status = step(deflate, stream, flush, bytes, packed);
    out({packed.data(), packed.size()});
    return status;
  };
  fill([&](std::string_view bytes) {
    while (!bytes.empty()) pack(bytes, Z_NO_FLUSH);
  });
  std::string_view nothing;
  while (pack(nothing, Z_FINISH) == Z_OK) {
  }
}

}  // namespace tessera::cli::formats
