// Reads a command's matrix files as its flags say, and reports what it has taken as labels.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "formats/labels.hpp"
#include "terminal/progress.hpp"

namespace tessera::cli {

// --header and --no-header, or the two flags for row names.
class LabelFlag {
 public:
  // An empty operand stands for all. Returns false if the opposite has been said of it.
  [[nodiscard]] bool set(const std::string& operand, bool value) {
    return values_.emplace(operand, value).first->second == value;
  }
  // What is said of one operand beats what is said of all.
  [[nodiscard]] std::optional<bool> of(const std::string& operand) const;

 private:
  std::map<std::string, bool> values_;
};

struct TableFlags {
  LabelFlag header;
  LabelFlag row_names;
  bool log = false;  // the `log` setting asks for information
};

class OperandReader {
 public:
  // `progress` may be null.
  OperandReader(const TableFlags& flags, formats::MemoryBudget budget, ProgressLine* progress)
      : flags_(flags), budget_(std::move(budget)), progress_(progress) {}

  // `operand` is "A", "B" or "C0". Throws InputError.
  formats::Dense read(const std::string& operand, const std::string& name);

  // Lets go of the matrices, which are kept since two operands may name one file.
  void release();

  // The `labels` of --json.
  [[nodiscard]] nlohmann::ordered_json labels() const;

 private:
  struct Entry {
    std::string name;
    formats::LabelOptions options;
    formats::Reading reading;
  };

  [[nodiscard]] formats::Reading read_once(const std::string& name,
                                           const formats::LabelOptions& options) const;

  const TableFlags& flags_;
  formats::MemoryBudget budget_;
  ProgressLine* progress_;
  std::vector<Entry> entries_;
};

}  // namespace tessera::cli
