#include "cluster/operand_file.hpp"

#include <cstring>

#include "commands/matrix_command.hpp"
#include "formats/mapped_file.hpp"
#include "formats/matrix_file.hpp"

namespace tessera::cli::cluster {

Conversion rounding_to(formats::Element type, formats::Element holder,
                       const formats::MemoryBudget& budget, const std::string& name) {
  return [=](formats::Dense piece, const formats::Block& place) {
    for (const formats::Element next : {type, holder}) {
      if (!piece.is_array_of(next)) piece = convert_part(piece, place, next, budget, name).matrix();
    }
    return piece;
  };
}

OperandFile::OperandFile(const MpiJob& job, const Operand& operand, formats::Element type,
                         const formats::MemoryBudget& budget)
    : job_(job),
      operand_(operand),
      type_(type),
      budget_(budget),
      storage_{operand.matrix, 0, operand.transposed},
      conversion_(rounding_to(type, arithmetic_type(type), budget, operand.name)) {
  const bool plain = formats::parse_file_name(operand.name).format == formats::Format::npy &&
                     operand.matrix.file != nullptr;
  if (job.maximum(plain ? 0 : 1) > 0) return;
  job.together([&] {
    file_ = std::make_unique<SharedFile>(operand.name, SharedFile::Mode::read, operand.name);
    operand.matrix.file->require_at(operand.name);
    // The header's check has shown that the elements end with the file.
    storage_.offset = file_->size() - std::ssize(operand.matrix.bytes());
  });
}

void OperandFile::copy_blocks(std::int64_t row, std::int64_t column, Share& share) const {
  const Distribution& dealt = share.distribution();
  const std::int64_t height = share.local_rows();
  const auto size = static_cast<std::int64_t>(info(share.element()).size);
  // Either way, the share's columns are the lines of the copy.
  const auto order = operand_.transposed ? formats::Order::row_major : formats::Order::column_major;
  for (std::int64_t left = 0; left < share.local_columns(); left += dealt.block()) {
    for (std::int64_t top = 0; top < height; top += dealt.block()) {
      const formats::Block block{row + dealt.rows.global(top), column + dealt.columns.global(left),
                                 std::min(dealt.block(), height - top),
                                 std::min(dealt.block(), share.local_columns() - left)};
      const formats::Block place = operand_.transposed ? block.transposed() : block;
      const formats::Dense piece = conversion_(
          convert(operand_.matrix, place, type_, order, budget_, operand_.name).matrix(), place);
      for (std::int64_t j = 0; j < block.columns; ++j) {
        std::memcpy(share.data() + (top + (left + j) * height) * size,
                    piece.data.get() + j * block.rows * size, block.rows * size);
      }
    }
  }
}

void OperandFile::read(std::int64_t row, std::int64_t column, Share& share) const {
  if (!file_) return job_.together([&] { copy_blocks(row, column, share); });
  read_share(job_, *file_, storage_, row, column, conversion_, share);
  job_.together([&] { storage_.matrix.file->require_unchanged(); });
}

}  // namespace tessera::cli::cluster
