// Resident matrices, events and the caller's kernels in C++17. tessera.hpp includes it.
#ifndef TESSERA_RESIDENT_HPP
#define TESSERA_RESIDENT_HPP

#include <tessera/tessera.h>
#include <tessera/error.hpp>
#include <tessera/types.hpp>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace tessera {
inline namespace v1 {

// The end of an asynchronous call. Dropping it neither waits nor cancels.
class Event {
 public:
  // Takes the handle over.
  explicit Event(tessera_event* handle) noexcept : handle_(handle) {}

  // Throws the call's error, if it failed.
  void wait() const {
    const std::int64_t column = info();
    detail::check(tessera_event_wait(handle()), column);
  }
  [[nodiscard]] bool done() const {
    int ended = 0;
    detail::check(tessera_event_query(handle(), &ended));
    return ended != 0;
  }
  // Waits, and gives what Error::info would, without throwing the call's error.
  [[nodiscard]] std::int64_t info() const {
    std::int64_t column = 0;
    detail::check(tessera_event_info(handle(), &column));
    return column;
  }
  // Does not wait. It also ends the calls that read this one's result.
  void cancel() const { detail::check(tessera_event_cancel(handle())); }
  [[nodiscard]] tessera_event* handle() const noexcept { return handle_.get(); }

 private:
  std::unique_ptr<tessera_event, detail::Call<tessera_event_destroy>> handle_;
};

// The host's access to a Matrix, which lasts as long as this object.
template <class T>
class Mapping {
 public:
  Mapping(tessera_matrix* matrix, Layout layout, Access access) : layout_(layout) {
    void* data = nullptr;
    detail::check(tessera_matrix_map(matrix, static_cast<tessera_access>(access), &data, &ld_));
    matrix_.reset(matrix);
    data_ = static_cast<T*>(data);
  }

  [[nodiscard]] T* data() const noexcept { return data_; }
  [[nodiscard]] std::int64_t leading_dimension() const noexcept { return ld_; }
  T& operator()(std::int64_t row, std::int64_t column) const noexcept {
    return data_[layout_ == Layout::row_major ? row * ld_ + column : row + column * ld_];
  }

 private:
  std::unique_ptr<tessera_matrix, detail::Call<tessera_matrix_unmap>> matrix_;
  Layout layout_;
  T* data_ = nullptr;
  std::int64_t ld_ = 0;
};

// A matrix whose tiles stay on an engine's devices. Made by Engine::matrix, as zeros. Calls that
// are still running keep its elements after it is destroyed.
template <class T>
class Matrix {
 public:
  Matrix(tessera_engine* engine, std::int64_t rows, std::int64_t columns, Layout layout)
      : rows_(rows), columns_(columns), layout_(layout) {
    tessera_matrix* handle = nullptr;
    detail::check(tessera_matrix_create(engine, detail::Element<T>::code,
                                        static_cast<tessera_layout>(layout), rows, columns,
                                        &handle));
    handle_.reset(handle);
  }

  // Waits for the calls that it must. Access::write fetches nothing, so set every element.
  [[nodiscard]] Mapping<T> map(Access access = Access::read_write) const {
    return Mapping<T>(handle(), layout_, access);
  }
  // Waits for Engine::lu on this matrix. The pivots count from 1.
  [[nodiscard]] std::vector<std::int64_t> pivots() const {
    std::vector<std::int64_t> ipiv(static_cast<std::size_t>(std::min(rows_, columns_)));
    detail::check(tessera_matrix_pivots(handle(), ipiv.data()));
    return ipiv;
  }
  // JSON: the type, shape and placement, and how many tiles are up to date where.
  [[nodiscard]] std::string describe() const {
    return detail::text(tessera_matrix_describe, handle());
  }

  [[nodiscard]] std::int64_t rows() const noexcept { return rows_; }
  [[nodiscard]] std::int64_t columns() const noexcept { return columns_; }
  [[nodiscard]] Layout layout() const noexcept { return layout_; }
  [[nodiscard]] tessera_matrix* handle() const noexcept { return handle_.get(); }

 private:
  std::unique_ptr<tessera_matrix, detail::Call<tessera_matrix_destroy>> handle_;
  std::int64_t rows_;
  std::int64_t columns_;
  Layout layout_;
};

namespace detail {

template <class T>
tessera_matrix* handle_of(const Matrix<T>* matrix) noexcept {
  return matrix != nullptr ? matrix->handle() : nullptr;
}

template <class T>
std::vector<tessera_matrix*> handles_of(const Matrix<T>* const* matrices, std::size_t count) {
  std::vector<tessera_matrix*> handles(count);
  if (matrices != nullptr)
    std::transform(matrices, matrices + count, handles.begin(), handle_of<T>);
  return handles;
}

template <class S>
tessera_matrix_epilogue matrix_epilogue(const Epilogue<Matrix<S>>& epilogue) noexcept {
  return {sizeof(tessera_matrix_epilogue), handle_of(epilogue.column_bias),
          handle_of(epilogue.row_bias), plain(epilogue.activation)};
}

}  // namespace detail

// The caller's own OpenCL C kernel, as tessera_kernel_create describes it. Made by Engine::kernel.
class Kernel {
 public:
  Kernel(tessera_engine* engine, const std::string& source, const std::string& name) {
    tessera_kernel* handle = nullptr;
    detail::check(tessera_kernel_create(engine, source.c_str(), name.c_str(), &handle));
    handle_.reset(handle);
  }
  // JSON.
  [[nodiscard]] std::string describe() const {
    return detail::text(tessera_kernel_describe, handle());
  }
  [[nodiscard]] tessera_kernel* handle() const noexcept { return handle_.get(); }

 private:
  std::unique_ptr<tessera_kernel, detail::Call<tessera_kernel_destroy>> handle_;
};

// Zero means the default, as in tessera_batcher_options.
struct BatcherOptions {
  std::int64_t max_rows = 0;
  double max_delay = 0;
  std::int64_t queue_rows = 0;
  double queue_timeout = 0;
};

// Merges the products Y = X op(W) that threads ask of it. Made by Engine::batcher.
template <class T>
class Batcher {
 public:
  Batcher(tessera_engine* engine, Transpose trans, const Matrix<T>& w,
          const BatcherOptions& options) {
    tessera_batcher_options plain{};
    plain.size = sizeof plain;
    plain.max_rows = options.max_rows;
    plain.max_delay = options.max_delay;
    plain.queue_rows = options.queue_rows;
    plain.queue_timeout = options.queue_timeout;
    tessera_batcher* handle = nullptr;
    detail::check(
        tessera_batcher_create(engine, detail::plain(trans), w.handle(), &plain, &handle));
    handle_.reset(handle);
  }

  // X and Y are row-major. Returns once Y is written.
  void multiply(std::int64_t rows, const T* x, std::int64_t ldx, T* y, std::int64_t ldy) const {
    detail::check(tessera_batcher_multiply(handle(), rows, x, ldx, y, ldy));
  }
  // JSON.
  [[nodiscard]] std::string stats() const { return detail::text(tessera_batcher_stats, handle()); }
  [[nodiscard]] tessera_batcher* handle() const noexcept { return handle_.get(); }

 private:
  std::unique_ptr<tessera_batcher, detail::Call<tessera_batcher_destroy>> handle_;
};

// Stands for a matrix of any type among a kernel's inputs.
struct KernelInput {
  template <class T>
  KernelInput(const Matrix<T>& matrix) noexcept : handle(matrix.handle()) {}

  tessera_matrix* handle;
};

}  // namespace v1
}  // namespace tessera

#endif
