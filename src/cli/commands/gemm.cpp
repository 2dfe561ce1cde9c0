#include "commands/gemm.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "commands/gemm_product.hpp"
#include "commands/matrix_command.hpp"
#include "commands/side_output.hpp"
#include "common/amounts.hpp"
#include "errors.hpp"
#include "formats/matrix_file.hpp"
#include "formats/number.hpp"
#include "terminal/progress.hpp"
#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

using formats::Dense;
using formats::Element;
using formats::OwnedDense;
using formats::Shape;

std::string in_words(const Scalar& scalar) {
  if (!scalar.complex) return fmt::format("{}", scalar.value.real());
  return fmt::format("{}{:+}j", scalar.value.real(), scalar.value.imag());
}

Product read_product(const GemmOptions& options, OperandReader& reader) {
  const auto read = [&](const char* operand, const std::string& name) {
    return Operand{name, reader.read(operand, name)};
  };
  Product product{read("A", options.a),
                  read("B", options.b),
                  std::nullopt,
                  options.alpha,
                  options.beta.value_or(Scalar{options.c.empty() ? 0.0 : 1.0}),
                  {}};
  if (!options.c.empty()) product.c0 = read("C0", options.c);
  reader.release();
  // As in numpy.matmul, a vector is a row on the left and a column on the right.
  product.a.transposed = product.a.is_vector() || options.trans_a;
  product.b.transposed = !product.b.is_vector() && options.trans_b;
  return product;
}

Shape result_shape(const Operand& a, const Operand& b) {
  if (a.columns() != b.rows()) {
    const bool turn_b = !b.is_vector() && a.columns() == b.columns();
    const bool turn_a = !a.is_vector() && a.rows() == b.rows();
    const std::string hint =
        turn_b   ? fmt::format("; they would fit {} --trans-b", b.transposed ? "without" : "with")
        : turn_a ? fmt::format("; they would fit {} --trans-a", a.transposed ? "without" : "with")
                 : "";
    throw InputError(fmt::format("cannot multiply {} by {}: the inner sizes {} and {} differ{}",
                                 a.in_words(), b.in_words(), a.columns(), b.rows(), hint));
  }
  if (a.is_vector()) return {b.columns(), 1, b.is_vector() ? 0 : 1};
  return {a.rows(), b.columns(), b.is_vector() ? 1 : 2};
}

// Text files have no vectors, so where one side is a vector, a row or a column of its length fits.
void fit_addend(Operand& c0, const Shape& result, const Product& product) {
  Shape& shape = c0.matrix.shape;
  const bool same = shape.rows == result.rows && shape.columns == result.columns;
  const bool turned = shape.rows == result.columns && shape.columns == result.rows;
  if (!same && !(turned && std::min(shape.rank, result.rank) < 2)) {
    throw InputError(fmt::format("cannot add {} to the product of {} and {}, which is {}",
                                 c0.in_words(), product.a.in_words(), product.b.in_words(),
                                 result.in_words()));
  }
  shape = result;
}

Element promoted_type(const Product& product) {
  Element type = promote(product.a.matrix.element, product.b.matrix.element);
  if (product.c0) type = promote(type, product.c0->matrix.element);
  return product.alpha.complex || product.beta.complex ? promote(type, Element::c64) : type;
}

void check_scalar(std::string_view flag, const Scalar& scalar, Element type) {
  if (scalar.value.imag() != 0 && parts(type) == 1) {
    throw InputError(fmt::format("{} {} is complex, but the type is {}; use --type {}", flag,
                                 in_words(scalar), info(type).name,
                                 info(promote(type, Element::c64)).name));
  }
  if (part_size(type) == sizeof(double)) return;
  for (const double part : {scalar.value.real(), scalar.value.imag()}) {
    const auto narrow = static_cast<float>(part);
    if (!std::isinf(narrow) && (narrow == 0) == (part == 0)) continue;
    throw InputError(fmt::format("{} {} is outside the range of {}; use --type {}", flag,
                                 in_words(scalar), info(arithmetic_type(type)).name,
                                 info(promote(type, Element::f64)).name));
  }
}

// The rest is for the engine's tiles, the BLAS's buffers and the files' cached pages.
double working_memory(const GemmOptions& options, double free) {
  return options.host_memory > 0 ? static_cast<double>(options.host_memory) : free / 3;
}

