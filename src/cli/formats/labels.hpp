// The rows and columns of a text table that hold no values: what the user says, and what was found.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dense.hpp"

namespace tessera::cli::formats {

// --header and --row-names for one operand. Null leaves the decision to the file.
struct LabelOptions {
  std::optional<bool> header;
  std::optional<bool> row_names;
  std::string operand = "A";  // for messages
};

// Lines and columns of the file, from 1.
struct Labels {
  std::vector<std::int64_t> title_lines;
  std::vector<std::int64_t> header_lines;
  std::vector<std::int64_t> row_name_columns;
};

struct Reading {
  Dense matrix;
  std::optional<Labels> labels{};  // only a text table has them
};

}  // namespace tessera::cli::formats
