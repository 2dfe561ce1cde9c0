// Lowers C = alpha A B + beta C into chains of tile tasks, in the order that each share asks
// for. Tiles outside the stored triangle of C are left out, and a tile of a batch is some items.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "core/operation.hpp"

namespace tessera {

class Gemm final : public Operation {
 public:
  Gemm(const Product& product, std::size_t devices) : product_(product), streams_(devices) {}

  void add(const Share& share) override;
  const Task* peek(std::size_t device) override;
  void pop(std::size_t device) override;
  [[nodiscard]] double flops_left(std::size_t device) const override;
  [[nodiscard]] const Share& current_share(std::size_t device) const override;
  [[nodiscard]] std::optional<Share> last_chain(std::size_t device) const override;
  void drop_last_chain(std::size_t device) override;
  std::vector<Box> abandon(std::size_t device) override;

 private:
  struct Chain {
    Index row;  // in tiles
    Index column;
    Index steps_done = 0;
    std::uint64_t identity = 0;
  };

  // One block of a share. Its unfinished chains are kept in the order in which they are to end.
  struct Block {
    Share share;
    std::deque<Chain> chains;
    Index lead_tasks_done = 0;

    [[nodiscard]] Index steps() const { return ceil_div(share.box.depth.count, share.tile_depth); }
    [[nodiscard]] bool leading() const;
    [[nodiscard]] Chain& next_chain();
    [[nodiscard]] Box box_of(const Chain& chain) const;
  };

  struct Stream {
    std::deque<Block> blocks;  // none is empty
    std::optional<Task> next;
    double flops_left = 0;
  };

  Product product_;
  std::vector<Stream> streams_;
};

}  // namespace tessera
