// A libFuzzer program for the matrix file readers: fuzz_readers --format=EXTENSION CORPUS
// Any bytes must give an InputError or a matrix, and that matrix must survive every writer.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "../formats/round_trip.hpp"
#include "errors.hpp"

using namespace tessera::cli::formats;

namespace {

std::optional<Format> chosen;

void check_round_trips(const Dense& matrix) {
  const bool complex = info(matrix.element).field == Field::complex;
  const Dense wide =
      convert(matrix, complex ? Element::c128 : Element::f64, Order::row_major, small_budget(), "m")
          .matrix();
  bool good = survives<double>(wide, Format::npy) && survives<double>(wide, Format::matrix_market);
  if (!wide.shape.empty()) {
    good = good && survives<double>(wide, Format::csv) && survives<double>(wide, Format::tsv);
  }
  if (!good) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  // libFuzzer leaves flags with two dashes alone.
  for (const std::string word : std::span(*argv, *argc)) {
    if (word.starts_with("--format=")) chosen = parse_file_name("." + word.substr(9)).format;
  }
  if (!chosen) {
    std::fputs("give --format=npy, mtx, csv, tsv or safetensors\n", stderr);
    std::exit(2);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Source source{"m", {reinterpret_cast<const char*>(data), size}, nullptr};
  const MemoryBudget budget(1 << 20);
  Dense matrix;
  try {
    matrix = parse_matrix(source, *chosen, "weight", budget);
  } catch (const tessera::cli::InputError& error) {
    if (!std::string_view(error.what()).starts_with("m: ")) std::abort();
    return 0;
  }
  if (matrix.shape.bytes(Element::f64) <= 4096) check_round_trips(matrix);
  if (chosen == Format::safetensors) {
    Sink sink([](std::string_view) {});
    try {
      write_safetensors(matrix, "other", &source, budget, sink);
    } catch (const tessera::cli::InputError&) {
      // Tensors that overlap can be read, but not kept.
    }
  }
  return 0;
}
