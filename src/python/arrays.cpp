// Products and factorisations of NumPy's arrays, whose shapes and types Python has settled.
#include <array>
#include <complex>
#include <cstring>
#include <utility>

#include "engine.hpp"
#include "errstate.hpp"
#include "stack.hpp"

namespace tessera::python {
namespace {

using Index = std::int64_t;

// One side of a batch of products.
struct Operand {
  Operand(const Stack& stack, const Stack& result)
      : form(stack.form()), size(stack.item_size()), starts(stack.matrices(result)) {}

  // The elements from each matrix to the next, if that is one number and not negative.
  [[nodiscard]] std::optional<Index> stride() const {
    const Index bytes = starts.size() > 1 ? starts[1] - starts[0] : 0;
    const auto differs = [&](const std::byte* one, const std::byte* next) {
      return next - one != bytes;
    };
    if (bytes < 0 || std::ranges::adjacent_find(starts, differs) != starts.end())
      return std::nullopt;
    return bytes / size;
  }

  // All the matrices as one, each below the last, if they lie that way.
  [[nodiscard]] std::optional<Form> piled() const {
    const std::optional<Index> step = stride();
    if (!step || (form.rows > 1 && *step != form.rows * form.row_step)) return std::nullopt;
    const Form pile{form.rows * std::ssize(starts), form.columns,
                    form.rows > 1 ? form.row_step : *step, form.column_step};
    return pile.fits_blas() ? std::optional(pile) : std::nullopt;
  }

  [[nodiscard]] tessera_transpose transpose() const {
    return form.pitch() ? TESSERA_NO_TRANSPOSE : TESSERA_TRANSPOSE;
  }
  [[nodiscard]] Index leading_dimension() const { return form.leading_dimension(form.layout()); }

  Form form;
  Index size;
  std::vector<std::byte*> starts;
};

// Copies the lower triangle of a row-major matrix to the upper, in blocks that stay in the cache.
template <std::size_t Size>
void mirror(std::byte* c, Index n, Index pitch) {
  constexpr Index block = 16;
  constexpr auto size = static_cast<Index>(Size);
  for (Index top = 0; top < n; top += block) {
    for (Index left = top; left < n; left += block) {
      for (Index i = top; i < std::min(n, top + block); ++i) {
        for (Index j = std::max(left, i + 1); j < std::min(n, left + block); ++j)
          std::memcpy(c + (i * pitch + j) * size, c + (j * pitch + i) * size, Size);
      }
    }
  }
}

struct Products {
  tessera_type type;
  Operand a;
  Operand b;
  Operand c;
  tessera_epilogue epilogue;

  // The same products, as C' = B' A'.
  void turn() {
    std::swap(a, b);
    std::swap(epilogue.row_bias, epilogue.column_bias);
    for (Operand* operand : {&a, &b, &c}) operand->form = operand->form.transposed();
  }

  // With one B for all, the batch may be a single tall product, which is much faster.
  void pile_up() {
    if (c.starts.size() < 2 || epilogue.row_bias != nullptr || b.stride() != 0) return;
    const std::optional<Form> left = a.piled();
    const std::optional<Form> result = c.piled();
    if (!left || !result) return;
    a.form = *left;
    c.form = *result;
    for (Operand* operand : {&a, &b, &c}) operand->starts.resize(1);
  }

  // A A' takes half of the work, and comes out exactly symmetric as it does in NumPy.
  [[nodiscard]] bool is_gram_matrix() const {
    return a.starts == b.starts && type <= TESSERA_C128 && c.form.rows == c.form.columns &&
           c.form.rows > 1 && a.form.row_step == b.form.column_step &&
           a.form.column_step == b.form.row_step && epilogue.activation == TESSERA_IDENTITY &&
           epilogue.row_bias == nullptr && epilogue.column_bias == nullptr;
  }

