// Moves a matrix between a shared file and the ranks' shares. Each rank reads or writes long runs
// of the file, a few megabytes at a time, and trades them with the ranks that own their elements.
#pragma once

#include <cstdint>
#include <functional>

#include "cluster/share.hpp"
#include "cluster/shared_file.hpp"

namespace tessera::cli::cluster {

// How a matrix lies in a file.
struct Storage {
  formats::Dense matrix;  // whose data is not used
  std::int64_t offset = 0;
  bool transposed = false;  // the shares hold the transpose of `matrix`
};

// Brings a piece, which stands at `place` in the stored matrix, to the type of where it is going.
using Conversion =
    std::function<formats::Dense(const formats::Dense& piece, const formats::Block& place)>;

// Both are collective. An empty conversion leaves the elements as they are.

// Fills `share` from the part of the matrix that starts at this row and column.
void read_share(const MpiJob& job, const SharedFile& file, const Storage& storage, std::int64_t row,
                std::int64_t column, const Conversion& conversion, Share& share);

void write_share(const MpiJob& job, const SharedFile& file, const Storage& storage,
                 const Conversion& conversion, const Share& share);

}  // namespace tessera::cli::cluster
