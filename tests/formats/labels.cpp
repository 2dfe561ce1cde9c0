// The rule for text tables: one sensible reading is read, and two are refused unless a flag
// decides.
#include "checks.hpp"

namespace tessera::cli::formats {
namespace {

std::string with_flags(const std::string& file, std::optional<bool> header,
                       std::optional<bool> row_names = {}) {
  return outcome(file, Format::csv, "", {header, row_names, "B"});
}

struct TwoReadings {
  std::string file;
  std::string with;
  std::string without;
};

TEST_CASE("a header that NumPy has written as a comment is the one that the flag means") {
  CHECK(with_flags("# x y z\n0.5 1.5 2.5\n3.5 4.5 5.5\n", true) == "0.5 1.5 2.5|3.5 4.5 5.5");
  CHECK(with_flags("# made today\r\n# x,y\r\n0.5,1.5\r\n3.5,4.5\r\n", true) == "0.5 1.5|3.5 4.5");
  CHECK(with_flags("# x\n0.5\n3.5\n", true) == "0.5|3.5");
  CHECK(with_flags("# made today\n0.5,1.5\n3.5,4.5\n", true) == "3.5 4.5");
  CHECK(with_flags("# made today\n0.5\n3.5\n", true) == "3.5");
  CHECK(with_flags("# x y\na b\n3.5 4.5\n", true) == "3.5 4.5");
}

TEST_CASE("a first row that may be a header is refused, and read either way by a flag") {
  for (const TwoReadings& table : std::initializer_list<TwoReadings>{
           {"0,1,2\n1,2.5,3.5\n1,5.5,6.5\n", "1 2.5 3.5|1 5.5 6.5", "0 1 2|1 2.5 3.5|1 5.5 6.5"},
           {"0,1,2\n3,4,5\n", "3 4 5", "0 1 2|3 4 5"},
           {"0,1,2\n1,4,5\n", "1 4 5", "0 1 2|1 4 5"},
           {"0 1\n3 4\n", "3 4", "0 1|3 4"},
           {"0\n1.5\n3\n", "1.5|3", "0|1.5|3"},
           {"My title\n0 1 2\n3 4 5\n", "3 4 5", "0 1 2|3 4 5"},
           {"A title\n\n0,1\n3,4\n", "3 4", "0 1|3 4"},
           {"2010,2015,2020\n3,4,5\n", "3 4 5", "2010 2015 2020|3 4 5"},
           {"30,10,20\n1.5,2.0,3.5\n", "1.5 2 3.5", "30 10 20|1.5 2 3.5"},
           {"\"10\",\"20\"\n5,6\n", "5 6", "10 20|5 6"},
           {"gene,5,10,20\nw,1.5,-2.25,3\nx,4,5.125,0.5\n", "1.5 -2.25 3|4 5.125 0.5",
            "5 10 20|1.5 -2.25 3|4 5.125 0.5"},
           {"dose,1,0.5,0.1\nw,1,2,3\n", "1 2 3", "1 0.5 0.1|1 2 3"},
       }) {
    CAPTURE(table.file);
    const std::string message = with_flags(table.file, {});
    check_says(message, "with --header the matrix has");
    check_says(message, "--no-header=B");
    CHECK(with_flags(table.file, true) == table.with);
    CHECK(with_flags(table.file, false) == table.without);
  }
}

TEST_CASE("a first column that may hold names is refused, and read either way by a flag") {
  for (const TwoReadings& table : std::initializer_list<TwoReadings>{
           {"0,1.5,2\n1,3,4\n", "1.5 2|3 4", "0 1.5 2|1 3 4"},
           {"0,7\n", "7", "0 7"},
           {"sample,a\n0,1.5\n1,3\n", "1.5|3", "0 1.5|1 3"},
           {"year,a\n2010,1\n2020,3\n", "1|3", "2010 1|2020 3"},
           {"sample,a\n1,1.5\n2,3.0\n3,0.5\n", "1.5|3|0.5", "1 1.5|2 3|3 0.5"},
           {"row,col,value\n0,0,1.5\n1,1,4\n", "0 1.5|1 4", "0 0 1.5|1 1 4"},
           {"Row,col,value\n1,1,1.5\n2,2,4\n", "1 1.5|2 4", "1 1 1.5|2 2 4"},
           {"index,value\n0,1.5\n1,4\n", "1.5|4", "0 1.5|1 4"},
           {"id,a\n17,1\n5,2\n", "1|2", "17 1|5 2"},
           {"a,b\n17,1,2\n5,3,4\n", "1 2|3 4", "17 1 2|5 3 4"},
           {"\"Matrix\"\n1,1.5\n2,3\n", "1.5|3", "1 1.5|2 3"},
           {"a b\n1 1.5 2\n2 3 4\n", "1.5 2|3 4", "1 1.5 2|2 3 4"},
           {"\"7\" 1.5\n\"3\" 2\n", "1.5|2", "7 1.5|3 2"},
       }) {
    CAPTURE(table.file);
    const std::string message = with_flags(table.file, {});
    check_says(message, "with --row-names the matrix has");
    check_says(message, "--no-row-names=B");
    CHECK(with_flags(table.file, {}, true) == table.with);
    CHECK(with_flags(table.file, {}, false) == table.without);
  }
}

TEST_CASE("the refusal shows both readings") {
  CHECK(with_flags("0,1,2\n1,2.5,3.5\n1,5.5,6.5\n", {}) ==
        "m: line 1: '0,1,2' may be a header or a row of values: with --header the matrix has 2 "
        "rows and starts at '1,2.5,3.5', and with --no-header it has 3 rows and starts at '0,1,2'. "
        "Give one of the two; --header=B or --no-header=B is for this operand alone");
}

TEST_CASE("a flag beats what the file suggests, and drops no more than it says") {
  CHECK(with_flags("1.5,2\n3,4\n5,6\n", true) == "3 4|5 6");
  CHECK(with_flags("1.5,2\n3,4\n5,6\n", true, true) == "4|6");
  CHECK(with_flags("a,b\n1,2\n3,4\n", true) == "1 2|3 4");
  CHECK(with_flags("Title\n\na,b\n0,1\n3,4\n", true) == "0 1|3 4");
  CHECK(with_flags("a,b\n1,2,3,4\n5,6,7,8\n", true) == "1 2 3 4|5 6 7 8");
  CHECK(with_flags("2 3\n1 2 3\n4 5 6\n", true, false) == "1 2 3|4 5 6");
  CHECK(with_flags("Title\n\n5,7\n1,2\n", true) == "1 2");
  CHECK(with_flags("Title\n5,7,9\n1,2,3\n", true) == "1 2 3");
  CHECK(with_flags("My matrix\n1 2 3\n4 5 6\n", false) == "1 2 3|4 5 6");
  CHECK(with_flags(",g,g\n,1,2\nkey,,\n0,3,4\n1,5,6\n", true) == "3 4|5 6");
  CHECK(with_flags(",a\n0,1.5\n1,3\n", {}, false) == "0 1.5|1 3");
  CHECK(with_flags("id,a\n1,1.5\n2,3\n", {}, false) == "1 1.5|2 3");
  CHECK(with_flags(",2,3\n7,5,6\n", true) == "5 6");
  CHECK(with_flags(",2,3\n7,5,6\n", false, true) == "2 3|5 6");
  CHECK(with_flags("p,1.5\n7,3\n", false, true) == "1.5|3");
  CHECK(with_flags("a,5\n1,2\n", true) == "1 2");
  check_says(with_flags("a,b\n1,2\n", false), "If this row is a header, give --header=B");
  check_says(with_flags("p,1.5\nq,2\n", {}, false), "give --row-names=B");
  check_says(with_flags("1\n2\n", {}, true), "give --no-row-names=B");
  check_says(with_flags("1,2\n", true), "no row of numbers");
}

TEST_CASE("labels that show as a fault name their flag") {
  check_says(with_flags("a,5\n1,2\n", {}), "If this row is a header, give --header");
  check_says(with_flags("2024-01,2024-02\n1,2\n", {}), "give --header");
  check_says(with_flags("2 3\n1 2 3\n4 5 6\n", {}), "If line 1 is a header, give --header");
  check_says(with_flags("7,1.5\np,2\n", {}), "If this column holds row names, give --row-names");
  check_says(with_flags(",g,g\n,1,2\np,3,4\n", {}), "second row of the header");
}

TEST_CASE("nothing that could be data is dropped on a guess") {
  CHECK(with_flags("a,b,c\n,mg,mg\n1,2,3\n", {}) == "1 2 3");
  CHECK(with_flags("n,a\n1,1.5\n4,2.5\n9,3.5\n", {}) == "1 1.5|4 2.5|9 3.5");
  CHECK(with_flags("1,1,1\n1.5,2.5,3.5\n", {}) == "1 1 1|1.5 2.5 3.5");
  CHECK(with_flags("r1,1,2,3\nr2,4,5,6\n", {}) == "1 2 3|4 5 6");
  check_says(with_flags(",2,3\n1,5,6\n2,7,8\n", {}), "may be a header");
  check_says(with_flags("2 3\n1 5 6\n2 7 8\n", {}), "line 2: this row has 3 values");
  check_says(with_flags("2 3\n1 5 6\n2 7 8\n", true), "may hold row names or values");
  check_says(with_flags("a,b,c\n,1,2\n4,5,6\n", true), "line 2: column 1: the cell is empty");
  check_says(with_flags("a,b,c\n,0,1\n4,5,6\n", {}), "line 2: column 1: the cell is empty");
}

TEST_CASE("a table tells which lines and columns were labels") {
  using Places = std::vector<std::int64_t>;
  const Source source = source_of("Title\n\n,,,g,g\n,,,a,b\n,u,1,1.5,2\n,u,2,3,4\n");
  const Reading reading = parse_matrix(source, Format::csv, "", {}, small_budget());
  CHECK(shown(reading.matrix) == "1.5 2|3 4");
  const Labels labels = reading.labels.value_or(Labels{});
  CHECK(labels.title_lines == Places{1});
  CHECK(labels.header_lines == Places{3, 4});
  CHECK(labels.row_name_columns == Places{2, 3});
}

}  // namespace
}  // namespace tessera::cli::formats
