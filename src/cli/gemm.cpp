#include "gemm.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>
#include <vector>

#include "errors.hpp"
#include "formats/binary.hpp"
#include "formats/characters.hpp"
#include "formats/matrix_file.hpp"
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
  double alpha = 1;
  double beta = 0;
};

// What the engine did.
struct Outcome {
  double seconds = 0;
  std::string stats;
};

bool is_computable(Element type) { return type == Element::f32 || type == Element::f64; }

std::optional<Element> requested_type(const std::string& name) {
  if (name.empty()) return std::nullopt;
  const auto* const row = formats::find_element(&formats::ElementInfo::name, name);
  if (row == nullptr || row->field == formats::Field::integer) {
    throw InputError(fmt::format("--type is {}; it must be f32 or f64", formats::excerpt(name)));
  }
  if (!is_computable(row->element)) {
    throw InputError(
        fmt::format("--type {}: products are computed in f32 or f64 only; choose one", name));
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
    Dense matrix = formats::read_matrix(name, budget);
    if (info(matrix.element).field == formats::Field::complex) {
      throw InputError(
          fmt::format("{}: it holds complex numbers, but products are computed in f32 "
                      "or f64 only; multiply the real and imaginary parts apart",
                      name));
    }
    return seen.emplace_back(Operand{name, std::move(matrix)});
  };
  Product product{read(options.a), read(options.b), std::nullopt, options.alpha,
                  options.beta.value_or(options.c.empty() ? 0 : 1)};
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
  const Element type = promote(product.a.matrix.element, product.b.matrix.element);
  return product.c0 ? promote(type, product.c0->matrix.element) : type;
}

void check_scalar(std::string_view flag, double value, Element type) {
  const auto narrow = static_cast<float>(value);
  const bool lost = std::isinf(narrow) != std::isinf(value) || (narrow == 0) != (value == 0);
  if (type == Element::f32 && lost) {
    throw InputError(fmt::format("{} {} is outside the range of f32; use --type f64", flag, value));
  }
}

// Brings the operands to `type`, and gives C as the engine should find it.
OwnedDense prepare(Product& product, const Shape& shape, Element type, Order order,
                   const formats::MemoryBudget& budget) {
  const std::string name = fmt::format("the product of {} and {}", product.a.name, product.b.name);
  OwnedDense c = product.c0 && product.beta != 0
                     ? convert(product.c0->matrix, type, order, budget, product.c0->name)
                     : OwnedDense(type, shape, order, budget, name);
  product.c0.reset();
  const bool same_file = product.a.name == product.b.name;
  product.a.matrix = as_type(product.a.matrix, type, budget, product.a.name);
  product.b.matrix =
      same_file ? product.a.matrix : as_type(product.b.matrix, type, budget, product.b.name);
  return c;
}

template <class T>
void multiply(const Engine& engine, const Product& product, OwnedDense& c) {
  const Order order = c.matrix().order;
  // A matrix in the other order is its own transpose in this one, so none is rearranged.
  const auto op = [order](const Operand& x) {
    return x.transposed != (x.matrix.order != order) ? Transpose::yes : Transpose::no;
  };
  const auto leading = [](Order of, std::int64_t rows, std::int64_t columns) {
    return std::max<std::int64_t>(1, of == Order::row_major ? columns : rows);
  };
  const Dense& a = product.a.matrix;
  const Dense& b = product.b.matrix;
  const std::int64_t m = product.a.rows();
  const std::int64_t n = product.b.columns();
  engine.gemm<T>(order == Order::row_major ? Layout::row_major : Layout::column_major,
                 op(product.a), op(product.b), m, n, product.a.columns(),
                 static_cast<T>(product.alpha), a.values<T>(),
                 leading(a.order, a.shape.rows, a.shape.columns), b.values<T>(),
                 leading(b.order, b.shape.rows, b.shape.columns), static_cast<T>(product.beta),
                 c.values<T>(), leading(order, m, n));
}

// Ends the engine before anything is written, so that a run which fails has changed no matrix file.
Outcome compute(const Product& product, OwnedDense& c, const Settings& settings,
                ProgressLine& progress) {
  Engine engine(settings);
  progress.follow(engine);
  const auto start = std::chrono::steady_clock::now();
  if (c.matrix().element == Element::f32) {
    multiply<float>(engine, product, c);
  } else {
    multiply<double>(engine, product, c);
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  Outcome outcome{elapsed.count(), engine.stats()};
  engine.close();
  return outcome;
}

// Nested as NumPy's tolist() nests them. JSON has no numbers for NaN and the infinities.
void write_json_values(const Dense& matrix, formats::Sink& sink) {
  const Shape& shape = matrix.shape;
  formats::Digits digits(matrix);
  if (shape.rank > 0) sink.write("[");
  for (std::int64_t row = 0; row < shape.rows && !shape.empty(); ++row) {
    if (row > 0) sink.write(",");
    if (shape.rank == 2) sink.write("[");
    for (std::int64_t column = 0; column < shape.columns; ++column) {
      if (column > 0) sink.write(",");
      const std::string_view text = digits(row, column);
      sink.write(text == "nan"    ? R"("NaN")"
                 : text == "inf"  ? R"("Infinity")"
                 : text == "-inf" ? R"("-Infinity")"
                                  : text);
    }
    if (shape.rank == 2) sink.write("]");
  }
  if (shape.rank > 0) sink.write("]");
}

// Written by hand, since a tree of the values would take many times the matrix's memory.
void print_json(const Dense& c, const Outcome& outcome, const std::optional<std::string>& output) {
  formats::Sink sink(
      [](std::string_view bytes) { formats::write_all(STDOUT_FILENO, bytes, "standard output"); });
  sink.write(
      fmt::format(R"({{"version":1,"shape":[{}],"type":"{}","seconds":{},"output":{},"stats":{})",
                  formats::join_extents(c.shape.extents()), info(c.element).name, outcome.seconds,
                  output ? formats::json_string(*output) : "null", outcome.stats));
  if (!output) {
    sink.write(R"(,"values":)");
    write_json_values(c, sink);
  }
  sink.write("}\n");
  sink.flush();
}

}  // namespace

void run_gemm(const GemmOptions& options, const Settings& settings) {
  if (options.c.empty() && options.beta.value_or(0) != 0) {
    throw InputError(
        fmt::format("--beta {} needs --c FILE, the matrix that it scales", *options.beta));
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

  OwnedDense c = prepare(product, shape, type, destination.order(), budget);
  const Outcome outcome = compute(product, c, settings, progress);
  progress.clear();

  if (destination.is_standard_output()) {
    if (options.json) {
      print_json(c.matrix(), outcome, std::nullopt);
    } else {
      destination.write(c.matrix());
    }
    return;
  }
  destination.write(c.matrix(), [&](std::uint64_t bytes) {
    progress.show(
        fmt::format("writing {}: {}", options.output, format_bytes(static_cast<double>(bytes))));
  });
  progress.clear();
  if (options.json) print_json(c.matrix(), outcome, options.output);
}

}  // namespace tessera::cli
