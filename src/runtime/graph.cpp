#include "runtime/graph.hpp"

namespace tessera {

bool Graph::add(Node node, std::span<const Touch> touches) {
  Links& links = nodes_[node];
  for (const Touch& touch : touches) {
    Uses& uses = matrices_[touch.region.matrix];
    follow(node, touch, uses.writes);
    if (touch.writes) follow(node, touch, uses.reads);
    (touch.writes ? uses.writes : uses.reads).push_back({node, touch.region});
    links.matrices.push_back(touch.region.matrix);
  }
  return links.waiting_for == 0;
}

void Graph::follow(Node node, const Touch& touch, std::vector<Use>& earlier) {
  const Region& region = touch.region;
  for (const Use& use : earlier) {
    if (use.node != node && region.rows.overlaps(use.region.rows) &&
        region.columns.overlaps(use.region.columns)) {
      nodes_.at(use.node).followers.push_back(node);
      ++nodes_.at(node).waiting_for;
    }
  }
  // Whatever would follow a use that this write covers follows this write anyway.
  if (touch.writes) {
    std::erase_if(earlier, [&](const Use& use) {
      return region.rows.covers(use.region.rows) && region.columns.covers(use.region.columns);
    });
  }
}

std::vector<Graph::Node> Graph::finish(Node node) {
  const auto removed = nodes_.extract(node);
  for (const std::uint64_t matrix : removed.mapped().matrices) {
    const auto found = matrices_.find(matrix);
    if (found == matrices_.end()) continue;
    Uses& uses = found->second;
    const auto own = [&](const Use& use) { return use.node == node; };
    std::erase_if(uses.reads, own);
    std::erase_if(uses.writes, own);
    if (uses.reads.empty() && uses.writes.empty()) matrices_.erase(found);
  }
  std::vector<Node> ready;
  for (const Node follower : removed.mapped().followers) {
    if (--nodes_.at(follower).waiting_for == 0) ready.push_back(follower);
  }
  return ready;
}

}  // namespace tessera
