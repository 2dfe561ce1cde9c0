#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "checks.hpp"

namespace tessera::cli::formats {
namespace {

// Any bit pattern, or the small and round numbers that could pass for labels or thousands.
template <class T>
T random_value(std::mt19937_64& random, unsigned style, std::int64_t index) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  switch (style) {
    case 0:
      return std::bit_cast<T>(static_cast<Bits>(random()));
    case 1:
      return static_cast<T>(random() % 3);
    case 2:
      return static_cast<T>(1000 + random() % 9000) / 1000;
    case 3:
      return static_cast<T>(index) + (index > 1 ? T{0.5} : T{0});
    default:
      return static_cast<T>(2000 + index);
  }
}

template <class T>
void check_random_matrices(Element element, std::initializer_list<Format> formats) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    const auto extent = [&] { return static_cast<std::int64_t>(1 + random() % 5); };
    OwnedDense owned(element, {extent(), extent()}, Order::row_major, small_budget(), "m");
    const Dense& matrix = owned.matrix();
    for (std::size_t i = 0; i < matrix.bytes().size() / sizeof(T); ++i) {
      owned.values<T>()[i] = random_value<T>(random, seed % 5, i);
    }
    for (const Format format : formats) {
      CAPTURE(seed);
      CAPTURE(format);
      CHECK(survives<T>(matrix, format));
    }
  }
}

TEST_CASE("what is written reads back bit for bit") {
  const auto all = {Format::npy, Format::npz,  Format::matrix_market, Format::csv,
                    Format::tsv, Format::text, Format::safetensors};
  check_random_matrices<float>(Element::f32, all);
  check_random_matrices<double>(Element::f64, all);
  check_random_matrices<float>(Element::c64, all);
  check_random_matrices<double>(Element::c128, {Format::npy, Format::npz, Format::matrix_market,
                                                Format::csv, Format::tsv, Format::text});
}

TEST_CASE("text reads back with no flag, whatever its first row and column look like") {
  int points = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    std::mt19937_64 random(seed);
    const auto pick = [&](std::initializer_list<double> choices) {
      return choices.begin()[random() % choices.size()];
    };
    const Shape shape{static_cast<std::int64_t>(pick({1, 2, 2, 3, 3, 4, 17, 20})),
                      static_cast<std::int64_t>(pick({1, 2, 2, 3, 4}))};
    const double corner = pick({0, 0, 0, -0.0, 1, 7, 100, 1999, 2100});
    const double across = pick({1, 1, 0, -1, 5, 0.5, 234});
    const double down = pick({1, 1, 0, 0.5, 0.001});
    const double inner = pick({0, 0.5, 0.234});
    OwnedDense owned(Element::f64, shape, Order::row_major, small_budget(), "m");
    for (std::int64_t i = 0; i < shape.rows; ++i) {
      for (std::int64_t j = 0; j < shape.columns; ++j) {
        const double value =
            corner + down * static_cast<double>(i) + across * static_cast<double>(j);
        owned.values<double>()[i * shape.columns + j] =
            i + j == 0 ? corner : value + (i * j > 0 ? inner : 0) + (random() % 30 == 0 ? 0.25 : 0);
      }
    }
    CAPTURE(seed);
    for (const Format format : {Format::csv, Format::tsv, Format::text}) {
      CHECK(survives<double>(owned.matrix(), format));
    }
    points += written(owned.matrix(), Format::csv).find(".0,") != std::string::npos ? 1 : 0;
  }
  CHECK(points > 100);
}

TEST_CASE("only a corner that could be a label gets a decimal point") {
  const auto rewritten = [](const std::string& text) {
    return written(parse(text, Format::csv, "", {false, false}), Format::csv);
  };
  CHECK(rewritten("0,1,2\n3,4,5\n") == "0.0,1,2\n3,4,5\n");
  CHECK(rewritten("0,5\n1,6\n") == "0.0,5\n1,6\n");
  CHECK(rewritten("0\n5\n") == "0.0\n5\n");
  for (const std::string plain : {"0\n", "0,0\n0,0\n", "1,2\n3,4\n", "1,0\n0,1\n"}) {
    CHECK(rewritten(plain) == plain);
  }
}

TEST_CASE("text has the fewest digits that the type needs") {
  const Dense wide = parse("0.1,100000,1e22,-0.0\n", Format::csv);
  CHECK(written(wide, Format::csv) == "0.1,100000,1e+22,-0\n");
  CHECK(written(as_type(wide, Element::f32, small_budget(), "m"), Format::tsv) ==
        "0.1\t100000\t1e+22\t-0\n");
}

TEST_CASE("a change of order and type keeps every element in its place") {
  const Shape shape{131, 70};
  OwnedDense rows(Element::f32, shape, Order::row_major, small_budget(), "m");
  for (int i = 0; i < 131 * 70; ++i) rows.values<float>()[i] = static_cast<float>(i);
  const Dense columns =
      convert(rows.matrix(), Element::f64, Order::column_major, small_budget(), "m").matrix();
  CHECK(columns.values<double>()[1] == 70);
  CHECK((shown(columns) == shown(rows.matrix())));
  CHECK(shown(as_type(parse("1,2", Format::csv), Element::c64, small_budget(), "m")) == "1 0 2 0");
}

TEST_CASE("16-bit types round to nearest, ties to even, in one step") {
  for (const auto& [element, infinity] :
       {std::pair{Element::f16, 0x7c00}, {Element::bf16, 0x7f80}}) {
    const MemoryBudget budget = small_budget();
    OwnedDense all(element, {infinity, 1}, Order::row_major, budget, "m");
    std::iota(all.values<std::uint16_t>(), all.values<std::uint16_t>() + infinity, 0);
    const Dense exact = as_type(all.matrix(), Element::f64, budget, "m");
    OwnedDense probes(Element::f64, {infinity - 1, 4}, Order::row_major, budget, "m");
    std::vector<std::uint16_t> expected;
    for (int bits = 0; bits + 1 < infinity; ++bits) {
      const double low = exact.values<double>()[bits];
      const double middle = (low + exact.values<double>()[bits + 1]) / 2;
      const auto values = {-low, std::nextafter(middle, 0), middle,
                           std::nextafter(middle, HUGE_VAL)};
      std::ranges::copy(values, probes.values<double>() + expected.size());
      for (const int nearest : {0x8000 + bits, bits, bits + bits % 2, bits + 1})
        expected.push_back(nearest);
    }
    const Dense rounded = as_type(probes.matrix(), element, budget, "m");
    CHECK(std::equal(expected.begin(), expected.end(), rounded.values<std::uint16_t>()));
    CHECK(shown(as_type(parse("nan,-inf", Format::csv), element, budget, "m")) == "nan -inf");
  }
  CHECK(shown(as_type(parse("65519.9", Format::csv), Element::f16, small_budget(), "m")) ==
        "65504");
  CHECK_THROWS_AS(as_type(parse("65520", Format::csv), Element::f16, small_budget(), "m"),
                  InputError);
}

TEST_CASE("a conversion refuses to lose a value") {
  CHECK_THROWS_WITH_AS(
      as_type(parse("1,inf\n1e300,4", Format::csv), Element::f32, small_budget(), "m"),
      "m: 1e+300 in row 2, column 1 is too large for f32; use --type f64", InputError);
}

}  // namespace
}  // namespace tessera::cli::formats
