// Tessera's C++ interface (C++17): owning handles and exceptions over the C header.
#ifndef TESSERA_TESSERA_HPP
#define TESSERA_TESSERA_HPP

#include <tessera/tessera.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace tessera {
// The inner namespace keeps these names apart from the library's own.
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(tessera_status status, const std::string& what) : runtime_error(what), status_(status) {}
  [[nodiscard]] tessera_status status() const noexcept { return status_; }

 private:
  tessera_status status_;
};

enum class Layout : std::int32_t {
  row_major = TESSERA_ROW_MAJOR,
  column_major = TESSERA_COLUMN_MAJOR
};
enum class Transpose : std::int32_t { no = TESSERA_NO_TRANSPOSE, yes = TESSERA_TRANSPOSE };
enum class Access : std::int32_t {
  read = TESSERA_READ,
  write = TESSERA_WRITE,
  read_write = TESSERA_READ_WRITE
};

namespace detail {

inline void check(tessera_status status) {
  if (status != TESSERA_OK) throw Error(status, tessera_last_error());
}

template <auto Function>
struct Call {
  template <class Handle>
  void operator()(Handle* handle) const noexcept {
    Function(handle);
  }
};

template <class T>
struct Element {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>,
                "Tessera computes in float and double");
  using type = T;
  static constexpr tessera_type code = std::is_same_v<T, float> ? TESSERA_F32 : TESSERA_F64;
};

// Keeps a scalar out of deduction, so that `1` serves as alpha in any type.
template <class T>
using Scalar = typename Element<T>::type;

}  // namespace detail

class Settings {
 public:
  Settings() {
    tessera_settings* handle = nullptr;
    detail::check(tessera_settings_create(&handle));
    handle_.reset(handle);
  }
  Settings(std::initializer_list<std::pair<std::string, std::string>> values) : Settings() {
    for (const auto& [name, value] : values) set(name, value);
  }

  Settings& set(const std::string& name, const std::string& value) {
    detail::check(tessera_settings_set(handle(), name.c_str(), value.c_str()));
    return *this;
  }
  [[nodiscard]] tessera_settings* handle() const noexcept { return handle_.get(); }

 private:
  std::unique_ptr<tessera_settings, detail::Call<tessera_settings_destroy>> handle_;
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

// A matrix in memory that an engine allocated. Made by Engine::matrix.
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

  [[nodiscard]] Mapping<T> map(Access access = Access::read_write) const {
    return Mapping<T>(handle(), layout_, access);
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

class Engine {
 public:
  // Receives a stage and the fraction of it that is done (negative if unknown). Must not throw.
  using Progress = std::function<void(const char* stage, double fraction)>;

  explicit Engine(const Settings& settings = Settings()) {
    tessera_engine* handle = nullptr;
    detail::check(tessera_engine_create(settings.handle(), &handle));
    handle_.reset(handle);
  }

  // Ends the engine now and, unlike the destructor, throws if the stats file cannot be written.
  void close() { detail::check(tessera_engine_destroy(handle_.release())); }

  // C = alpha op(A) op(B) + beta C in the caller's memory, with the arguments of CBLAS.
  template <class T>
  void gemm(Layout layout, Transpose trans_a, Transpose trans_b, std::int64_t m, std::int64_t n,
            std::int64_t k, detail::Scalar<T> alpha, const T* a, std::int64_t lda, const T* b,
            std::int64_t ldb, detail::Scalar<T> beta, T* c, std::int64_t ldc) const {
    const auto call = [&](auto function) {
      detail::check(function(
          handle(), static_cast<tessera_layout>(layout), static_cast<tessera_transpose>(trans_a),
          static_cast<tessera_transpose>(trans_b), m, n, k, alpha, a, lda, b, ldb, beta, c, ldc));
    };
    if constexpr (std::is_same_v<T, float>) {
      call(tessera_sgemm);
    } else {
      call(tessera_dgemm);
    }
  }

  // The same on matrices of this engine.
  template <class T>
  void gemm(Transpose trans_a, Transpose trans_b, detail::Scalar<T> alpha, const Matrix<T>& a,
            const Matrix<T>& b, detail::Scalar<T> beta, Matrix<T>& c) const {
    detail::check(tessera_matrix_gemm(handle(), static_cast<tessera_transpose>(trans_a),
                                      static_cast<tessera_transpose>(trans_b), alpha, a.handle(),
                                      b.handle(), beta, c.handle()));
  }

  template <class T>
  [[nodiscard]] Matrix<T> matrix(std::int64_t rows, std::int64_t columns,
                                 Layout layout = Layout::column_major) const {
    return Matrix<T>(handle(), rows, columns, layout);
  }

  // Both return JSON.
  [[nodiscard]] std::string describe() const { return text(tessera_engine_describe); }
  [[nodiscard]] std::string stats() const { return text(tessera_engine_stats); }

  // Not while another thread is in a call on this engine.
  void on_progress(Progress progress) {
    auto kept = progress ? std::make_unique<Progress>(std::move(progress)) : nullptr;
    const tessera_progress forward = [](void* context, const char* stage, double fraction) {
      (*static_cast<Progress*>(context))(stage, fraction);
    };
    detail::check(tessera_engine_set_progress(handle(), kept ? forward : nullptr, kept.get()));
    progress_ = std::move(kept);
  }

  [[nodiscard]] tessera_engine* handle() const noexcept { return handle_.get(); }

 private:
  std::string text(tessera_status (*function)(tessera_engine*, char**)) const {
    char* json = nullptr;
    detail::check(function(handle(), &json));
    const std::unique_ptr<char, detail::Call<tessera_free>> owner(json);
    return json;
  }

  std::unique_ptr<Progress> progress_;
  std::unique_ptr<tessera_engine, detail::Call<tessera_engine_destroy>> handle_;
};

}  // namespace v1
}  // namespace tessera

#endif