  void run(tessera_engine* engine) {
    if (c.starts.empty()) return;
    pile_up();
    turn();
    pile_up();
    turn();
    if (!c.form.pitch()) turn();

    static constexpr std::complex<float> float_one = 1;
    static constexpr std::complex<double> double_one = 1;
    static constexpr std::complex<double> zero = 0;
    const void* one = &float_one;
    if (type == TESSERA_F64 || type == TESSERA_C128) one = &double_one;
    const Index m = c.form.rows;
    const Index n = c.form.columns;
    const Index k = a.form.columns;
    const Index lda = a.leading_dimension();
    const Index ldb = b.leading_dimension();
    const Index ldc = c.leading_dimension();
    const Index count = std::ssize(c.starts);

    if (count == 1 && is_gram_matrix()) {
      check(tessera_syrk(engine, type, TESSERA_ROW_MAJOR, TESSERA_LOWER, a.transpose(), n, k, one,
                         a.starts[0], lda, &zero, c.starts[0], ldc));
      (c.size == 4 ? mirror<4> : c.size == 8 ? mirror<8> : mirror<16>)(c.starts[0], n, ldc);
    } else if (count == 1) {
      check(tessera_gemm_fused(engine, type, TESSERA_ROW_MAJOR, a.transpose(), b.transpose(), m, n,
                               k, one, a.starts[0], lda, b.starts[0], ldb, &zero, c.starts[0], ldc,
                               &epilogue));
    } else if (a.stride() && b.stride() && c.stride()) {
      check(tessera_gemm_strided_batched(engine, type, TESSERA_ROW_MAJOR, a.transpose(),
                                         b.transpose(), m, n, k, one, a.starts[0], lda, *a.stride(),
                                         b.starts[0], ldb, *b.stride(), &zero, c.starts[0], ldc,
                                         *c.stride(), count, &epilogue));
    } else {
      const auto list = [](const Operand& operand) {
        return std::vector<void*>(operand.starts.begin(), operand.starts.end());
      };
      check(tessera_gemm_batched(engine, type, TESSERA_ROW_MAJOR, a.transpose(), b.transpose(), m,
                                 n, k, one, list(a).data(), lda, list(b).data(), ldb, &zero,
                                 list(c).data(), ldc, count, &epilogue));
    }
  }
};

void multiply_stacks(Engine& engine, tessera_type type, const Stack& a, const Stack& b,
                     const Stack& c, const tessera_epilogue& epilogue) {
  under_errstate("matmul", [&] {
    engine.run([&](const Visit& visit) {
      Products{type, {a, c}, {b, c}, {c, c}, epilogue}.run(visit.handle());
    });
  });
}

void multiply_arrays(Engine& engine, tessera_type type, nb::handle a, nb::handle b, nb::handle c,
                     tessera_type result_type, tessera_activation activation, nb::handle bias,
                     bool bias_by_row) {
  tessera_epilogue epilogue{sizeof(epilogue), result_type, activation, nullptr, nullptr};
  std::optional<Stack> biases;
  if (!bias.is_none()) {
    biases.emplace(bias, Stack::Access::read);
    (bias_by_row ? epilogue.row_bias : epilogue.column_bias) = biases->data();
  }
  multiply_stacks(engine, type, {a, Stack::Access::read}, {b, Stack::Access::read},
                  {c, Stack::Access::write}, epilogue);
}

// What is asked of NumPy on every call. It is never released, since calls may come during the exit.
struct NumPy {
  explicit NumPy(const nb::module_& module)
      : ndarray(nb::getattr(module, "ndarray").release()),
        empty(nb::getattr(module, "empty").release()) {
    for (std::size_t at = 0; at < dtypes.size(); ++at)
      dtypes[at] = module.attr("dtype")(std::array{"f", "d", "F", "D", "e"}[at]).release();
  }

