#include "cluster/share.hpp"

#include <fmt/core.h>

#include <climits>

#include "errors.hpp"
#include "formats/number.hpp"
#include "terminal/text.hpp"

namespace tessera::cli::cluster {
namespace {

// A rank receives k (m / rows + n / columns) elements, so this is the grid of the least traffic.
int best_grid_rows(int ranks, double m, double n) {
  const auto traffic = [&](int rows) { return m / rows + n * rows / ranks; };
  int best = 1;
  for (int rows = 2; rows <= ranks; ++rows) {
    if (ranks % rows == 0 && traffic(rows) < traffic(best)) best = rows;
  }
  return best;
}

// Large enough for a device's kernels, but small enough that the ranks get nearly equal shares.
std::int64_t best_block(std::int64_t m, std::int64_t n, int rows, int columns) {
  constexpr std::int64_t blocks_each = 4;
  const auto too_coarse = [](std::int64_t block, std::int64_t size, int owners) {
    return owners > 1 && block * owners * blocks_each > size;
  };
  std::int64_t block = 512;
  while (block > 32 && (too_coarse(block, m, rows) || too_coarse(block, n, columns))) block /= 2;
  return block;
}

}  // namespace

void parse_grid(const std::string& text, LayoutOptions& options) {
  std::vector<std::int64_t> edges;
  for (const std::string& part : split(lowered(text), 'x')) {
    edges.push_back(formats::parse_count(part).value_or(0));
  }
  if (edges.size() != 2 || std::ranges::min(edges) < 1 || std::ranges::max(edges) > INT_MAX) {
    throw InputError(fmt::format("--grid is '{}', but must be ROWSxCOLUMNS, such as 2x4", text));
  }
  options.rows = static_cast<int>(edges[0]);
  options.columns = static_cast<int>(edges[1]);
}

std::string Distribution::grid_name() const {
  return fmt::format("{}x{}", rows.owners, columns.owners);
}

Distribution distribute(const MpiJob& job, const LayoutOptions& options, std::int64_t m,
                        std::int64_t n) {
  const int best = best_grid_rows(job.size(), static_cast<double>(m), static_cast<double>(n));
  job.together([&] {
    const std::int64_t places = std::int64_t{options.rows} * options.columns;
    if (places == 0 || places == job.size()) return;
    throw InputError(fmt::format("--grid {}x{} is for {} ranks, but the job has {}; try {}x{}",
                                 options.rows, options.columns, places, job.size(), best,
                                 job.size() / best));
  });
  const int rows = options.rows > 0 ? options.rows : best;
  const int columns = job.size() / rows;
  const std::int64_t block = options.block > 0 ? options.block : best_block(m, n, rows, columns);
  return {{block, rows, job.rank() / columns}, {block, columns, job.rank() % columns}};
}

std::vector<Share> allocate_shares(const MpiJob& job, const Distribution& distribution,
                                   const std::vector<formats::Shape>& shapes,
                                   formats::Element element, const formats::MemoryBudget& budget,
                                   const std::string& name) {
  double bytes = 0;
  for (const formats::Shape& shape : shapes) {
    bytes += Share::local_shape(distribution, shape.rows, shape.columns).bytes(element);
  }
  job.require_memory(bytes, name);
  std::vector<Share> shares;
  job.together([&] {
    for (const formats::Shape& shape : shapes) {
      shares.emplace_back(distribution, shape.rows, shape.columns, element, budget,
                          "a rank's share of " + name);
    }
  });
  return shares;
}

}  // namespace tessera::cli::cluster
