#include "commands/gemm_product.hpp"

#include <algorithm>
#include <array>
#include <complex>
#include <future>
#include <utility>

#include "commands/matrix_command.hpp"
#include "formats/mapped_file.hpp"

namespace tessera::cli {
namespace {

using formats::Block;
using formats::Dense;
using formats::Element;
using formats::MemoryBudget;
using formats::Order;
using formats::OwnedDense;
using formats::Shape;

// The block of C as the engine should find it.
OwnedDense start_sum(const Product& product, const Block& block, const MemoryBudget& budget) {
  const Element sum_type = arithmetic_type(product.type);
  if (!product.c0) {
    const Shape shape{block.rows, block.columns, product.shape.rank};
    return {sum_type, shape, product.order, budget, product.name()};
  }
  const auto& [name, c0, transposed] = *product.c0;
  OwnedDense rounded = convert(c0, block, product.type, product.order, budget, name);
  if (sum_type == product.type) return rounded;
  return convert(rounded.matrix(), sum_type, product.order, budget, name);
}

// Rounded here and not by the engine, so that a sum beyond a 16-bit type's range is refused.
Dense finish_sum(const Product& product, const Dense& sum, const Block& block,
                 const MemoryBudget& budget) {
  if (sum.element == product.type) return sum;
  const OwnedDense rounded = convert_part(sum, block, product.type, budget, product.name());
  return as_type(rounded.matrix(), product.stored, budget, product.name());
}

// With its rounded copies.
double bytes_of_sum(const Product& product, const Shape& shape) {
  const double sum = shape.bytes(arithmetic_type(product.type));
  return is_16_bit(product.type) ? 2 * sum + shape.bytes(product.type) : sum;
}

// A real type reads only the first part of a scalar.
template <class Part>
void add_product_in(const Engine& engine, const Product& product, const Dense& a, const Dense& b,
                    std::complex<double> factor_of_c, OwnedDense& c) {
  const Order order = c.matrix().order;
  // A matrix in the other order is its own transpose in this one, so none is rearranged.
  const auto op = [order](const Operand& x) {
    return x.transposed != (x.matrix.order != order) ? TESSERA_TRANSPOSE : TESSERA_NO_TRANSPOSE;
  };
  const auto leading = [](Order of, std::int64_t rows, std::int64_t columns) {
    return std::max<std::int64_t>(1, of == Order::row_major ? columns : rows);
  };
  const std::int64_t m = product.a.transposed ? a.shape.columns : a.shape.rows;
  const std::int64_t k = product.a.transposed ? a.shape.rows : a.shape.columns;
  const std::int64_t n = product.b.transposed ? b.shape.rows : b.shape.columns;
  const std::complex<Part> alpha(product.alpha.value);
  const std::complex<Part> beta(factor_of_c);
  const tessera_epilogue epilogue{sizeof epilogue, engine_type(c.matrix().element),
                                  TESSERA_IDENTITY, nullptr, nullptr};
  const tessera_status status =
      tessera_gemm_fused(engine.handle(), engine_type(a.element),
                         order == Order::row_major ? TESSERA_ROW_MAJOR : TESSERA_COLUMN_MAJOR,
                         op(product.a), op(product.b), m, n, k, &alpha, a.values<void>(),
                         leading(a.order, a.shape.rows, a.shape.columns), b.values<void>(),
                         leading(b.order, b.shape.rows, b.shape.columns), &beta, c.values<void>(),
                         leading(order, m, n), &epilogue);
  detail::check(status);
}

// C = alpha op(A) op(B) + factor_of_c C, for blocks of the product's operands.
void add_product(const Engine& engine, const Product& product, const Dense& a, const Dense& b,
                 std::complex<double> factor_of_c, OwnedDense& c) {
  const bool single = part_size(c.matrix().element) == sizeof(float);
  (single ? add_product_in<float> : add_product_in<double>)(engine, product, a, b, factor_of_c, c);
}

Block whole_result(const Product& product) {
  return {0, 0, product.shape.rows, product.shape.columns};
}

// One dimension, cut into pieces of one length and a last one that may be shorter.
struct Cut {
  Cut(std::int64_t size, std::int64_t longest)
      : size(size),
        count(std::max<std::int64_t>(1, (size + longest - 1) / longest)),
        length((size + count - 1) / count) {}

  [[nodiscard]] std::int64_t start(std::int64_t index) const { return index * length; }
  [[nodiscard]] std::int64_t length_of(std::int64_t index) const {
    return std::min(length, size - start(index));
  }