  nb::handle ndarray;
  nb::handle empty;
  nb::handle dtype_name = PyUnicode_InternFromString("dtype");
  std::array<nb::handle, 5> dtypes;  // from TESSERA_F32 on
};

// The commonest case, without Python's overhead: two matrices of one type that need no copy. Gives
// None for any other.
nb::object multiply_plain(const NumPy& numpy, Engine& engine, nb::handle a, nb::handle b) {
  if (!a.type().is(numpy.ndarray) || !b.type().is(numpy.ndarray)) return nb::none();
  const nb::object dtype = nb::getattr(a, numpy.dtype_name);
  const auto* known =
      std::ranges::find_if(numpy.dtypes, [&](nb::handle one) { return one.is(dtype); });
  if (known == numpy.dtypes.end() || !nb::getattr(b, numpy.dtype_name).is(dtype)) return nb::none();
  const Stack left(a, Stack::Access::read);
  const Stack right(b, Stack::Access::read);
  if (left.dimensions() != 2 || right.dimensions() != 2 || !left.fits_blas() ||
      !right.fits_blas() || left.form().columns != right.form().rows) {
    return nb::none();
  }
  nb::object c = numpy.empty(nb::make_tuple(left.form().rows, right.form().columns), dtype);
  multiply_stacks(engine, static_cast<tessera_type>(TESSERA_F32 + (known - numpy.dtypes.begin())),
                  left, right, {c, Stack::Access::write},
                  {sizeof(tessera_epilogue), 0, TESSERA_IDENTITY, nullptr, nullptr});
  return c;
}

// In place, with zeros in the other triangle.
void cholesky_of_stack(Engine& engine, tessera_type type, nb::handle array, bool upper) {
  const Stack a(array, Stack::Access::write);
  const Index n = a.form().rows;
  const tessera_layout layout = a.form().layout();
  const Index lda = a.form().leading_dimension(layout);
  const bool zeros_lead = upper == (layout == TESSERA_ROW_MAJOR);
  engine.run([&](Visit& visit) {
    for (std::byte* matrix : a.matrices(a)) {
      visit.poll();
      check(tessera_potrf(visit.handle(), type, layout, upper ? TESSERA_UPPER : TESSERA_LOWER, n,
                          matrix, lda, nullptr));
      for (Index line = 0; line < n; ++line) {
        std::memset(matrix + (line * lda + (zeros_lead ? 0 : line + 1)) * a.item_size(), 0,
                    static_cast<std::size_t>((zeros_lead ? line : n - line - 1) * a.item_size()));
      }
    }
  });
}

// A becomes its factors and B the solution; both are column-major. Each A is factored once, however
// often it is broadcast.
void solve_stacks(Engine& engine, tessera_type type, nb::handle matrices, nb::handle pivot_rows,
                  nb::handle sides) {
  constexpr tessera_layout layout = TESSERA_COLUMN_MAJOR;
  const Stack a(matrices, Stack::Access::write);
  const Stack pivots(pivot_rows, Stack::Access::write);
  const Stack b(sides, Stack::Access::write);
  const Index n = a.form().rows;
  const Index lda = a.form().leading_dimension(layout);
  const Index ldb = b.form().leading_dimension(layout);
  engine.run([&](Visit& visit) {
    std::vector<std::byte*> factors = a.matrices(a);
    std::vector<std::byte*> swaps = pivots.matrices(a);
    for (std::size_t at = 0; at < factors.size(); ++at) {
      visit.poll();
      check(tessera_getrf(visit.handle(), type, layout, n, n, factors[at], lda,
                          reinterpret_cast<Index*>(swaps[at]), nullptr));
    }
    factors = a.matrices(b);
    swaps = pivots.matrices(b);
    const std::vector<std::byte*> solutions = b.matrices(b);
    for (std::size_t at = 0; at < solutions.size(); ++at) {
      visit.poll();
      check(tessera_getrs(visit.handle(), type, layout, TESSERA_NO_TRANSPOSE, n, b.form().columns,
                          factors[at], lda, reinterpret_cast<Index*>(swaps[at]), solutions[at],
                          ldb));
    }
  });
}

}  // namespace

void bind_arrays(nb::module_& module) {
  const auto* numpy = new NumPy(nb::module_::import_("numpy"));
  module.def("fits_blas", [](nb::handle a) { return Stack(a, Stack::Access::read).fits_blas(); });
  module.def(
      "multiply_plain",
      [numpy](Engine& engine, nb::handle a, nb::handle b) {
        return multiply_plain(*numpy, engine, a, b);
      },
      nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("multiply", multiply_arrays, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("cholesky", cholesky_of_stack);
  module.def("solve", solve_stacks);
}

}  // namespace tessera::python
