#include "checks.hpp"

namespace tessera::cli::formats {
namespace {

std::string variable(const std::string& type_and_values, Format format = Format::text) {
  return outcome(
      "# Created by Octave 7.3.0, Mon Jan 01 12:00:00 2024 UTC <me@here>\n"
      "# name: S\n# type: " +
          type_and_values + "\n\n\n",
      format);
}

TEST_CASE("Octave: each kind of matrix is read by its type") {
  const std::string sparse = "sparse matrix\n# nnz: 2\n# rows: 2\n# columns: 2\n1 1 1.5\n2 2 4";
  CHECK(variable(sparse) == "1.5 0|0 4");
  CHECK(variable(sparse, Format::csv) == "1.5 0|0 4");
  CHECK(outcome("# name: S\n# type: " + sparse, Format::tsv) == "1.5 0|0 4");
  CHECK(variable("matrix\n# rows: 2\n# columns: 3\n 0 1 2\n 1 NaN -Inf") == "0 1 2|1 nan -inf");
  CHECK(variable("global float matrix\n# rows: 1\n# columns: 2\n 1 2") == "1 2");
  CHECK(variable("complex matrix\n# rows: 1\n# columns: 2\n (1,2) (3,-4)") == "1 2 3 -4");
  CHECK(variable("diagonal matrix\n# rows: 2\n# columns: 3\n1.5\n4") == "1.5 0 0|0 4 0");
  CHECK(variable("complex diagonal matrix\n# rows: 1\n# columns: 2\n(1,2)") == "1 2 0 0");
  CHECK(variable("sparse complex matrix\n# nnz: 1\n# rows: 2\n# columns: 1\n2 1 (3,4)") ==
        "0 0|3 4");
  CHECK(variable("sparse bool matrix\n# nnz: 1\n# rows: 2\n# columns: 2\n1 2 1") == "0 1|0 0");
  CHECK(variable("int32 matrix\n# ndims: 2\n 2 2\n  1\n  3\n  2\n  4") == "1 2|3 4");
  CHECK(variable("bool matrix\n# ndims: 2\n 1 2\n 1\n 0") == "1 0");
  CHECK(variable("scalar\n7") == "7");
  CHECK(variable("complex scalar\n(1,2)") == "1 2");
  CHECK(variable("matrix\n# rows: 0\n# columns: 3").empty());
}

TEST_CASE("Octave: what is no matrix is refused by its type") {
  check_says(variable("double_range\n# base, limit, increment\n1 5 1"), "type 'double_range'");
  check_says(variable("range\n# base, limit, increment\n1 5 1"), "type 'range'");
  check_says(variable("permutation matrix\n# size: 2\n# orient: c\n2\n1"), "'permutation matrix'");
  check_says(variable("string\n# elements: 1\n# length: 2\n12"), "'S' has the type 'string'");
  check_says(variable("scalar struct\n# ndims: 2\n 1 1\n# length: 0"), "type 'scalar struct'");
  check_says(variable("cell\n# rows: 1\n# columns: 1"), "type 'cell'");
  check_says(variable("matrix\n# ndims: 3\n 1 1 2\n 5\n 6"), "'S' is 3-D");
  check_says(variable("scalar\n1\n\n\n# name: T\n# type: scalar\n2"), "variables 'S' and 'T'");
}

TEST_CASE("Octave: a damaged file is refused") {
  check_says(variable("matrix\n# rows: 2\n# columns: 2\n 1 2\n 3"), "cut short");
  check_says(variable("matrix\n# rows: 1\n# columns: 1\n 1 2"), "'2' follows the last value");
  check_says(variable("matrix\n# rows: 1\n 1 2"), "expected '# columns:'");
  check_says(variable("matrix\n# rows: 1\n# columns: 2\n 1 NA"), "line 6: 'NA' marks a missing");
  check_says(variable("matrix\n# rows: 9999999\n# columns: 9999999\n 1"), "TiB");
  check_says(variable("sparse matrix\n# nnz: 1\n# rows: 2\n# columns: 2\n3 1 1"), "from 1 to 2");
}

TEST_CASE("Octave: a variable after other text is never taken for more rows") {
  check_says(outcome("1 2\n# name: x\n# type: range\n1 5\n", Format::text), "'1 2' stands before");
}

TEST_CASE("Octave: other comments do not make a file one of its own") {
  CHECK(outcome("# name: weights\n# unit: kg\n1.5 2\n", Format::text) == "1.5 2");
}

}  // namespace
}  // namespace tessera::cli::formats
