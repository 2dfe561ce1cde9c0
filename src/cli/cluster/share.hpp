// The grid of ranks, and one rank's share of a matrix that is dealt over it in square blocks.
#pragma once

#include <tessera/tessera_mpi.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "cluster/job.hpp"
#include "formats/dense.hpp"

namespace tessera::cli::cluster {

// How the indices of one dimension are dealt: a block to each of `owners` in turn.
struct Axis {
  std::int64_t block = 1;
  int owners = 1;
  int mine = 0;

  [[nodiscard]] int owner_of(std::int64_t index) const {
    return tessera_mpi_owner(index, block, 0, owners);
  }
  // How many of the indices below `end` that owner has.
  [[nodiscard]] std::int64_t count(std::int64_t end, int owner) const {
    return tessera_mpi_local_count(end, block, 0, owners, owner);
  }
  [[nodiscard]] std::int64_t count(std::int64_t end) const { return count(end, mine); }
  [[nodiscard]] std::int64_t global(std::int64_t local) const {
    return tessera_mpi_global_index(local, block, 0, owners, mine);
  }
};

// --grid and --block. Zero leaves the choice to the command.
struct LayoutOptions {
  int rows = 0;
  int columns = 0;
  std::int64_t block = 0;
};

// Throws InputError unless the text is ROWSxCOLUMNS.
void parse_grid(const std::string& text, LayoutOptions& options);

// The ranks fill the grid row by row.
struct Distribution {
  Axis rows;
  Axis columns;

  [[nodiscard]] std::int64_t block() const { return rows.block; }
  [[nodiscard]] std::string grid_name() const;  // "2x3"
};

// For a result of m by n. Collective.
Distribution distribute(const MpiJob& job, const LayoutOptions& options, std::int64_t m,
                        std::int64_t n);

// What this rank holds of a matrix, column by column and without gaps. Copies share elements.
class Share {
 public:
  // All zeros. Throws InputError, blaming `name`, if there is no room.
  Share(const Distribution& distribution, std::int64_t rows, std::int64_t columns,
        formats::Element element, const formats::MemoryBudget& budget, std::string_view name)
      : distribution_(distribution),
        rows_(rows),
        columns_(columns),
        local_(element, local_shape(distribution, rows, columns), formats::Order::column_major,
               budget, name) {}

  static formats::Shape local_shape(const Distribution& distribution, std::int64_t rows,
                                    std::int64_t columns) {
    return {distribution.rows.count(rows), distribution.columns.count(columns)};
  }

  // Reuses the memory for a matrix that is no larger. The elements are then unspecified.
  void reshape(std::int64_t rows, std::int64_t columns) {
    rows_ = rows;
    columns_ = columns;
  }

  [[nodiscard]] const Distribution& distribution() const { return distribution_; }
  [[nodiscard]] formats::Element element() const { return local_.matrix().element; }
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t columns() const { return columns_; }
  [[nodiscard]] std::int64_t local_rows() const { return distribution_.rows.count(rows_); }
  [[nodiscard]] std::int64_t local_columns() const { return distribution_.columns.count(columns_); }
  [[nodiscard]] char* data() { return local_.values<char>(); }
  [[nodiscard]] const char* data() const { return local_.matrix().data.get(); }

  // Calls visit(row, column, place) for each local element, with its place in data() in elements.
  template <class Visit>
  void for_each(Visit visit) const {
    const std::int64_t height = local_rows();
    const std::int64_t block = distribution_.block();
    for (std::int64_t j = 0, width = height > 0 ? local_columns() : 0; j < width; ++j) {
      const std::int64_t column = distribution_.columns.global(j);
      for (std::int64_t top = 0; top < height; top += block) {
        const std::int64_t row = distribution_.rows.global(top);
        const std::int64_t count = std::min(block, height - top);
        for (std::int64_t i = 0; i < count; ++i) visit(row + i, column, top + i + j * height);
      }
    }
  }

 private:
  Distribution distribution_;
  std::int64_t rows_;
  std::int64_t columns_;
  formats::OwnedDense local_;
};

// A share of each shape, or on all ranks an error that blames `name`. Collective.
std::vector<Share> allocate_shares(const MpiJob& job, const Distribution& distribution,
                                   const std::vector<formats::Shape>& shapes,
                                   formats::Element element, const formats::MemoryBudget& budget,
                                   const std::string& name);

}  // namespace tessera::cli::cluster
