#include "api/owned_matrix.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "api/process.hpp"
#include "core/clock.hpp"
#include "core/error.hpp"

namespace tessera {

Index OwnedMatrix::bytes_for(Type type, Index rows, Index columns) {
  if (rows < 0 || columns < 0) {
    throw Failure(Fault::argument, "a matrix cannot have {} rows and {} columns", rows, columns);
  }
  const double bytes =
      static_cast<double>(rows) * static_cast<double>(columns) * static_cast<double>(size_of(type));
  // The kernel would promise it, and then kill the process as it is filled.
  if (bytes > static_cast<double>(physical_memory())) {
    throw Failure(Fault::memory, "a {} by {} matrix of {} takes {:.3g} bytes, but the host has {}",
                  rows, columns, name_of(type), bytes, physical_memory());
  }
  return rows * columns * size_of(type);
}

OwnedMatrix::OwnedMatrix(Type type, Index rows, Index columns, bool row_major, Home home)
    : type_(type),
      rows_(row_major ? columns : rows),
      columns_(row_major ? rows : columns),
      row_major_(row_major),
      home_(std::move(home)) {
  const Index bytes = bytes_for(type, rows, columns);
  if (home_.buffer) {
    home_.buffer->to_host(true);
  } else {
    host_memory_ = allocate_host(bytes);
  }
  std::memset(view().data, 0, static_cast<std::size_t>(bytes));
}

OwnedMatrix::~OwnedMatrix() {
  if (machinery_is_lost())
    std::ignore = home_.buffer.release();  // Freeing it would call the driver.
}

Matrix OwnedMatrix::view() const {
  Matrix matrix = Matrix::borrow(home_.buffer ? home_.buffer->data() : host_memory_.get(), type_,
                                 rows_, columns_, std::max<Index>(1, rows_));
  matrix.home = home_.buffer.get();
  return matrix.transpose(row_major_);
}

void OwnedMatrix::hand_over(bool to_device, bool writing) {
  // Only a CPU driver's shared memory is ordinary memory, of which a child gets its own copy.
  if (home_.buffer && machinery_is_lost() &&
      (changes_hands() || home_.device->info().kind != DeviceKind::cpu)) {
    throw Failure(Fault::device,
                  "the matrix lies in a device's memory, which a forked child cannot reach");
  }
  if (!changes_hands()) return;
  const double start = now();
  const Index bytes = to_device ? home_.buffer->to_device() : home_.buffer->to_host(writing);
  const double seconds = now() - start;
  home_.totals->record({.lane = to_device ? lane_upload : lane_download,
                        .seconds = seconds,
                        .map_seconds = seconds,
                        .bytes = bytes});
}

Matrix OwnedMatrix::map(bool writing) {
  const std::unique_lock lock(mutex_);
  if (mapped_) throw Failure(Fault::argument, "the matrix is mapped already; unmap it first");
  hand_over(false, writing);
  mapped_ = true;
  return view();
}

void OwnedMatrix::unmap() {
  const std::unique_lock lock(mutex_);
  if (!mapped_) throw Failure(Fault::argument, "the matrix is not mapped");
  mapped_ = false;
}

MatrixUse::MatrixUse(OwnedMatrix& a, OwnedMatrix& b, OwnedMatrix& c)
    : matrices_{&a, &c}, result_(&c) {
  if (&b != &a) matrices_.push_back(&b);
  // One order for all callers, so that none deadlocks.
  std::ranges::sort(matrices_);
  for (OwnedMatrix* matrix : matrices_) {
    if (matrix == result_ || matrix->changes_hands()) {
      sole_locks_.emplace_back(matrix->mutex_);
    } else {
      shared_locks_.emplace_back(matrix->mutex_);
    }
    if (matrix->mapped_) {
      throw Failure(Fault::argument, "{} is mapped; unmap it first",
                    matrix == &a   ? "A"
                    : matrix == &b ? "B"
                                   : "C");
    }
  }
}

bool MatrixUse::favours(const Device& device) const {
  return std::ranges::any_of(matrices_, [&](const OwnedMatrix* matrix) {
    return matrix->changes_hands() && matrix->home_.device == &device;
  });
}

Product MatrixUse::as_seen(Product product, const Device* device) const {
  for (const OwnedMatrix* matrix : matrices_) {
    if (!matrix->changes_hands()) continue;
    const SharedBuffer* home = matrix->home_.buffer.get();
    for (Matrix* operand : {&product.a, &product.b, &product.c}) {
      if (operand->home == home && matrix->home_.device != device) operand->home = nullptr;
    }
  }
  // The host adds the old C to a sum, so then it is the host that needs it.
  if (result_ != nullptr && result_->changes_hands() && product.beta != 0.0)
    product.c.home = nullptr;
  return product;
}

void MatrixUse::arrange(const Product& product) const {
  for (OwnedMatrix* matrix : matrices_) {
    const SharedBuffer* home = matrix->home_.buffer.get();
    const bool on_device =
        home == product.a.home || home == product.b.home || home == product.c.home;
    matrix->hand_over(on_device, matrix == result_);
  }
}

}  // namespace tessera
