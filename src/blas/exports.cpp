// Every exported name: each routine, in each of its types, under each convention.
#include "entry.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and lists.
#define LIST_5(F) F(0), F(1), F(2), F(3), F(4)
#define LIST_6(F) LIST_5(F), F(5)
#define LIST_8(F) LIST_6(F), F(6), F(7)
#define LIST_9(F) LIST_8(F), F(8)
#define LIST_10(F) LIST_9(F), F(9)
#define LIST_11(F) LIST_10(F), F(10)
#define LIST_12(F) LIST_11(F), F(11)
#define LIST_13(F) LIST_12(F), F(12)
#define LIST_14(F) LIST_13(F), F(13)
#define PARAMETER(index) Body::Parameter<index> value_##index
#define VALUE(index) value_##index

#define EXPORT(prefix, name, suffix, cblas, wide, handler, routine, type, LIST)             \
  namespace tessera::blas::entry_##prefix##name##suffix {                                   \
    using Body = Entry<routine, type, cblas, wide>;                                         \
    constinit Symbol symbol{#prefix #name #suffix, #name, routine, {cblas, wide, handler}}; \
    extern "C" [[gnu::visibility("default")]] void prefix##name##suffix(LIST(PARAMETER)) {  \
      Body::enter(symbol, __builtin_return_address(0), LIST(VALUE));                        \
    }                                                                                       \
  }

// The `scipy_` names are those of the OpenBLAS inside NumPy's and SciPy's wheels. `64_` is
// OpenBLAS's suffix for 64-bit integers, and `_64` that of the reference CBLAS and MKL.
#define FORTRAN_CONVENTIONS(name, routine, type, FORTRAN)                        \
  EXPORT(, name, _, false, false, "xerbla_", routine, type, FORTRAN)             \
  EXPORT(, name, _64_, false, true, "xerbla_64_", routine, type, FORTRAN)        \
  EXPORT(scipy_, name, _, false, false, "scipy_xerbla_", routine, type, FORTRAN) \
  EXPORT(scipy_, name, _64_, false, true, "scipy_xerbla_64_", routine, type, FORTRAN)

#define CONVENTIONS(name, routine, type, FORTRAN, CBLAS)                                \
  FORTRAN_CONVENTIONS(name, routine, type, FORTRAN)                                     \
  EXPORT(cblas_, name, , true, false, "cblas_xerbla", routine, type, CBLAS)             \
  EXPORT(cblas_, name, 64_, true, true, "cblas_xerbla64_", routine, type, CBLAS)        \
  EXPORT(cblas_, name, _64, true, true, "cblas_xerbla_64", routine, type, CBLAS)        \
  EXPORT(scipy_cblas_, name, , true, false, "scipy_cblas_xerbla", routine, type, CBLAS) \
  EXPORT(scipy_cblas_, name, 64_, true, true, "scipy_cblas_xerbla64_", routine, type, CBLAS)

#define COMPLEX_TYPES(name, routine, FORTRAN, CBLAS)         \
  CONVENTIONS(c##name, routine, TESSERA_C64, FORTRAN, CBLAS) \
  CONVENTIONS(z##name, routine, TESSERA_C128, FORTRAN, CBLAS)

#define ALL_TYPES(name, routine, FORTRAN, CBLAS)             \
  CONVENTIONS(s##name, routine, TESSERA_F32, FORTRAN, CBLAS) \
  CONVENTIONS(d##name, routine, TESSERA_F64, FORTRAN, CBLAS) \
  COMPLEX_TYPES(name, routine, FORTRAN, CBLAS)

#define LAPACK(name, routine, LIST)                        \
  FORTRAN_CONVENTIONS(s##name, routine, TESSERA_F32, LIST) \
  FORTRAN_CONVENTIONS(d##name, routine, TESSERA_F64, LIST) \
  FORTRAN_CONVENTIONS(c##name, routine, TESSERA_C64, LIST) \
  FORTRAN_CONVENTIONS(z##name, routine, TESSERA_C128, LIST)
// NOLINTEND(bugprone-macro-parentheses)

ALL_TYPES(gemm, TESSERA_GEMM, LIST_13, LIST_14)
ALL_TYPES(gemmt, TESSERA_GEMMT, LIST_13, LIST_14)
ALL_TYPES(gemmtr, TESSERA_GEMMT, LIST_13, LIST_14)
ALL_TYPES(symm, TESSERA_SYMM, LIST_12, LIST_13)
ALL_TYPES(syrk, TESSERA_SYRK, LIST_10, LIST_11)
ALL_TYPES(syr2k, TESSERA_SYR2K, LIST_12, LIST_13)
ALL_TYPES(trmm, TESSERA_TRMM, LIST_11, LIST_12)
ALL_TYPES(trsm, TESSERA_TRSM, LIST_11, LIST_12)
COMPLEX_TYPES(hemm, TESSERA_HEMM, LIST_12, LIST_13)
COMPLEX_TYPES(herk, TESSERA_HERK, LIST_10, LIST_11)
COMPLEX_TYPES(her2k, TESSERA_HER2K, LIST_12, LIST_13)
LAPACK(potrf, TESSERA_POTRF, LIST_5)
LAPACK(potrs, TESSERA_POTRS, LIST_8)
LAPACK(posv, TESSERA_POSV, LIST_8)
LAPACK(getrf, TESSERA_GETRF, LIST_6)
LAPACK(getrs, TESSERA_GETRS, LIST_9)
LAPACK(gesv, TESSERA_GESV, LIST_8)
LAPACK(trtrs, TESSERA_TRTRS, LIST_10)
