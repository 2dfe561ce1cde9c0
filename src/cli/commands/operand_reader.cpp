#include "commands/operand_reader.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "errors.hpp"
#include "formats/matrix_file.hpp"
#include "terminal/output.hpp"
#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

// Such as "lines 1, 2".
std::string places(const char* noun, const std::vector<std::int64_t>& numbers) {
  if (numbers.empty()) return "none";
  return fmt::format("{}{} {}", noun, numbers.size() > 1 ? "s" : "", listed(numbers));
}

}  // namespace

std::optional<bool> LabelFlag::of(const std::string& operand) const {
  for (const std::string& key : {operand, std::string()}) {
    if (const auto found = values_.find(key); found != values_.end()) return found->second;
  }
  return std::nullopt;
}

// A pipe cannot be read twice, and a file need not be.
formats::Reading OperandReader::read_once(const std::string& name,
                                          const formats::LabelOptions& options) const {
  for (const Entry& entry : entries_) {
    if (entry.name != name) continue;
    if (!entry.reading.labels ||
        (entry.options.header == options.header && entry.options.row_names == options.row_names)) {
      return entry.reading;
    }
    if (name == "-" || formats::names_stream(name)) {
      throw InputError(fmt::format(
          "'{}' can be read only once, but {} and {} have different flags; save it to a file", name,
          entry.options.operand, options.operand));
    }
  }
  if (progress_ != nullptr) progress_->show("reading " + name);
  return formats::read_matrix(name, options, budget_);
}

formats::Dense OperandReader::read(const std::string& operand, const std::string& name) {
  const formats::LabelOptions options{flags_.header.of(operand), flags_.row_names.of(operand),
                                      operand};
  const formats::Reading reading = read_once(name, options);
  entries_.push_back({name, options, reading});
  if (flags_.log && reading.labels) {
    const std::string line =
        fmt::format("{}, {}, is {}; titles: {}; header: {}; row names: {}", operand, name,
                    reading.matrix.shape.in_words(), places("line", reading.labels->title_lines),
                    places("line", reading.labels->header_lines),
                    places("column", reading.labels->row_name_columns));
    if (progress_ != nullptr) progress_->clear();
    tell(line);
  }
  return reading.matrix;
}

void OperandReader::release() {
  for (Entry& entry : entries_) entry.reading.matrix = {};
}

nlohmann::ordered_json OperandReader::labels() const {
  auto all = nlohmann::ordered_json::object();
  for (const auto& [name, options, reading] : entries_) {
    if (!reading.labels) continue;
    all[options.operand] = {{"file", name},
                            {"title_lines", reading.labels->title_lines},
                            {"header_lines", reading.labels->header_lines},
                            {"row_name_columns", reading.labels->row_name_columns}};
  }
  return all;
}

}  // namespace tessera::cli
