// The task graph: dependences that follow from submission order and from what each node touches.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/matrix.hpp"

namespace tessera {

// A rectangle of a matrix, or of a device's buffer, that a node reads or writes.
struct Touch {
  Region region;
  bool writes = false;
};

// It holds only unfinished nodes, so its size is that of the scheduler's window.
class Graph {
 public:
  using Node = std::uint64_t;

  // The node follows every earlier one that writes what it touches or touches what it writes.
  // Returns whether it is ready at once.
  bool add(Node node, std::span<const Touch> touches);

  // Removes a ready node, and returns those that it was the last to hold up.
  std::vector<Node> finish(Node node);

  [[nodiscard]] bool empty() const { return nodes_.empty() && matrices_.empty(); }

 private:
  struct Use {
    Node node;
    Region region;
  };
  struct Uses {
    std::vector<Use> reads;
    std::vector<Use> writes;
  };
  struct Links {
    std::vector<std::uint64_t> matrices;
    std::vector<Node> followers;
    int waiting_for = 0;
  };

  void follow(Node node, const Touch& touch, std::vector<Use>& earlier);

  std::unordered_map<Node, Links> nodes_;
  std::unordered_map<std::uint64_t, Uses> matrices_;
};

}  // namespace tessera
