#include "backends/host/routines.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <new>

#include "backends/host/system_blas.hpp"
#include "backends/shared/commit.hpp"
#include "backends/shared/tile_form.hpp"
#include "core/elements.hpp"

namespace tessera::host {
namespace {

constexpr Index largest_copy = 1024;
// Half of the work on a block that straddles the diagonal is wasted.
constexpr Index largest_diagonal = 128;
constexpr Index stack_bytes = 8192;

// Not inlined, so that recursions do not carry its memory in each frame.
[[gnu::noinline]] void with_stack_memory(FunctionRef<void(std::byte*)> work) {
  alignas(64) std::array<std::byte, stack_bytes> memory;
  work(memory.data());
}

// Returns false if there is no such memory for `work`. That of the stack is always there.
bool with_memory(Index bytes, FunctionRef<void(std::byte*)> work) {
  if (bytes <= stack_bytes) {
    with_stack_memory(work);
    return true;
  }
  const std::unique_ptr<std::byte[]> memory(
      new (std::nothrow)
          std::byte[static_cast<std::size_t>(bytes)]);  // NOLINT(modernize-avoid-c-arrays)
  if (memory) work(memory.get());
  return memory != nullptr;
}

// Of a copy that the BLAS can read; 0 if it reads the matrix itself.
Index copy_bytes(const Matrix& matrix) {
  return blas_reads(matrix) ? 0
                            : round_up(TileCopy(matrix, {.encoding = Encoding::whole}).bytes(), 64);
}

// The matrix itself, or such a copy in `memory`.
Matrix readable(const Matrix& matrix, std::byte* memory) {
  if (blas_reads(matrix)) return matrix;
  const TileCopy copy(matrix, {.encoding = Encoding::whole});
  ThreadPool alone(1);
  copy.gather({0, copy.units()}, memory, alone);
  const Index height = matrix.region.rows.count;
  return Matrix::borrow(memory, sum_of(matrix.type), height, matrix.region.columns.count, height)
      .transpose(matrix.transposed);
}

// Those of a BLAS round to the nearest, whatever the calling thread does.
bool threads_round_alike() { return FloatMode::current().rounds_to_nearest(); }

// A product whose C the BLAS can write.
void multiply(const Product& product) {
  const Box box = product.box();
  if (!stays_on_one_core(product) && !threads_round_alike())
    return in_halves(product, longest_side(box), multiply);
  const Index of_a = copy_bytes(product.a);
  const Index of_b = copy_bytes(product.b);
  if (of_a + of_b == 0) return gemm(product);
  // The sides of the copies.
  const Index rows = of_a > 0 ? box.rows.count : 0;
  const Index columns = of_b > 0 ? box.columns.count : 0;
  const Index longest = std::max({rows, columns, box.depth.count});
  if (longest <= largest_copy && with_memory(of_a + of_b, [&](std::byte* memory) {
        gemm({readable(product.a, memory), readable(product.b, memory + of_a), product.c,
              product.alpha, product.beta});
      })) {
    return;
  }
  in_halves(product,
            longest == rows      ? &Box::rows
            : longest == columns ? &Box::columns
                                 : &Box::depth,
            multiply);
}

void general(const Product& given) {
  Product product = given;
  const Overlap overlap = product.c.stored_part();
  if (overlap == Overlap::none) return;
  if (overlap == Overlap::all) product.c.structure = Structure::general;
  if (product.has_plain_result()) return multiply(product);

  const Index rows = product.c.rows();
  const Index columns = product.c.columns();
  if (std::max(rows, columns) <= (overlap == Overlap::some ? largest_diagonal : largest_copy) &&
      with_memory(columns * product.sum_column_bytes(), [&](std::byte* sum) {
        multiply(product.into_sum(sum));
        ThreadPool alone(1);
        commit(sum, product, {0, columns}, alone);
      })) {
    return;
  }
  in_halves(product, rows > columns ? &Box::rows : &Box::columns, general);
}

// Tuned BLASes multiply by the inverse of each pivot, which overflows for tiny ones and underflows
// for huge ones. They also pad their blocks with zeros, which an infinity turns into NaNs.
template <class T>
bool suits_the_blas(const Product& product) {
  using Real = decltype(std::abs(T{}));
  const Real limit = std::sqrt(std::numeric_limits<Real>::max());
  for (Index j = 0; product.formula == Formula::triangular_solve && j < product.c.columns(); ++j) {
    const Real pivot = std::abs(element_of<T>(product.b, j, j));
    if (!std::isless(pivot, limit) || !std::isgreater(pivot, 1 / limit)) return false;
  }
  return specials_in(product.c) == 0 && specials_in(product.b) == 0;
}

template <class T>
void triangular(const Product& product) {
  const Index order = product.c.columns();
  if (blas_takes_triangle(product) && threads_round_alike() && suits_the_blas<T>(product))
    return host::triangular(product);
  if (order > 1) return run_halves(product);
  const T pivot = element_of<T>(product.b, 0, 0);
  for (Index i = 0; i < product.c.rows(); ++i) {
    T& x = product.c.elements<T>()[i * product.c.row_stride()];
    x = times(scalar_as<T>(product.alpha), x);
    if (product.b.structure == Structure::unit_triangular) continue;
    x = product.formula == Formula::triangular_solve ? x / pivot : times(pivot, x);
  }
}

// Some columns of a triangular product or solve, once those that come before them are done.
void run_columns(const Product& product, Range columns, const Runner& run) {
  const Box whole = product.box();
  const Range others = product.b.is_upper()
                           ? Range{0, columns.first}
                           : Range{columns.end(), whole.columns.count - columns.end()};
  const Box terms{whole.rows, columns, others};
  Product diagonal = product.part({whole.rows, columns, columns});
  if (terms.empty()) {
    run(diagonal);
  } else if (product.formula == Formula::triangular_solve) {
    run(product.term(terms, -1, product.alpha).upright());
    diagonal.alpha = 1;
    run(diagonal);
  } else {
    run(diagonal);
    run(product.term(terms, product.alpha, 1).upright());
  }
}

}  // namespace

bool stays_on_one_core(const Product& product) {
  // Where OpenBLAS starts to share a product.
  return product.box().flops() <= 2 * (is_complex(product.type()) ? 0x1p15 : 0x1p18);
}

Range Box::* longest_side(const Box& box) {
  return std::max({&Box::rows, &Box::columns, &Box::depth},
                  [&](auto one, auto other) { return (box.*one).count < (box.*other).count; });
}

void run(const Product& product) {
  if (product.formula == Formula::general) {
    for (Index item = 0; item < product.c.items.count; ++item) general(product.item(item));
    return;
  }
  with_blas_element(product.type(), [&]<class T>(T) { triangular<T>(product); });
}

void run_halves(const Product& product, const Runner& run) {
  const Index order = product.c.columns();
  const std::array halves{Range{0, order / 2}, Range{order / 2, order - order / 2}};
  run_columns(product, halves[goes_rightwards(product.formula, product.b) ? 0 : 1], run);
  run_columns(product, halves[goes_rightwards(product.formula, product.b) ? 1 : 0], run);
}

}  // namespace tessera::host
