#include "checks.hpp"

namespace tessera::cli::formats {
namespace {

std::string read(const std::string& text) {
  return outcome("%%MatrixMarket matrix " + text, Format::matrix_market);
}

TEST_CASE("Matrix Market: arrays go down the columns of the stored triangle") {
  CHECK(read("array real general\n2 3\n1\n2\n3\n4\n5\n6") == "1 3 5|2 4 6");
  CHECK(read("array integer symmetric\n2 2\n1\n2\n3\n") == "1 2|2 3");
  CHECK(read("array double skew-symmetric\n3 3\n1\n2\n3\n") == "0 -1 -2|1 0 -3|2 3 0");
  CHECK(read("array complex hermitian\n2 2\n1 0\n2 3\n4 0\n") == "1 0 2 -3|2 3 4 0");
  CHECK(read("array complex symmetric\n2 2\n1 0\n2 3\n4 0\n") == "1 0 2 3|2 3 4 0");
  CHECK(read("array real general\n0 9000000000000000000\n").empty());
}

TEST_CASE("Matrix Market: coordinates") {
  CHECK(read("coordinate real general\n2 2 3\n1 2 5\n2 1 1\n1 2 0.5\n") == "0 5.5|1 0");
  CHECK(read("coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n") == "1 1|1 0");
  CHECK(read("coordinate real symmetric\n2 2 2\n1 2 3\n1 2 4\n") == "0 7|7 0");
  CHECK(read("coordinate real symmetric\n2 2 2\n1 2 3\n2 1 0\n") == "0 3|3 0");
  CHECK(read("coordinate integer skew-symmetric\n2 2 1\n2 1 3\n") == "0 -3|3 0");
  CHECK(read("coordinate real hermitian\n2 2 1\n2 1 3\n") == "0 3|3 0");
  CHECK(read("coordinate real general\n1 2 0\n") == "0 0");
}

TEST_CASE("Matrix Market: letter case, comments, line ends and Fortran's exponents") {
  CHECK(outcome("\xef\xbb\xbf\r\n%%MATRIXMARKET Matrix ARRAY Real GENERAL\r\n% c\r\n\r\n 1\t5 \r\n"
                "1.0D+03\r\n% c\r\n1.0-100 % c\r\n-.5+101\r\n+2d0\r\nNaN\r\n\r\n",
                Format::matrix_market) == "1000 1e-100 -5e+100 2 nan");
}

TEST_CASE("Matrix Market: a fault names its line") {
  check_says(outcome("2 2\n1\n", Format::matrix_market), "m: line 1: expected a banner");
  check_says(read("array real upper\n"), "line 1: unknown symmetry 'upper'");
  check_says(read("array pattern general\n"), "line 1: an array cannot be a pattern");
  check_says(read("array real general\n% c\n"), "line 2: the file ends before");
  check_says(read("array real general\n-1 2\n"), "line 2: expected the numbers of rows");
  check_says(read("coordinate real general\n2 2\n"), "rows, columns and entries");
  check_says(read("array real symmetric\n1 2\n1\n2\n"), "line 2: a 1x2 matrix is not square");
  check_says(read("array real general\n2 1\n1.25\n"), "line 3: the file ends after 1 of the 2");
  check_says(read("array real general\n1 1\n1\n2\n"), "line 4: more entries than the 1");
  check_says(read("array real general\n2 2\n1 2\n3 4\n"), "line 3: by the banner each line");
  check_says(read("array real general\n1 1\n1,5\n"), "line 3: '1,5' has a comma");
  check_says(read("array real general\n1 1\n1-2\n"), "line 3: '1-2' is not a number");
  check_says(read("array integer general\n1 1\n1.5\n"), "line 3: '1.5' is not an integer");
  check_says(read("coordinate real general\n2 2 1\n0 1 1\n"), "counts from 1");
  check_says(read("coordinate real general\n2 2 1\n1 3 1\n"), "line 3: the column index '3'");
  check_says(read("coordinate real skew-symmetric\n2 2 1\n1 1 1\n"), "zeros on its diagonal");
  check_says(read("coordinate real symmetric\n2 2 2\n2 1 5\n1 2 5\n"), "line 4: both (1, 2) and");
}

TEST_CASE("Matrix Market: claims beyond the file or the memory") {
  check_says(read("array real general\n100000 100000\n1\n"), "line 2: it claims 10000000000");
  check_says(read("array real general\n4294967296 4294967296\n"), "line 2: it claims");
  check_says(read("coordinate real general\n2 2 9000000000000000000\n"), "line 2: it claims");
  check_says(read("coordinate real general\n4294967296 4294967296 0\n"), "needs 128.0 EiB");
}

}  // namespace
}  // namespace tessera::cli::formats
