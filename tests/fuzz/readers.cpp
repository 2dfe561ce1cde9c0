// A libFuzzer program for the matrix file readers: fuzz_readers --format=EXTENSION [--sparse]
// CORPUS Any bytes must give an InputError or a matrix, and that matrix must survive every writer.
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "../formats/round_trip.hpp"
#include "errors.hpp"
#include "formats/zip_archive.hpp"

using namespace tessera::cli::formats;

namespace {

std::optional<Format> chosen;
bool sparse = false;

// No mutation of an archive passes its checksums, so for SciPy's sparse matrices the input is a
// list of NAME=FILE, with "||" after each, and the archive is made from that.
std::string archive_of(std::string_view list) {
  std::string archive;
  for (int count = 0; count < 8 && list.find("||") != std::string_view::npos; ++count) {
    const std::string_view entry = list.substr(0, list.find("||"));
    list.remove_prefix(entry.size() + 2);
    const Source before = source_of(std::exchange(archive, ""));
    std::optional<ZipArchive> old;
    if (count > 0) old.emplace(before);
    Sink sink([&](std::string_view piece) { archive += piece; });
    const std::size_t mark = entry.find('=');
    ZipArchive::write(std::string(entry.substr(0, mark)), {entry.substr(mark + 1)},
                      old ? &*old : nullptr, small_budget(), sink);
    sink.flush();
  }
  return archive;
}

void check_round_trips(const Dense& matrix) {
  const bool complex = info(matrix.element).field == Field::complex;
  const Dense wide =
      convert(matrix, complex ? Element::c128 : Element::f64, Order::row_major, small_budget(), "m")
          .matrix();
  bool good = survives<double>(wide, Format::npy) && survives<double>(wide, Format::matrix_market);
  if (!wide.shape.empty()) {
    good = good && survives<double>(wide, Format::text) && survives<double>(wide, Format::csv) &&
           survives<double>(wide, Format::tsv);
  }
  if (!good) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  // libFuzzer leaves flags with two dashes alone.
  for (const std::string word : std::span(*argv, *argc)) {
    if (word.starts_with("--format=")) chosen = parse_file_name("." + word.substr(9)).format;
    sparse = sparse || word == "--sparse";
  }
  if (!chosen) {
    std::fputs("give --format=npy, npz, mtx, csv, tsv, txt or safetensors\n", stderr);
    std::exit(2);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  Source source{"m", bytes, nullptr};
  try {
    if (sparse) source = source_of(archive_of(bytes));
  } catch (const tessera::cli::InputError&) {
    return 0;  // No archive has these names.
  }
  const MemoryBudget budget(1 << 20);
  // The size chooses the flags, and whether an archive's array is named.
  const std::array<std::optional<bool>, 4> answers{std::nullopt, std::nullopt, true, false};
  const LabelOptions options{answers[size % 4], answers[size / 4 % 4]};
  const std::string member = chosen == Format::npz && (sparse || size % 2 == 0) ? "" : "weight";
  Dense matrix;
  try {
    matrix = parse_matrix(source, chosen, member, options, budget).matrix;
  } catch (const tessera::cli::InputError& error) {
    if (!std::string_view(error.what()).starts_with("m: ")) std::abort();
    return 0;
  }
  if (matrix.shape.bytes(Element::f64) <= 4096) check_round_trips(matrix);
  if (chosen == Format::safetensors || chosen == Format::npz) {
    Sink sink([](std::string_view) {});
    try {
      write_matrix(matrix, *chosen, "other", &source, budget, sink);
    } catch (const tessera::cli::InputError&) {
      // Tensors that overlap, and arrays beside damaged ones, can be read, but not kept.
    }
  }
  return 0;
}
