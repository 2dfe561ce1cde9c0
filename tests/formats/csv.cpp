#include "checks.hpp"

namespace tessera::cli::formats {
namespace {

using Cases = std::initializer_list<std::pair<std::string, std::string>>;

void check_reads(const std::string& expected, std::initializer_list<std::string> files,
                 Format format = Format::csv) {
  for (const std::string& file : files) {
    CAPTURE(file);
    CHECK(outcome(file, format) == expected);
  }
}

void check_refuses(Cases cases) {
  for (const auto& [file, part] : cases) {
    CAPTURE(file);
    check_says(outcome(file, Format::csv), part);
  }
}

const std::string clean = "1.5 -2|3 4000";

TEST_CASE("CSV: line ends, marks and blank space") {
  check_reads(clean, {
                         "1.5,-2\n3,4000",
                         "1.5,-2\r\n3,4000\r\n\x1a",
                         "1.5,-2\r3,4000\r",
                         "1.5,-2\r\r\n3,4000\r\r\n",
                         "\ufeff1.5,-2\n3,4000\n",
                         "\n,\n 1.5 , -2 \n\n  \n3,\t4000\u00a0\n,,\n",
                         "1.5,-2,\n3,4000,,\n",
                         ",1.5,-2\n,3,4000\n",
                         "Title,,\n,a,b\n,1.5,-2\n,3,4000\n",
                         "\"1.5\",\"-2\"\n \"3\" ,4000\n\"\",\"\"\n",
                         "# a, \"b\n1.5,-2\n#\n# 7,8\n3,4000\n",
                         "+15e-1,\u22122.\n.3D1,4.0E+003\n",
                     });
}

TEST_CASE("CSV: separators and decimal marks") {
  check_reads(clean, {
                         "1,5;-2\n3;4000\n",
                         "1.5;-2\n3;4000\n",
                         "1,500;-2,000\n3,000;4,0E+03\n",
                         "1.5\t-2\n3\t4000\n",
                         "1,5\t-2\n3\t4000\n",
                         "  1.5   -2\n3 \t 4000 \n",
                         "1,5 -2,0\n3,0 4000\n",
                         "1.5|-2\n3|4000\n",
                         "\"1,5\",-2\n3,4000\n",
                         "sep=:\n1.5:-2\n3:4000\n",
                         "\"SEP=;\"\r\n1,5;-2\r\n3;4000\r\n",
                     });
  check_reads("1.5|2.25", {"sep=;\nx\n1,5\n2,25\n", "1,5;\n2,25;\n"});
  check_reads("1.5|2.25", {"1,5\n2,25\n"}, Format::tsv);
  check_reads("7 5|2 25", {"sep=,\nx\n7,5\n2,25\n"});
  check_reads(clean, {"1.5,-2\n3,4000\n"}, Format::tsv);
  check_reads("1 5|2 25", {"1,5\n2,25\n", "Two columns\n1,5\n2,25\n"});
}

TEST_CASE("CSV: thousands separators, where one number can have no other reading") {
  check_reads("1234 -2.125|1234567.5 4", {
                                             "\"1,234\",-2.125\n\"1,234,567.5\",4\n",
                                             "1.234;-2,125\n1.234.567,5;4\n",
                                             "1,234\t-2.125\n1,234,567.5\t4\n",
                                             "1\u00a0234;-2,125\n1\u00a0234\u00a0567,5;4\n",
                                             "1'234;-2.125\n1'234'567.5;4\n",
                                         });
  CHECK(outcome("1.234;2\n-1.234.567;1+2,5i\n", Format::csv) == "1234 0 2 0|-1234567 0 1 2.5");
}

TEST_CASE("CSV: titles, headers and row names") {
  check_reads(clean, {
                         "a,b\n1.5,-2\n3,4000\n",
                         "Na,K\n(mg),(mg)\n1.5,-2\n3,4000\n",
                         "2024-01-31,2024-02-29\n1.5,-2\n3,4000\n",
                         "Gr\xf6\xdft,\"two\nlines, \"\"quoted\"\"\"\n1.5,-2\n3,4000\n",
                         "\"Matrix\"\n1.5,-2\n3,4000\n",
                         "\"a\" \"b\"\n\"7\" 1.5 -2\n\"5\" 3 4000\n",
                         "Matrix\n1.5,-2\n3,4000\n",
                         "Results, by site; final\n\n1,5;-2\n3;4000\n",
                         "Results, 2024\nx,a,b\np,1.5,-2\nq,3,4000\n",
                         "Title,,\nExported today,,\n,,\n,a,b\np,1.5,-2\nq,3,4000\n",
                         "Table 1 of the study\n1.5 -2\n3 4000\n",
                         "Table 1 of the study\np 1.5 -2\nq 3 4000\n",
                         "Results, final\nid,a,b\n1,1.5,-2\n2,3,4000\n",
                         "Results by site\nid a b\n1 1.5 -2\n2 3 4000\n",
                         ",1,2\n1,1.5,-2\n2,3,4000\n",
                         ",g,g\n,1,2\n0,1.5,-2\n1,3,4000\n",
                         " 0 1\n0 1.5 -2\n1 3 4000\n",
                         ",0,1\n0,1.5,-2\n1,3,4000\n",
                         ",0,1\n17,1.5,-2\n5,3,4000\n",
                         ",2020,2021\np,1.5,-2\nq,3,4000\n",
                         ",10,20\n0,1.5,-2\n1,3,4000\n",
                         "id,0,1\n0,1.5,-2\n1,3,4000\n",
                         "#,a,b\n1,1.5,-2\n2,3,4000\n",
                         "Unnamed: 0,a,b\n7,1.5,-2\n9,3,4000\n",
                         ",,b\np,1.5,-2\nq,3,4000\n",
                         ",,a,b\nu,1,1.5,-2\nu,2,3,4000\n",
                         ",g,g\n,a,b\nkey,,\n0,1.5,-2\n1,3,4000\n",
                         "gene,a,b\np53,1.5,-2\n,3,4000\n",
                         "p,1.5,-2\nq,3,4000\n",
                         "2024-01-31 10:00,1.5,-2\n2024-02-29 11:00,3,4000\n",
                         "\"\",\"V1\",\"V2\"\n\"1\",1.5,-2\n\"2\",3,4000\n",
                         "\"\";\"10\";\"20\"\n\"5\";1,5;-2\n\"7\";3;4000\n",
                         "\"V1\" \"V2\"\n\"1\" 1.5 -2\n\"2\" 3 4000\n",
                         "\"10\" \"20\"\n\"p\" 1.5 -2\n\"q\" 3 4000\n",
                         "V1 V2\n1 1.5 -2\n2 3 4000\n",
                         "a\tb\n1\t1.5\t-2\n2\t3\t4000\n",
                         "\"1\" 1.5 -2\n\"2\" 3 4000\n",
                     });
  check_reads("1.5|3", {"x\n1.5\n3\n", "Table 1\n1.5\n3\n", ",0\n0,1.5\n1,3\n",
                        "\"x\"\n\"1\" 1.5\n\"2\" 3\n"});
}

TEST_CASE("CSV: rows of plain numbers are never taken for a heading") {
  check_reads("0 1 2|3 4 5", {"0.0,1,2\n3,4,5\n", "a,b,c\n0,1,2\n3,4,5\n"});
  check_reads("1 2 3|4 5 6", {"p,1,2,3\nq,4,5,6\n", "Results, final\n1,2,3\n4,5,6\n"});
  check_reads("0 1|0.5 0.5", {"0.0,1\n0.5,0.5\n", "a,b\n0,1\n0.5,0.5\n"});
  check_reads("nan inf|-inf inf", {"NaN,Inf\n-inf,+Infinity\n"});
  check_reads("0 5e-324", {"1e-999,4.9e-324"});
  check_reads("7", {"7"});
}

TEST_CASE("CSV: one complex cell makes the matrix complex") {
  CHECK(outcome("1,2\n3,4-5j\n", Format::csv) == "1 0 2 0|3 0 4 -5");
  CHECK(outcome("i,j\n(1e-1+2e+1j),-2i\n", Format::csv) == "0.1 20 0 -2");
  CHECK(outcome("\"\";\"V1\"\n\"1\";1,5-2,5i\n\"2\";0+1i\n", Format::csv) == "1.5 -2.5|0 1");
  CHECK(outcome("nan+nanj,-inf-infj\n", Format::csv) == "nan nan -inf -inf");
}

TEST_CASE("CSV: complex numbers as Julia, Fortran, Octave, C++ and NumPy spell them") {
  for (const Format format : {Format::csv, Format::tsv, Format::text}) {
    check_reads("1 2 3 -4|5 0 -7 0.5",
                {
                    "1.0 + 2.0im\t3.0 - 4.0im\n5.0 + 0.0im\t-7.0 + 5.0e-1im\n",
                    "1.0f0 + 2.0f0im,3.0f0 - 4.0f0im\n5.0f0 + 0.0f0im,-7.0f0 + 5.0f-1im\n",
                    "  1 + 2i   3 - 4i\n  5 + 0i  -7 + 0.5i\n",
                    "(1,2) (3,-4)\n(5,0) (-7,0.5)\n",
                    "(1,2),(3,-4)\n(5,0),(-7,0.5)\n",
                    " (  1.0000  ,  2.0000  ) (  3.0D0, -4.0D0)\n 5.0 (-7.0,500.0-003)\n",
                    " (1+2j)  (3+-4j)\n (5+0j)  (-7+5e-01j)\n",
                },
                format);
    check_reads("1 2|3 -4", {"1.0 + 2.0im\n3.0 - 4.0im\n", "(1,2)\n(3,-4)\n"}, format);
    check_reads("1 2", {"1.0 + 2.0im", "(1,2)"}, format);
    check_reads("nan nan inf -inf", {"NaN + NaN*im\tInf32 - Inf32*im\n"}, format);
  }
  check_reads("1 0 0 2", {"1 +2i\n"}, Format::text);
}

TEST_CASE("CSV: an accountant's negative number is not taken for a complex one") {
  check_refuses({
      {"2,5;(1,5)\n3;4\n", "column 2: '(1,5)' may be a complex number or a negative one"},
      {"(2,5);(1,5)\n", "column 1: '(2,5)' may be a complex number or a negative one"},
      {"7\t(1,234.5)\n", "'(1,234.5)' may be a complex number or a negative one"},
      {"7,8\n9,(1.5)\n", "write a negative one as in -1.5"},
      {"1,2\n3,1--2j\n", "is not a number"},
  });
}

TEST_CASE("CSV: a row of bare separators within the table is a row of missing values") {
  check_refuses({
      {"a,b,c\n1.5,2,3\n,,\n7,8,9\n", "line 3: every cell is empty"},
      {"a,b,c\n,,\n7,8,9\n", "line 2: every cell is empty"},
      {"1\t2\n\n\t\n3\t4\n", "line 3: every cell is empty"},
      {"1,2\n\"\",\"\"\n3,4\n", "line 2: every cell is empty"},
      {"p,,\nq,1,2\n", "line 1: column 2: the cell is empty"},
  });
  check_reads(clean, {",\n,\na,b\n\n1.5,-2\n\n3,4000\n,\n,\n", "Title,\n,\n1.5,-2\n3,4000\n"});
}

TEST_CASE("CSV: missing values between single spaces, as pandas writes them") {
  for (const auto& [file, part] : Cases{
           {"a b c\n1.5 2 3\n  \n7 8 9\n", "line 3: every cell is empty"},
           {"a b c\r\n\r\n  \r\n7 8 9\r\n", "line 3: every cell is empty"},
           {"1.5 2\n\n \n7 8\n", "line 3: every cell is empty"},
           {"a b c\n1.5  3\n4  6\n", "line 2: with one space between cells"},
           {"a b c\n 2 3\n 5 6\n", "under 'a' is empty"},
           {"a b c\n1.5 2 \n4 5 \n", "under 'c' is empty"},
           {"a b c\n1.5  3\n4 5 \n", "under 'b' is empty"},
           {"a b\n1.5 \n4 \n", "under 'b' is empty"},
           {"a \"b c\" d\n1.5  3\n", "under '\"b c\"' is empty"},
           {" a b c\np 1.5  3\nq 4  6\n", "under 'b' is empty"},
           {" a b\np  \nq 4 6\n", "under 'a' is empty"},
           {" 0 1 2\n0 1.5  3\n1 4  6\n", "under '1' is empty"},
       }) {
    CAPTURE(file);
    check_says(outcome(file, Format::text), part);
    check_says(outcome(file, Format::csv), part);
  }
  check_reads(clean,
              {"1.5  -2\n3  4000\n", "a b\n1.5  -2\n3  4000\n", " a b\n 1.5 -2\n 3 4000\n",
               "a b \n1.5 -2 \n3 4000 \n", "a  b\n1.5  -2\n 3 4000\n", "1.5 -2\n    \n3 4000\n \n",
               "# a b c\n1.5  -2\n3  4000\n"},
              Format::text);
}

TEST_CASE("CSV: in .txt and .dat, only the content tells the separator") {
  check_reads("1.5 2 3|4 5 6", {"1.5 2 3\n4 5 6\n", "1.5,2,3\n4,5,6\n", "1,5\t2\t3\n4\t5\t6\n"},
              Format::text);
  check_reads("1 5|2 25", {"a,b\n1,5\n2,25\n", "sep=,\n1,5\n2,25\n", "1, 5\n2, 25\n"},
              Format::text);
  check_says(outcome("1,5\n2,25\n", Format::text), "two numbers or one with a decimal comma");
}

TEST_CASE("CSV: UTF-16 in either byte order") {
  using namespace std::string_literals;
  check_reads("1 -2", {"\xff\xfe\x31\0,\0\x12\x22\x32\0"s, "\xfe\xff\0\x31\0,\x22\x12\0\x32"s});
  check_refuses({
      {"\xff\xfe\x31\0\n\0\x3d\xd8\0\xde"s, "'\U0001f600' is not a number"},
      {"\xff\xfe\x31\0\x3d\xd8\x31\0"s, "damaged or cut short after 4 bytes"},
  });
}

TEST_CASE("CSV: a fault names its line, its column and its value") {
  check_refuses({
      {"1,2\n3,x\n", "m: line 2: column 2: 'x' is not a number"},
      {"1,x\n3,4\n", "line 1: column 2: 'x'"},
      {"x,2\n3,4\n", "line 1: column 1: 'x'"},
      {"x,2,3\n4,5,6\n", "line 1: column 1: 'x'"},
      {"p,x,y,3\nq,4,5,6\n", "line 1: column 2: 'x'"},
      {"1,2\nTotal,2\n", "line 2: column 1: 'Total'"},
      {"\"a\r\nb\",c\r\n\r\n1,2\r\n3,4x\r\n", "line 5: column 2: '4x'"},
      {"1,2,3\n4,,6\n", "line 2: column 2: the cell is empty"},
      {"1,2,\n4,5,6\n", "line 1: column 3: the cell is empty"},
      {"a,b,c\n1,2,\n4,5,\n", "line 2: column 3: the cell is empty"},
      {"a,b,c\n,1,2\n,4,5\n", "line 2: "},
      {",a,b\np,,\nq,1,2\n", "line 2: column 2: the cell is empty"},
      {"x\n1\n\"\"\n", "line 3: column 1: the cell is empty"},
      {"NA,NA\n1,2\n", "line 1: column 1: 'NA' marks a missing value"},
      {"p,NA,NA\nq,1,2\n", "line 1: column 2: 'NA'"},
      {"#N/A,2\n3,4\n", "line 1: column 1: '#N/A'"},
      {"5%,6%\n1,2\n", "line 1: column 1: '5%'"},
      {"1,2\n3,1e999\n", "'1e999' is too large for f64"},
      {"1,2\n3,1.0-2\n", "'1.0-2' is not a number"},
      {"1,2\n3,--4\n", "'--4' is not a number"},
      {"1,2\n3,\"4\n", "line 2: column 2: '\"4'"},
      {"1,2\n3,1+2+3j\n", "'1+2+3j' is not a number; write a complex one"},
      {"1+2j,2\n3,x\n", "line 2: column 2: 'x'"},
      {"1,5+2.5i;3\n4;5\n", "does not go with"},
      {"1,2\n3,\x1b[2J\xff\n", R"('\x1b[2J\xff')"},
      {"1,2,3\n4,5\n", "line 2: this row has 2 values, but line 1 has 3"},
      {"1,2\n3,4,5\n", "line 2: this row has 3 values"},
      {"1,2\n3\n", "line 2: this row has 1 value,"},
      {"p,1\nq,2,3\nr,4,5\n", "line 2: this row has 2 values"},
      {"1;2;3\n4,5,6\n7,8,9\n", "line 1: "},
      {"a,b\n", "no row of numbers"},
      {"\n# only this\n", "holds no numbers"},
      {std::string("1\n2\0", 4), "line 2: a zero byte"},
      {"\xff\xfe-", "cut short"},
  });
}

TEST_CASE("CSV: what can be read in two ways is refused") {
  check_refuses({
      {"\"1,234\",5\n6,7\n",
       "line 1: column 1: '1,234' may have decimals or a thousands separator"},
      {"5;1.234\n6;7\n", "line 1: column 2: '1.234' may have decimals"},
      {"1,5;2\n1.234;7\n", "line 2: column 1: '1.234' does not go with '1,5' on line 1"},
      {"1.5,2\n\"1,234\",7\n", "line 2: column 1: '1,234' does not go with '1.5'"},
      {"1.234,5;2.5\n", "does not go with"},
      {"1,234,567;2,5\n", "does not go with"},
      {"1.234,5;1,234.5\n", "'1,234.5' has thousands separators"},
      {"1 234;2\n", "'1 234' has thousands separators"},
      {"1,000,2,500\n", "'1,000' looks like one number"},
      {"x\n1,5\n2,25\n", "two numbers or one with a decimal comma"},
      {"\"V1\"\n1,5\n4\n-7,5\n", "two numbers or one with a decimal comma"},
      {"0\n1,5\n4,0\n", "two numbers or one with a decimal comma"},
      {"0,1,2\n0.5,1.5,2.0\n", "line 1: '0,1,2' may be a header"},
      {"2020,2021\n5,6\n", "may be a header"},
      {"gene,0,1\np,5,6\n", "may be a header"},
      {"\"10\",\"20\"\n5,6\n", "may be a header"},
      {",2,3\n4,5,6\n", "starts at an empty cell"},
      {",,1,2\n0,1.5,2,3\n1,4,5,6\n", "starts at an empty cell"},
      {"p,1,2\nq,3,4\nTotal,4,6\n", "line 3: column 1: the last row, 'Total', may be a summary"},
      {"id,a\n17,1\n5,2\n", "may hold row names or values"},
      {"a,b\n17,1,2\n5,3,4\n", "may hold row names or values"},
  });
}

// Each of these would take hours if the time were quadratic.
TEST_CASE("CSV: long lines, cells and headings") {
  constexpr std::size_t count = 200'000;
  CHECK(parse(repeated("1,", count), Format::csv).shape == Shape{1, count});
  CHECK(parse(repeated("1\r", count), Format::csv).shape == Shape{count, 1});
  CHECK(outcome(repeated("# c\n,,\n", count / 4) + "7", Format::csv) == "7");
  CHECK(outcome("0." + repeated("3", 10 * count), Format::csv) == "0.3333333333333333");
  CHECK(outcome(repeated("\"a,", count) + "\n7", Format::csv) == "7");
  const std::string message = outcome("1\n" + repeated("x", 10 * count), Format::csv);
  check_says(message, "xxx...' is not a number");
  CHECK(message.size() < 200);
  // Nor may the memory be the first row's length times the number of lines.
  check_says(outcome(repeated("1,", count) + repeated("\n1", count), Format::csv), "line 2");
}

}  // namespace
}  // namespace tessera::cli::formats
