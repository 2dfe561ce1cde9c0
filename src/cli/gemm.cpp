#include "gemm.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <utility>
#include <vector>

#include "errors.hpp"
#include "formats/binary.hpp"
#include "formats/characters.hpp"
#include "formats/matrix_file.hpp"
#include "formats/number.hpp"
#include "progress.hpp"
#include "text.hpp"

namespace tessera::cli {
namespace {

using formats::Dense;
using formats::Element;
using formats::Order;
using formats::OwnedDense;
using formats::Shape;

struct Operand {
  std::string name;
  Dense matrix;
  bool transposed = false;

  [[nodiscard]] std::int64_t rows() const {
    return transposed ? matrix.shape.columns : matrix.shape.rows;
  }
  [[nodiscard]] std::int64_t columns() const {
    return transposed ? matrix.shape.rows : matrix.shape.columns;
  }
  [[nodiscard]] bool is_vector() const { return matrix.shape.rank == 1; }
  [[nodiscard]] std::string in_words() const {
    return fmt::format("{} ({}{})", name, matrix.shape.in_words(),
                       transposed && !is_vector() ? ", transposed" : "");
  }
};

// C = alpha op(A) op(B) + beta C0
struct Product {
  Operand a;
  Operand b;
  std::optional<Operand> c0;
  Scalar alpha;
  Scalar beta;

  [[nodiscard]] std::string name() const {
    return fmt::format("the product of {} and {}", a.name, b.name);
  }
};

// What the engine did.
struct Outcome {
  double seconds = 0;
  std::string stats;
};

bool is_16_bit(Element type) { return type == Element::f16 || type == Element::bf16; }

// That of the sums, of the scalars and of the C that the engine gets.
Element sum_type(Element type) { return promote(type, type); }

tessera_type engine_type(Element type) {
  switch (type) {
    case Element::f16:
      return TESSERA_F16;
    case Element::bf16:
      return TESSERA_BF16;
    case Element::f32:
      return TESSERA_F32;
    case Element::c64:
      return TESSERA_C64;
    case Element::c128:
      return TESSERA_C128;
    default:
      return TESSERA_F64;
  }
}

std::string in_words(const Scalar& scalar) {
  if (!scalar.complex) return fmt::format("{}", scalar.value.real());
  return fmt::format("{}{:+}j", scalar.value.real(), scalar.value.imag());
}

std::optional<Element> requested_type(const std::string& name) {
  if (name.empty()) return std::nullopt;
  const auto* const row = formats::find_element(&formats::ElementInfo::name, name);
  if (row == nullptr || row->field == formats::Field::integer) {
    throw InputError(fmt::format("--type is {}; it must be f16, bf16, f32, f64, c64 or c128",
                                 formats::excerpt(name)));
  }
  return row->element;
}

Product read_product(const GemmOptions& options, const formats::MemoryBudget& budget,
                     ProgressLine& progress) {
  std::vector<Operand> seen;
  const auto read = [&](const std::string& name) {
    // A pipe cannot be read twice, and a file need not be.
    for (const Operand& operand : seen) {
      if (operand.name == name) return operand;
    }
    progress.show("reading " + name);
    return seen.emplace_back(Operand{name, formats::read_matrix(name, budget)});
  };
  Product product{read(options.a), read(options.b), std::nullopt, options.alpha,
                  options.beta.value_or(Scalar{options.c.empty() ? 0.0 : 1.0})};
  if (!options.c.empty()) product.c0 = read(options.c);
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
                                 in_words(scalar), info(sum_type(type)).name,
                                 info(promote(type, Element::f64)).name));
  }
}

// Brings the operands to `type`, and gives C as the engine should find it.
OwnedDense prepare(Product& product, const Shape& shape, Element type, Order order,
                   const formats::MemoryBudget& budget) {
  if (product.beta.value == 0.0) product.c0.reset();
  if (product.c0 && is_16_bit(type)) {
    product.c0->matrix = as_type(product.c0->matrix, type, budget, product.c0->name);
  }
  OwnedDense c = product.c0
                     ? convert(product.c0->matrix, sum_type(type), order, budget, product.c0->name)
                     : OwnedDense(sum_type(type), shape, order, budget, product.name());
  product.c0.reset();
  const bool same_file = product.a.name == product.b.name;
  product.a.matrix = as_type(product.a.matrix, type, budget, product.a.name);
  product.b.matrix =
      same_file ? product.a.matrix : as_type(product.b.matrix, type, budget, product.b.name);
  return c;
}

// A real type reads only the first part of a scalar.
template <class Part>
void multiply(const Engine& engine, const Product& product, OwnedDense& c) {
  const Order order = c.matrix().order;
  // A matrix in the other order is its own transpose in this one, so none is rearranged.
  const auto op = [order](const Operand& x) {
    return x.transposed != (x.matrix.order != order) ? TESSERA_TRANSPOSE : TESSERA_NO_TRANSPOSE;
  };
  const auto leading = [](Order of, std::int64_t rows, std::int64_t columns) {
    return std::max<std::int64_t>(1, of == Order::row_major ? columns : rows);
  };
  const Dense& a = product.a.matrix;
  const Dense& b = product.b.matrix;
  const std::int64_t m = product.a.rows();
  const std::int64_t n = product.b.columns();
  const std::complex<Part> alpha(product.alpha.value);
  const std::complex<Part> beta(product.beta.value);
  const tessera_epilogue epilogue{sizeof epilogue, engine_type(c.matrix().element),
                                  TESSERA_IDENTITY, nullptr, nullptr};
  const tessera_status status =
      tessera_gemm_fused(engine.handle(), engine_type(a.element),
                         order == Order::row_major ? TESSERA_ROW_MAJOR : TESSERA_COLUMN_MAJOR,
                         op(product.a), op(product.b), m, n, product.a.columns(), &alpha,
                         a.values<void>(), leading(a.order, a.shape.rows, a.shape.columns),
                         b.values<void>(), leading(b.order, b.shape.rows, b.shape.columns), &beta,
                         c.values<void>(), leading(order, m, n), &epilogue);
  if (status != TESSERA_OK) throw Error(status, tessera_last_error());
}

