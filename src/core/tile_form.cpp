#include "core/tile_form.hpp"

#include <algorithm>
#include <cstring>

namespace tessera {
namespace {

// Large enough to be worth waking a thread for.
constexpr Index grain_bytes = Index{256} << 10;

template <class T>
using Vector __attribute__((vector_size(16), aligned(alignof(T)), may_alias)) = T;

template <class T>
constexpr Index lanes = 16 / sizeof(T);

// out(i, p) = in(p, i) for a square of one 16-byte vector a side.
void transpose_square(const float* in, Index in_stride, float* out, Index out_stride) {
  const auto row = [&](Index i) {
    return *reinterpret_cast<const Vector<float>*>(in + i * in_stride);
  };
  const auto column = [&](Index p) {
    return reinterpret_cast<Vector<float>*>(out + p * out_stride);
  };
  const auto low01 = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
  const auto low23 = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
  const auto high01 = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
  const auto high23 = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
  *column(0) = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
  *column(1) = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
  *column(2) = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
  *column(3) = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
}

void transpose_square(const double* in, Index in_stride, double* out, Index out_stride) {
  const Vector<double> row0 = *reinterpret_cast<const Vector<double>*>(in);
  const Vector<double> row1 = *reinterpret_cast<const Vector<double>*>(in + in_stride);
  *reinterpret_cast<Vector<double>*>(out) = __builtin_shufflevector(row0, row1, 0, 2);
  *reinterpret_cast<Vector<double>*>(out + out_stride) = __builtin_shufflevector(row0, row1, 1, 3);
}

// One panel from a source whose rows are contiguous, four rows at a time.
template <class T>
void pack_from_rows(const T* in, Index stride, Index rows, Index depth, Index width, T* out) {
  const Index whole_rows = rows / 4 * 4;
  const Index whole_depth = depth / lanes<T> * lanes<T>;
  for (Index i0 = 0; i0 < whole_rows; i0 += 4) {
    for (Index p = 0; p < whole_depth; p += lanes<T>) {
      for (Index i = i0; i < i0 + 4; i += lanes<T>) {
        transpose_square(in + i * stride + p, stride, out + p * width + i, width);
      }
    }
  }
  for (Index p = whole_rows == width ? whole_depth : 0; p < depth; ++p) {
    for (Index i = p < whole_depth ? whole_rows : 0; i < width; ++i) {
      out[p * width + i] = i < rows ? in[i * stride + p] : T{0};
    }
  }
}

// Adjacent panels from a source whose columns are contiguous. A few columns at a time, across all
// the panels, keeps the reads in long runs and the writes in whole cache lines.
template <class T>
void pack_from_columns(const T* in, Index stride, Index rows, Index depth, Index width, T* out) {
  constexpr Index run = 8;
  for (Index p0 = 0; p0 < depth; p0 += run) {
    for (Index i0 = 0; i0 < rows; i0 += width) {
      const Index present = std::min(width, rows - i0);
      for (Index p = p0; p < std::min(p0 + run, depth); ++p) {
        const T* from = in + i0 + p * stride;
        T* to = out + i0 * depth + p * width;
        Index i = 0;
        for (; i + lanes<T> <= present; i += lanes<T>) {
          *reinterpret_cast<Vector<T>*>(to + i) = *reinterpret_cast<const Vector<T>*>(from + i);
        }
        for (; i < width; ++i) to[i] = i < present ? from[i] : T{0};
      }
    }
  }
}

}  // namespace

TileCopy::TileCopy(const Matrix& source, TileForm form) : source_(source), form_(form) {
  if (form.plain()) {
    units_ = source.rows() * source.columns();
  } else {
    panels_per_block_ = ceil_div(source.rows(), form.width);
    units_ = panels_per_block_ * ceil_div(source.columns(), form.depth);
  }
}

Index TileCopy::byte_offset(Index unit) const {
  if (form_.plain()) return unit * size_of(source_.type);
  const Index first_column = std::min(unit / panels_per_block_ * form_.depth, source_.columns());
  const Index depth = std::min(form_.depth, source_.columns() - first_column);
  return (first_column * panels_per_block_ + unit % panels_per_block_ * depth) * form_.width *
         size_of(source_.type);
}

Index TileCopy::units_within(Index bytes) const {
  return std::max<Index>(1, bytes / byte_offset(1));
}

void TileCopy::gather(Range units, std::byte* out, Crew& crew) const {
  const Index origin = byte_offset(units.first);
  // Panels are read across the source's columns, and want longer runs than a plain copy.
  crew.share(units, units_within(form_.plain() ? grain_bytes : 4 * grain_bytes), [&](Range piece) {
    std::byte* to = out + (byte_offset(piece.first) - origin);
    if (form_.plain()) {
      gather_plain(piece, to);
    } else {
      with_type(source_.type, [&]<class T>(T) { gather_panels(piece, reinterpret_cast<T*>(to)); });
    }
  });
}

void TileCopy::gather_plain(Range units, std::byte* out) const {
  const Index size = size_of(source_.type);
  const Index height = source_.region.rows.count;
  for (Index unit = units.first; unit < units.end();) {
    const Index row = unit % height;
    const Index count = std::min(height - row, units.end() - unit);
    std::memcpy(out, source_.data + (row + unit / height * source_.leading_dimension) * size,
                static_cast<std::size_t>(count * size));
    out += count * size;
    unit += count;
  }
}

template <class T>
void TileCopy::gather_panels(Range units, T* out) const {
  const Index stride = source_.leading_dimension;
  for (Index unit = units.first; unit < units.end();) {
    const Index panel = unit % panels_per_block_;
    const Index panels =
        source_.transposed ? 1 : std::min(panels_per_block_ - panel, units.end() - unit);
    const Index first_row = panel * form_.width;
    const Index first_column = unit / panels_per_block_ * form_.depth;
    const Index rows = std::min(panels * form_.width, source_.rows() - first_row);
    const Index depth = std::min(form_.depth, source_.columns() - first_column);
    const T* in = source_.block({first_row, rows}, {first_column, depth}).template elements<T>();
    if (source_.transposed) {
      pack_from_rows(in, stride, rows, depth, form_.width, out);
    } else {
      pack_from_columns(in, stride, rows, depth, form_.width, out);
    }
    out += panels * form_.width * depth;
    unit += panels;
  }
}

void commit(const std::byte* sum, double beta, const Matrix& c, Crew& crew) {
  const Index rows = c.rows();
  const Index grain = std::max<Index>(1, grain_bytes / (rows * size_of(c.type)));
  crew.share({0, c.columns()}, grain, [&](Range columns) {
    with_type(c.type, [&]<class T>(T) {
      const auto factor = static_cast<T>(beta);
      for (Index j = columns.first; j < columns.end(); ++j) {
        const T* in = reinterpret_cast<const T*>(sum) + j * rows;
        T* out = c.elements<T>() + j * c.leading_dimension;
        if (beta == 0) {
          std::copy_n(in, rows, out);
        } else {
          for (Index i = 0; i < rows; ++i) out[i] = in[i] + factor * out[i];
        }
      }
    });
  });
}

void scale(double beta, const Matrix& c) {
  if (beta == 1) return;
  with_type(c.type, [&]<class T>(T) {
    const auto factor = static_cast<T>(beta);
    for (Index j = 0; j < c.columns(); ++j) {
      T* out = c.elements<T>() + j * c.leading_dimension;
      for (Index i = 0; i < c.rows(); ++i) out[i] = beta == 0 ? T{0} : factor * out[i];
    }
  });
}

}  // namespace tessera
