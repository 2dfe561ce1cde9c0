#include "ops/gemm.hpp"

#include <algorithm>

namespace tessera {
namespace {

// Piece `index` of a range that is cut every `step`.
Range piece(Range whole, Index step, Index index) {
  return {whole.first + index * step, std::min(step, whole.count - index * step)};
}

}  // namespace

bool Gemm::Block::leading() const { return lead_tasks_done < share.lead_tiles * share.lead_steps; }

Gemm::Chain& Gemm::Block::next_chain() {
  return chains[static_cast<std::size_t>(leading() ? lead_tasks_done % share.lead_tiles : 0)];
}

Box Gemm::Block::box_of(const Chain& chain) const {
  return {piece(share.box.rows, share.tile_rows, chain.row),
          piece(share.box.columns, share.tile_columns, chain.column), share.box.depth};
}

void Gemm::add(const Share& share) {
  Stream& stream = streams_[share.device];
  const Index all_rows = ceil_div(share.box.rows.count, share.tile_rows);
  const Index all_columns = ceil_div(share.box.columns.count, share.tile_columns);
  for (Index left = 0; left < all_columns; left += share.block_columns) {
    for (Index top = 0; top < all_rows; top += share.block_rows) {
      const Index height = std::min(share.block_rows, all_rows - top);
      const Index width = std::min(share.block_columns, all_columns - left);
      Block& block = stream.blocks.emplace_back(Block{share, {}});
      for (Index rows = 0, columns = 0; rows < height || columns < width;) {
        if (share.grows_by_row(rows, columns, height, width)) {
          for (Index j = 0; j < columns; ++j) block.chains.push_back({top + rows, left + j});
          ++rows;
        } else {
          for (Index i = 0; i < rows; ++i) block.chains.push_back({top + i, left + columns});
          ++columns;
        }
      }
      std::erase_if(block.chains, [&](const Chain& chain) {
        const Box box = block.box_of(chain);
        const bool outside = product_.c.structure != Structure::general &&
                             product_.c.block(box.rows, box.columns).stored_part() == Overlap::none;
        if (!outside) stream.flops_left += box.flops();
        return outside;
      });
      // No chain ends during the lead, so the leading chains stay at the front.
      block.share.lead_tiles = std::min<Index>(share.lead_tiles, std::ssize(block.chains));
      block.share.lead_steps = std::min(share.lead_steps, block.steps() - 1);
      if (block.chains.empty()) stream.blocks.pop_back();
    }
  }
}

const Task* Gemm::peek(std::size_t device) {
  Stream& stream = streams_[device];
  if (stream.next) return &*stream.next;
  if (stream.blocks.empty()) return nullptr;

  // Step p of tile (i, j): sum(i, j) += alpha A(i, p) B(p, j).
  Block& block = stream.blocks.front();
  Chain& chain = block.next_chain();
  if (chain.identity == 0) chain.identity = fresh_identity();
  const Box whole = block.box_of(chain);
  const Range depth = piece(whole.depth, block.share.tile_depth, chain.steps_done);
  return &stream.next.emplace(Task{.product = product_.part({whole.rows, whole.columns, depth}),
                                   .family = block.share.family,
                                   .opens = chain.steps_done == 0,
                                   .closes = chain.steps_done + 1 == block.steps(),
                                   .chain = chain.identity,
                                   .chain_box = whole});
}

void Gemm::pop(std::size_t device) {
  Stream& stream = streams_[device];
  stream.flops_left -= peek(device)->product.box().flops();
  stream.next.reset();
  Block& block = stream.blocks.front();
  const Index steps_done = ++block.next_chain().steps_done;
  if (block.leading()) ++block.lead_tasks_done;
  if (steps_done == block.steps()) block.chains.pop_front();
  if (block.chains.empty()) stream.blocks.pop_front();
}

double Gemm::flops_left(std::size_t device) const {
  return streams_[device].blocks.empty() ? 0 : streams_[device].flops_left;
}

const Share& Gemm::current_share(std::size_t device) const {
  return streams_[device].blocks.front().share;
}

std::optional<Share> Gemm::last_chain(std::size_t device) const {
  const std::deque<Block>& blocks = streams_[device].blocks;
  if (blocks.empty() || blocks.back().chains.back().steps_done > 0) return std::nullopt;
  Share share = blocks.back().share;
  share.box = blocks.back().box_of(blocks.back().chains.back());
  share.block_rows = share.block_columns = 1;
  share.lead_tiles = share.lead_steps = 0;
  return share;
}

void Gemm::drop_last_chain(std::size_t device) {
  Stream& stream = streams_[device];
  Block& block = stream.blocks.back();
  stream.flops_left -= block.box_of(block.chains.back()).flops();
  stream.next.reset();
  block.chains.pop_back();
  // A leading chain that has not started means that the lead is still in its first step, where the
  // count of its tasks is also the position among its chains.
  if (block.leading()) {
    block.share.lead_tiles = std::min<Index>(block.share.lead_tiles, std::ssize(block.chains));
  }
  if (block.chains.empty()) stream.blocks.pop_back();
}

std::vector<Box> Gemm::abandon(std::size_t device) {
  std::vector<Box> boxes;
  for (const Block& block : streams_[device].blocks) {
    for (const Chain& chain : block.chains) {
      if (chain.steps_done == 0) boxes.push_back(block.box_of(chain));
    }
  }
  streams_[device] = {};
  return boxes;
}

}  // namespace tessera