// Ends the engine before anything is written, so that a run which fails has changed no matrix file.
Outcome compute(const Product& product, OwnedDense& c, const Settings& settings,
                ProgressLine& progress) {
  Engine engine(settings);
  progress.follow(engine);
  const auto start = std::chrono::steady_clock::now();
  if (part_size(c.matrix().element) == sizeof(float)) {
    multiply<float>(engine, product, c);
  } else {
    multiply<double>(engine, product, c);
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  Outcome outcome{elapsed.count(), engine.stats()};
  engine.close();
  return outcome;
}

// JSON has no numbers for NaN and the infinities.
std::string_view json_number(std::string_view text) {
  return text == "nan"    ? R"("NaN")"
         : text == "inf"  ? R"("Infinity")"
         : text == "-inf" ? R"("-Infinity")"
                          : text;
}

// Nested as NumPy's tolist() nests them. A complex number is a list of its two parts.
void write_json_values(const Dense& matrix, formats::Sink& sink) {
  const Shape& shape = matrix.shape;
  const bool complex = parts(matrix.element) == 2;
  formats::Digits digits(matrix);
  if (shape.rank > 0) sink.write("[");
  for (std::int64_t row = 0; row < shape.rows && !shape.empty(); ++row) {
    if (row > 0) sink.write(",");
    if (shape.rank == 2) sink.write("[");
    for (std::int64_t column = 0; column < shape.columns; ++column) {
      if (column > 0) sink.write(",");
      if (complex) sink.write("[");
      sink.write(json_number(digits(row, column)));
      if (complex) sink.write(fmt::format(",{}]", json_number(digits(row, column, 1))));
    }
    if (shape.rank == 2) sink.write("]");
  }
  if (shape.rank > 0) sink.write("]");
}

// Written by hand, since a tree of the values would take many times the matrix's memory.
void print_json(const Dense& c, Element type, const Outcome& outcome,
                const std::optional<std::string>& output) {
  formats::Sink sink(
      [](std::string_view bytes) { formats::write_all(STDOUT_FILENO, bytes, "standard output"); });
  sink.write(
      fmt::format(R"({{"version":1,"shape":[{}],"type":"{}","seconds":{},"output":{},"stats":{})",
                  formats::join_extents(c.shape.extents()), info(type).name, outcome.seconds,
                  output ? formats::json_string(*output) : "null", outcome.stats));
  if (!output) {
    sink.write(R"(,"values":)");
    write_json_values(c, sink);
  }
  sink.write("}\n");
  sink.flush();
}

}  // namespace

Scalar parse_scalar(const char* option, const std::string& text) {
  constexpr auto plain = formats::Spelling::plain;
  char* end = nullptr;
  Scalar scalar{std::strtod(text.c_str(), &end)};
  if (const auto both = formats::split_complex(text, plain)) {
    scalar = {{*parse_number(both->real, plain), *parse_number(both->imaginary, plain)}, true};
  }
  const bool whole = scalar.complex || (!text.empty() && *end == '\0');
  if (!whole || !std::isfinite(scalar.value.real()) || !std::isfinite(scalar.value.imag())) {
    throw InputError(
        fmt::format("{} is '{}', but must be a finite number, such as -0.5 or 1+2j", option, text));
  }
  return scalar;
}

void run_gemm(const GemmOptions& options, const Settings& settings) {
  if (options.c.empty() && options.beta && options.beta->value != 0.0) {
    throw InputError(fmt::format("--beta {} needs --c FILE, the matrix that it scales",
                                 in_words(*options.beta)));
  }
  const std::optional<Element> requested = requested_type(options.type);
  const auto budget = formats::MemoryBudget::of_this_process();
  const formats::Destination destination(options.output, budget);
  ProgressLine progress;

  Product product = read_product(options, budget, progress);
  const Shape shape = result_shape(product.a, product.b);
  if (product.c0) fit_addend(*product.c0, shape, product);
  const Element type = requested.value_or(promoted_type(product));
  check_scalar("--alpha", product.alpha, type);
  check_scalar("--beta", product.beta, type);
  const Element stored = destination.element_for(type);

  OwnedDense c = prepare(product, shape, type, destination.order(), budget);
  const Outcome outcome = compute(product, c, settings, progress);
  // Rounded here and not by the engine, so that a sum beyond a 16-bit type's range is refused.
  const Dense result =
      as_type(as_type(c.matrix(), type, budget, product.name()), stored, budget, product.name());
  progress.clear();

  if (destination.is_standard_output()) {
    if (options.json) {
      print_json(result, type, outcome, std::nullopt);
    } else {
      destination.write(result);
    }
    return;
  }
  destination.write(result, [&](std::uint64_t bytes) {
    progress.show(
        fmt::format("writing {}: {}", options.output, format_bytes(static_cast<double>(bytes))));
  });
  progress.clear();
  if (options.json) print_json(result, type, outcome, options.output);
}

}  // namespace tessera::cli
