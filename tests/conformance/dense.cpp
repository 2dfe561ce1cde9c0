#include "dense.hpp"

namespace conformance {

Dense op(const Operand& x, tessera_transpose transpose) {
  Dense copy(x.rows(), x.columns());
  for (std::int64_t j = 0; j < copy.columns; ++j) {
    for (std::int64_t i = 0; i < copy.rows; ++i) copy(i, j) = x.at(i, j);
  }
  return op(copy, transpose);
}

Dense op(const Dense& x, tessera_transpose transpose) {
  if (transpose == TESSERA_NO_TRANSPOSE) return x;
  Dense result(x.columns, x.rows);
  for (std::int64_t j = 0; j < x.columns; ++j) {
    for (std::int64_t i = 0; i < x.rows; ++i) {
      result(j, i) = transpose == TESSERA_TRANSPOSE ? x(i, j) : std::conj(x(i, j));
    }
  }
  return result;
}

Dense operator*(const Dense& x, const Dense& y) {
  Dense product(x.rows, y.columns);
  for (std::int64_t j = 0; j < y.columns; ++j) {
    for (std::int64_t l = 0; l < x.columns; ++l) {
      const Complex factor = y(l, j);
      if (factor == 0.0) continue;
      for (std::int64_t i = 0; i < x.rows; ++i) {
        const Complex term = times(x(i, l), factor);
        if (!std::isnan(term.real() + term.imag()) || x(i, l) != 0.0) product(i, j) += term;
      }
    }
  }
  return product;
}

void add(Dense& sum, Complex factor, const Dense& term) {
  for (std::size_t at = 0; at < sum.entries.size(); ++at) {
    sum.entries[at] += times(factor, term.entries[at]);
  }
}

Dense scaled(Complex factor, const Dense& x) {
  return tabulate(x.rows, x.columns, [&](auto i, auto j) { return times(factor, x(i, j)); });
}

Dense rounded(Dense x, tessera_type type) {
  for (Complex& entry : x.entries) {
    alignas(Complex) char element[sizeof(Complex)];
    store_element(type, element, 0, entry);
    entry = load_element(type, element);
  }
  return x;
}

double largest(const Dense& x) {
  double most = 0;
  for (const Complex entry : x.entries) {
    if (std::isnan(entry.real()) || std::isnan(entry.imag())) return NAN;
    most = std::max(most, entry.imag() == 0 ? std::abs(entry.real()) : std::abs(entry));
  }
  return most;
}

std::string difference(const Dense& found, const Dense& expected) {
  if (found.rows != expected.rows || found.columns != expected.columns) return "the shapes differ";
  for (std::int64_t j = 0; j < found.columns; ++j) {
    for (std::int64_t i = 0; i < found.rows; ++i) {
      const Complex x = found(i, j), y = expected(i, j);
      if (same(x.real(), y.real()) && same(x.imag(), y.imag())) continue;
      return join("entry ", i, ",", j, " of ", found.rows, "x", found.columns, " is ", x, ", not ",
                  y);
    }
  }
  return "";
}

Dense constant(std::int64_t rows, std::int64_t columns, Complex value) {
  return tabulate(rows, columns, [&](auto, auto) { return value; });
}

Dense from_rows(const std::vector<std::vector<double>>& rows) {
  return tabulate(std::ssize(rows), std::ssize(rows[0]),
                  [&](auto i, auto j) { return rows[i][j]; });
}

Complex random_integer(Rng& rng, tessera_type type, std::int64_t most) {
  const auto part = [&] { return static_cast<double>(rng.between(-most, most)); };
  return {part(), is_complex(type) ? part() : 0};
}

Dense random_integers(Rng& rng, tessera_type type, std::int64_t rows, std::int64_t columns) {
  return tabulate(rows, columns, [&](auto, auto) { return random_integer(rng, type); });
}

Dense random_reals(Rng& rng, tessera_type type, std::int64_t rows, std::int64_t columns) {
  const auto draw = [&](auto, auto) { return random_integer(rng, type, 1LL << 52) * 0x1p-52; };
  return rounded(tabulate(rows, columns, draw), type);
}

Operand stored(const Dense& x, tessera_type type, tessera_layout layout) {
  Operand operand(type, layout, false, x.rows, x.columns, 3, -768);
  for (std::int64_t j = 0; j < x.columns; ++j) {
    for (std::int64_t i = 0; i < x.rows; ++i) operand.set(i, j, x(i, j));
  }
  return operand;
}

}  // namespace conformance
