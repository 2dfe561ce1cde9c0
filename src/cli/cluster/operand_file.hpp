// An operand's file, from which the ranks take parts in the type of the product. They read a plain
// .npy file together; any other, each has opened for itself.
#pragma once

#include <string>

#include "cluster/transfer.hpp"
#include "commands/gemm_product.hpp"

namespace tessera::cli::cluster {

// Rounds to `type`, and hands over in `holder`, which is that type or a wider one.
Conversion rounding_to(formats::Element type, formats::Element holder,
                       const formats::MemoryBudget& budget, const std::string& name);

// Its members are collective.
class OperandFile {
 public:
  OperandFile(const MpiJob& job, const Operand& operand, formats::Element type,
              const formats::MemoryBudget& budget);

  // Fills `share` from the part of op(X) that starts at this row and column.
  void read(std::int64_t row, std::int64_t column, Share& share) const;

 private:
  void copy_blocks(std::int64_t row, std::int64_t column, Share& share) const;

  const MpiJob& job_;
  const Operand& operand_;
  formats::Element type_;
  const formats::MemoryBudget& budget_;
  std::unique_ptr<SharedFile> file_;  // only for a plain .npy file
  Storage storage_;
  Conversion conversion_;
};

}  // namespace tessera::cli::cluster
