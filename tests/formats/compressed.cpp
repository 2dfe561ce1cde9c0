// gzip and .npz: damage is always noticed, and no more memory is taken than the budget has.
#include <dlfcn.h>
#include <zlib.h>

#include "checks.hpp"

namespace {
std::size_t bytes_inflated = 0;
}

// It stands in front of zlib's.
int inflate(z_stream* strm, int flush) {
  static const auto next = reinterpret_cast<decltype(&inflate)>(dlsym(RTLD_NEXT, "inflate"));
  const uInt room = strm->avail_out;
  const int status = next(strm, flush);
  bytes_inflated += room - strm->avail_out;
  return status;
}

namespace tessera::cli::formats {
namespace {

const std::string table_text = "1.5,2\n3,4\n";

TEST_CASE("gzip: one part, several parts and padding") {
  const std::string packed = gzipped(table_text);
  CHECK(outcome(packed, Format::csv) == "1.5 2|3 4");
  CHECK(outcome(packed + gzipped("5,6\n") + gzipped(""), Format::csv) == "1.5 2|3 4|5 6");
  CHECK(outcome(packed + std::string(100, '\0'), Format::csv) == "1.5 2|3 4");
  check_says(outcome(packed + "5,6\n", Format::csv), "other bytes follow");
  check_says(outcome(gzipped(""), Format::csv), "empty");
  check_says(outcome(gzipped(packed), Format::csv), "gzip twice");
}

TEST_CASE("a cut or a flipped bit gives a refusal, or else the same matrix") {
  const std::string archive = written(parse(table_text, Format::csv), Format::npz);
  for (const auto& [bytes, format] :
       {std::pair{gzipped(table_text), Format::csv}, {archive, Format::npz}}) {
    for (std::size_t at = 2; at < bytes.size(); ++at) {
      CAPTURE(at);
      CHECK(outcome(bytes.substr(0, at), format).starts_with("m: "));
      std::string flipped = bytes;
      flipped[at] = static_cast<char>(flipped[at] ^ 1 << at % 8);
      const std::string result = outcome(flipped, format);
      CHECK((result.starts_with("m: ") || result == "1.5 2|3 4"));
    }
  }
}

TEST_CASE("gzip: the budget must hold what is unpacked, and no more") {
  constexpr std::size_t size = 300'000;
  const std::string part = gzipped(std::string(size / 2, '1'));
  for (const std::string& bytes : {gzipped(std::string(size, '1')), part + part}) {
    const Source source = source_of(bytes);
    CHECK(gunzip(source, MemoryBudget(size)).bytes.size() == size);
    CHECK_THROWS_WITH_AS(gunzip(source, MemoryBudget(size - 1)),
                         "m: unpacked, it needs more memory than the 293.0 KiB that is allowed",
                         InputError);
  }
}

TEST_CASE("gzip: each byte is unpacked once, or twice if the file has several parts") {
  const std::string part = gzipped(repeated(table_text, 10));
  for (const std::size_t parts : {1000, 10'000}) {
    const std::size_t size = parts * 10 * table_text.size();
    const auto inflated = [&](const std::string& bytes) {
      bytes_inflated = 0;
      CHECK(gunzip(source_of(bytes), MemoryBudget(size)).bytes.size() == size);
      return bytes_inflated;
    };
    CHECK(inflated(gzipped(repeated(table_text, parts * 10))) == size);
    CHECK(inflated(repeated(part, parts)) == 2 * size);
  }
}

TEST_CASE("npz: the budget must hold the array") {
  const Source source = source_of(written(parse(table_text, Format::csv), Format::npz));
  CHECK(shown(parse_matrix(source, Format::npz, "t", {}, MemoryBudget(160)).matrix) == "1.5 2|3 4");
  CHECK_THROWS_WITH_AS(
      parse_matrix(source, Format::npz, "t", {}, MemoryBudget(159)),
      "m: array 't': unpacking it needs 160 bytes of memory, but only 159 bytes is allowed",
      InputError);
}

TEST_CASE("names with a member or with .gz") {
  CHECK(parse_file_name("a.MTX.gz").format == Format::matrix_market);
  CHECK(parse_file_name("a.MTX.gz").gzip);
  CHECK(parse_file_name("12:00/a.npz:w:1.csv").path == "12:00/a.npz");
  CHECK(parse_file_name("12:00/a.npz:w:1.csv").member == "w:1.csv");
  CHECK(parse_file_name("a.safetensors.gz:w").format == Format::safetensors);
  CHECK(parse_file_name("a.csv:b.txt").path == "a.csv:b.txt");
}

}  // namespace
}  // namespace tessera::cli::formats