  std::int64_t size;
  std::int64_t count;
  std::int64_t length;
};

Block block_of(const Cut& rows, std::int64_t i, const Cut& columns, std::int64_t j) {
  return {rows.start(i), columns.start(j), rows.length_of(i), columns.length_of(j)};
}

// The largest edge at which one block of C fits beside two of A and two of B. Cubes need little
// reading for their flops, in long runs whatever the files' orders.
std::int64_t block_edge(const Product& product, double bytes) {
  const std::int64_t m = product.a.rows();
  const std::int64_t n = product.b.columns();
  const std::int64_t k = product.a.columns();
  const auto need = [&](std::int64_t edge) {
    const Shape sum{std::min(m, edge), std::min(n, edge)};
    const Shape panels{sum.rows + sum.columns, std::min(k, edge)};
    return bytes_of_sum(product, sum) + 2 * panels.bytes(product.type);
  };
  std::int64_t edge = 1;
  for (std::int64_t step = std::int64_t{1} << 40; step > 0; step /= 2) {
    if (need(edge + step) <= bytes) edge += step;
  }
  return edge;
}

// A block of op(X), in the product's type and the order of its file.
struct Panel {
  Block block;
  Dense matrix;
};

Panel read_panel(const Operand& operand, const Block& block, Element type, const Panel& previous,
                 const MemoryBudget& budget) {
  if (previous.matrix.data && previous.block == block) return previous;
  const Block stored = operand.transposed ? block.transposed() : block;
  const Dense& file = operand.matrix;
  return {block, convert(file, stored, type, file.order, budget, operand.name).matrix()};
}

// `block` is where `part` stands in the result.
void put_block(const Product& product, const Dense& part, const Block& block,
               const formats::OutputFile::Put& put) {
  const Dense result{product.stored, product.shape, product.order, nullptr};
  const bool by_rows = product.order == Order::row_major;
  const bool contiguous =
      by_rows ? block.columns == product.shape.columns : block.rows == product.shape.rows;
  const std::int64_t runs = contiguous ? 1 : by_rows ? block.rows : block.columns;
  const std::size_t length = part.bytes().size() / runs;
  for (std::int64_t run = 0; run < runs; ++run) {
    const std::int64_t first = by_rows ? result.index(block.row + run, block.column)
                                       : result.index(block.row, block.column + run);
    put(first * info(product.stored).size, part.bytes().substr(run * length, length));
  }
}

}  // namespace

double bytes_at_once(const Product& product) {
  const auto bytes_of = [&](const Dense& matrix) {
    if (!matrix.is_array_of(product.type)) return matrix.shape.bytes(product.type);
    return matrix.file != nullptr ? matrix.shape.bytes(product.type) : 0;
  };
  const double b = product.has_one_factor() ? 0 : bytes_of(product.b.matrix);
  return bytes_of(product.a.matrix) + b + bytes_of_sum(product, product.shape);
}

WholeProduct::WholeProduct(const Product& product, const MemoryBudget& budget)
    : product_(product),
      budget_(budget),
      c_(start_sum(product, whole_result(product), budget)),
      a_(as_type(product.a.matrix, product.type, budget, product.a.name)),
      b_(product.has_one_factor()
             ? a_
             : as_type(product.b.matrix, product.type, budget, product.b.name)) {}

Dense WholeProduct::multiply(const Engine& engine) {
  add_product(engine, product_, a_, b_, product_.beta.value, c_);
  for (const formats::MappedFile* file : {a_.file, b_.file}) {
    if (file != nullptr) file->require_unchanged();
  }
  return finish_sum(product_, c_.matrix(), whole_result(product_), budget_);
}

std::int64_t multiply_in_blocks(const Engine& engine, const Product& product, double bytes,
                                const MemoryBudget& budget, ProgressLine& progress,
                                const formats::OutputFile::Put& put) {
  const std::int64_t edge = block_edge(product, bytes);
  const Cut rows(product.a.rows(), edge);
  const Cut columns(product.b.columns(), edge);
  const Cut depth(product.a.columns(), edge);
  const std::int64_t steps = rows.count * columns.count * depth.count;
  const auto indices = [&](std::int64_t step) {
    return std::array{step / depth.count / columns.count, step / depth.count % columns.count,
                      step % depth.count};
  };

  std::pair<Panel, Panel> panels;
  // The disk works on the next step while the engine does this one.
  const auto read_ahead = [&](std::int64_t step) {
    return std::async(std::launch::async, [&, step] {
      const auto [i, j, l] = indices(step);
      return std::pair{
          read_panel(product.a, block_of(rows, i, depth, l), product.type, panels.first, budget),
          read_panel(product.b, block_of(depth, l, columns, j), product.type, panels.second,
                     budget)};
    });
  };
  auto next = read_ahead(0);
  std::optional<OwnedDense> sum;
  for (std::int64_t step = 0; step < steps; ++step) {
    progress.set_heading(fmt::format("block {} of {}", step + 1, steps));
    progress.show("reading");
    panels = next.get();
    if (step + 1 < steps) next = read_ahead(step + 1);

    const auto [i, j, l] = indices(step);
    // A row vector is handed over as a column.
    const Block own = block_of(rows, i, columns, j);
    const Block block = product.a.is_vector() ? own.transposed() : own;
    if (l == 0) sum = start_sum(product, block, budget);
    add_product(engine, product, panels.first.matrix, panels.second.matrix,
                l == 0 ? product.beta.value : 1, *sum);
    if (l + 1 < depth.count) continue;
    progress.show("writing");
    put_block(product, finish_sum(product, sum->matrix(), block, budget), block, put);
    sum.reset();
  }
  progress.set_heading("");
  return steps;
}

}  // namespace tessera::cli
