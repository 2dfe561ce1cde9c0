// The forms that a tile takes in a device's memory, and the host's copies into and out of them.
#pragma once

#include <cstddef>

#include "core/crew.hpp"
#include "core/matrix.hpp"

namespace tessera {

// Plain form (width 0) is the tile as it is stored, without the gaps between its columns.
//
// Panel form is what a register-tile kernel reads in one sweep. The columns of the source are cut
// into blocks of `depth`, and each block into panels of `width` rows, the last filled up with
// zeros. A panel is column-major. The copy to the device has to touch every element anyway, so
// packing costs nothing more when it is done on the way.
struct TileForm {
  Index width = 0;
  Index depth = 0;

  [[nodiscard]] bool plain() const { return width == 0; }
};

// The copy of a tile into a form, as a row of units (elements or panels) that can be cut anywhere.
class TileCopy {
 public:
  TileCopy(const Matrix& source, TileForm form);

  [[nodiscard]] Index units() const { return units_; }
  // Where a unit starts in the result. The offset of units() is the size of the whole.
  [[nodiscard]] Index byte_offset(Index unit) const;
  [[nodiscard]] Index bytes() const { return byte_offset(units_); }
  // How many units surely fit in `bytes`; at least one.
  [[nodiscard]] Index units_within(Index bytes) const;

  // Writes those units, the first of them at `out`.
  void gather(Range units, std::byte* out, Crew& crew) const;

 private:
  void gather_plain(Range units, std::byte* out) const;
  template <class T>
  void gather_panels(Range units, T* out) const;

  Matrix source_;
  TileForm form_;
  Index panels_per_block_ = 0;
  Index units_ = 0;
};

// C = sum + beta C, where `sum` is in plain form. With beta = 0, C is not read.
void commit(const std::byte* sum, double beta, const Matrix& c, Crew& crew);

// C = beta C. With beta = 0, C is not read.
void scale(double beta, const Matrix& c);

}  // namespace tessera
