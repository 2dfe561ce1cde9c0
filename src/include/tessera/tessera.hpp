// Tessera's C++ interface (C++17): owning handles and exceptions over the C header.
#ifndef TESSERA_TESSERA_HPP
#define TESSERA_TESSERA_HPP

#include <tessera/tessera.h>
#include <tessera/types.hpp>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace tessera {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(tessera_status status, const std::string& what) : runtime_error(what), status_(status) {}
  [[nodiscard]] tessera_status status() const noexcept { return status_; }

 private:
  tessera_status status_;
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

// An argument as the C header takes it.
template <class T>
auto plain(T value) noexcept {
  if constexpr (std::is_enum_v<T>) {
    return static_cast<std::underlying_type_t<T>>(value);
  } else {
    return value;
  }
}

template <class T, class Result>
tessera_epilogue plain_epilogue(const Epilogue<Scalar<T>>& epilogue) noexcept {
  static_assert(std::is_same_v<Result, T> || std::is_same_v<Result, Scalar<T>>,
                "C has the type of A and B, or for Half and BFloat16 also float");
  tessera_epilogue result{};
  result.size = sizeof result;
  result.result_type = Element<Result>::code;
  result.activation = plain(epilogue.activation);
  result.column_bias = epilogue.column_bias;
  result.row_bias = epilogue.row_bias;
  return result;
}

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

  // Level-3 BLAS in the caller's memory, with the arguments of CBLAS.

  // C = alpha op(A) op(B) + beta C; gemmt computes one triangle of it.
  template <class T>
  void gemm(Layout layout, Transpose trans_a, Transpose trans_b, std::int64_t m, std::int64_t n,
            std::int64_t k, detail::Scalar<T> alpha, const T* a, std::int64_t lda, const T* b,
            std::int64_t ldb, detail::Scalar<T> beta, T* c, std::int64_t ldc) const {
    call<T>(tessera_gemm, layout, trans_a, trans_b, m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc);
  }
  template <class T>
  void gemmt(Layout layout, Uplo uplo, Transpose trans_a, Transpose trans_b, std::int64_t n,
             std::int64_t k, detail::Scalar<T> alpha, const T* a, std::int64_t lda, const T* b,
             std::int64_t ldb, detail::Scalar<T> beta, T* c, std::int64_t ldc) const {
    call<T>(tessera_gemmt, layout, uplo, trans_a, trans_b, n, k, &alpha, a, lda, b, ldb, &beta, c,
            ldc);
  }

  // C = alpha A B + beta C or alpha B A + beta C, for a symmetric or a Hermitian A.
  template <class T>
  void symm(Layout layout, Side side, Uplo uplo, std::int64_t m, std::int64_t n,
            detail::Scalar<T> alpha, const T* a, std::int64_t lda, const T* b, std::int64_t ldb,
            detail::Scalar<T> beta, T* c, std::int64_t ldc) const {
    call<T>(tessera_symm, layout, side, uplo, m, n, &alpha, a, lda, b, ldb, &beta, c, ldc);
  }
  template <class T>
  void hemm(Layout layout, Side side, Uplo uplo, std::int64_t m, std::int64_t n,
            detail::Scalar<T> alpha, const T* a, std::int64_t lda, const T* b, std::int64_t ldb,
            detail::Scalar<T> beta, T* c, std::int64_t ldc) const {
    call<T>(tessera_hemm, layout, side, uplo, m, n, &alpha, a, lda, b, ldb, &beta, c, ldc);
  }

  // One triangle of C = alpha op(A) op(A)' + beta C.
  template <class T>
  void syrk(Layout layout, Uplo uplo, Transpose trans, std::int64_t n, std::int64_t k,
            detail::Scalar<T> alpha, const T* a, std::int64_t lda, detail::Scalar<T> beta, T* c,
            std::int64_t ldc) const {
    call<T>(tessera_syrk, layout, uplo, trans, n, k, &alpha, a, lda, &beta, c, ldc);
  }
  template <class T>
  void herk(Layout layout, Uplo uplo, Transpose trans, std::int64_t n, std::int64_t k,
            detail::Real<T> alpha, const T* a, std::int64_t lda, detail::Real<T> beta, T* c,
            std::int64_t ldc) const {
    call<T>(tessera_herk, layout, uplo, trans, n, k, &alpha, a, lda, &beta, c, ldc);
  }

  // One triangle of C = alpha op(A) op(B)' + alpha op(B) op(A)' + beta C. For her2k the second
  // alpha is conjugated.
  template <class T>
  void syr2k(Layout layout, Uplo uplo, Transpose trans, std::int64_t n, std::int64_t k,
             detail::Scalar<T> alpha, const T* a, std::int64_t lda, const T* b, std::int64_t ldb,
             detail::Scalar<T> beta, T* c, std::int64_t ldc) const {
    call<T>(tessera_syr2k, layout, uplo, trans, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc);
  }
  template <class T>
  void her2k(Layout layout, Uplo uplo, Transpose trans, std::int64_t n, std::int64_t k,
             detail::Scalar<T> alpha, const T* a, std::int64_t lda, const T* b, std::int64_t ldb,
             detail::Real<T> beta, T* c, std::int64_t ldc) const {
    call<T>(tessera_her2k, layout, uplo, trans, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc);
  }

  // B = alpha op(A) B or alpha B op(A) for a triangular A; trsm does so with the inverse of op(A).
  template <class T>
  void trmm(Layout layout, Side side, Uplo uplo, Transpose trans, Diagonal diagonal, std::int64_t m,
            std::int64_t n, detail::Scalar<T> alpha, const T* a, std::int64_t lda, T* b,
            std::int64_t ldb) const {
    call<T>(tessera_trmm, layout, side, uplo, trans, diagonal, m, n, &alpha, a, lda, b, ldb);
  }
  template <class T>
  void trsm(Layout layout, Side side, Uplo uplo, Transpose trans, Diagonal diagonal, std::int64_t m,
            std::int64_t n, detail::Scalar<T> alpha, const T* a, std::int64_t lda, T* b,
            std::int64_t ldb) const {
    call<T>(tessera_trsm, layout, side, uplo, trans, diagonal, m, n, &alpha, a, lda, b, ldb);
  }

  // C = activation(alpha op(A) op(B) + beta C + biases). For Half and BFloat16, C may be of float.
  template <class T, class Result>
  void gemm_fused(Layout layout, Transpose trans_a, Transpose trans_b, std::int64_t m,
                  std::int64_t n, std::int64_t k, detail::Scalar<T> alpha, const T* a,
                  std::int64_t lda, const T* b, std::int64_t ldb, detail::Scalar<T> beta, Result* c,
                  std::int64_t ldc, const Epilogue<detail::Scalar<T>>& epilogue = {}) const {
    const tessera_epilogue finish = detail::plain_epilogue<T, Result>(epilogue);
    call<T>(tessera_gemm_fused, layout, trans_a, trans_b, m, n, k, &alpha, a, lda, b, ldb, &beta, c,
            ldc, &finish);
  }

  // The same for `count` products of one shape, given by arrays of pointers or by strides.
  template <class T, class Result>
  void gemm_batched(Layout layout, Transpose trans_a, Transpose trans_b, std::int64_t m,
                    std::int64_t n, std::int64_t k, detail::Scalar<T> alpha, const T* const* a,
                    std::int64_t lda, const T* const* b, std::int64_t ldb, detail::Scalar<T> beta,
                    Result* const* c, std::int64_t ldc, std::int64_t count,
                    const Epilogue<detail::Scalar<T>>& epilogue = {}) const {
    const tessera_epilogue finish = detail::plain_epilogue<T, Result>(epilogue);
    call<T>(tessera_gemm_batched, layout, trans_a, trans_b, m, n, k, &alpha,
            reinterpret_cast<const void* const*>(a), lda, reinterpret_cast<const void* const*>(b),
            ldb, &beta, reinterpret_cast<void* const*>(c), ldc, count, &finish);
  }
  template <class T, class Result>
  void gemm_strided_batched(Layout layout, Transpose trans_a, Transpose trans_b, std::int64_t m,
                            std::int64_t n, std::int64_t k, detail::Scalar<T> alpha, const T* a,
                            std::int64_t lda, std::int64_t stride_a, const T* b, std::int64_t ldb,
                            std::int64_t stride_b, detail::Scalar<T> beta, Result* c,
                            std::int64_t ldc, std::int64_t stride_c, std::int64_t count,
                            const Epilogue<detail::Scalar<T>>& epilogue = {}) const {
    const tessera_epilogue finish = detail::plain_epilogue<T, Result>(epilogue);
    call<T>(tessera_gemm_strided_batched, layout, trans_a, trans_b, m, n, k, &alpha, a, lda,
            stride_a, b, ldb, stride_b, &beta, c, ldc, stride_c, count, &finish);
  }

  // Whether a call of this many real flops should come here rather than to the caller's own BLAS.
  template <class T>
  [[nodiscard]] bool wants(Routine routine, double flops) const noexcept {
    return tessera_engine_wants(handle(), detail::plain(routine), detail::Element<T>::code,
                                flops) != 0;
  }

  // C = alpha op(A) op(B) + beta C on matrices of this engine.
  template <class T>
  void gemm(Transpose trans_a, Transpose trans_b, detail::Real<T> alpha, const Matrix<T>& a,
            const Matrix<T>& b, detail::Real<T> beta, Matrix<T>& c) const {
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
  template <class T, class Function, class... Arguments>
  void call(Function function, Arguments... arguments) const {
    detail::check(function(handle(), detail::Element<T>::code, detail::plain(arguments)...));
  }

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