// For a destination that needs the whole result at once.
template <class Fill>
Dense gather(const Product& product, const formats::MemoryBudget& budget, Fill fill) {
  try {
    budget.require(product.shape.bytes(product.stored),
                   fmt::format("{}: {} in {}", product.name(), product.shape.in_words(),
                               info(product.stored).name));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}; with -o FILE.npy it need not fit", error.what()));
  }
  OwnedDense result(product.stored, product.shape, product.order, budget, product.name());
  fill([&](std::uint64_t offset, std::string_view bytes) {
    std::memcpy(result.values<char>() + offset, bytes.data(), bytes.size());
  });
  return result.matrix();
}

template <class Work>
Outcome compute(const Product& product, const OperandReader& reader, const Settings& settings,
                ProgressLine& progress, Work work) {
  Engine engine(settings);
  progress.follow(engine);
  const auto start = std::chrono::steady_clock::now();
  const std::int64_t blocks = work(engine);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  Outcome outcome{product.shape,
                  product.type,
                  elapsed.count(),
                  engine.stats(),
                  {{"blocks", blocks}, {"labels", reader.labels()}}};
  close_engine(engine);
  return outcome;
}

}  // namespace

Scalar parse_scalar(const char* option, const std::string& text) {
  char* end = nullptr;
  Scalar scalar{std::strtod(text.c_str(), &end)};
  if (const auto both = formats::parse_complex(text, formats::Spelling::plain)) {
    scalar = {both->value, true};
  }
  const bool whole = scalar.complex || (!text.empty() && *end == '\0');
  if (!whole || !std::isfinite(scalar.value.real()) || !std::isfinite(scalar.value.imag())) {
    throw InputError(
        fmt::format("{} is '{}', but must be a finite number, such as -0.5 or 1+2j", option, text));
  }
  return scalar;
}

std::uint64_t parse_host_memory(const std::string& text) {
  const double bytes = byte_count_in(trim_blanks(text)).value_or(0);
  if (bytes < 1024 || bytes >= 0x1p62) {
    throw InputError(fmt::format(
        "--host-memory is '{}', but must be a size of at least 1KiB, such as 512MiB or 1.5GiB",
        text));
  }
  return static_cast<std::uint64_t>(bytes);
}

Product plan_product(const GemmOptions& options, OperandReader& reader) {
  if (options.c.empty() && options.beta && options.beta->value != 0.0) {
    throw InputError(fmt::format("--beta {} needs --c FILE, the matrix that it scales",
                                 in_words(*options.beta)));
  }
  const std::optional<Element> requested = requested_type(options.type);
  Product product = read_product(options, reader);
  product.shape = result_shape(product.a, product.b);
  if (product.c0) fit_addend(*product.c0, product.shape, product);
  product.type = requested.value_or(promoted_type(product));
  check_scalar("--alpha", product.alpha, product.type);
  check_scalar("--beta", product.beta, product.type);
  if (product.beta.value == 0.0) product.c0.reset();
  if (product.c0) require_convertible(product.c0->matrix.element, product.type, product.c0->name);
  require_convertible(product.a.matrix.element, product.type, product.a.name);
  require_convertible(product.b.matrix.element, product.type, product.b.name);
  return product;
}

void run_gemm(const GemmOptions& options, const Settings& settings) {
  const auto budget = formats::MemoryBudget::of_this_process();
  const formats::Destination destination(options.output, budget);
  ProgressLine progress;

  OperandReader reader(options.tables, budget, &progress);
  Product product = plan_product(options, reader);
  product.stored = destination.element_for(product.type);
  product.order = destination.order();
  budget.require(static_cast<double>(options.host_memory), "--host-memory");

  const auto left = [&] { return static_cast<double>(budget.left()); };
  const auto in_blocks = [&](const formats::OutputFile::Put& put) {
    return compute(product, reader, settings, progress, [&](const Engine& engine) {
      return multiply_in_blocks(engine, product, working_memory(options, left()), budget, progress,
                                put);
    });
  };
  Outcome outcome;
  Dense result;
  if (product.shape.empty() || bytes_at_once(product) <= working_memory(options, left())) {
    WholeProduct whole(product, budget);
    outcome = compute(product, reader, settings, progress, [&](const Engine& engine) {
      result = whole.multiply(engine);
      return 1;
    });
  } else if (destination.takes_pieces()) {
    destination.write_pieces(product.stored, product.shape,
                             [&](const auto& put) { outcome = in_blocks(put); });
    progress.clear();
    if (options.json) print_json(outcome, options.output);
    return;
  } else {
    result = gather(product, budget, [&](const auto& put) { outcome = in_blocks(put); });
  }
  deliver(result, outcome, destination, options.output, options.json, progress);
}

}  // namespace tessera::cli
