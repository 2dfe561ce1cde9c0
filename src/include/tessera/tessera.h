/* Tessera's C interface: matrix products shared among OpenCL devices and the host's cores.
 *
 * Every function may be called from any thread, except that a handle must not be destroyed while
 * another call uses it. None exits or aborts. A function that fails returns a status other than
 * TESSERA_OK, and tessera_last_error() then says why. */
#ifndef TESSERA_TESSERA_H
#define TESSERA_TESSERA_H

/* NOLINTBEGIN(modernize-*,performance-enum-size): this header is C99. */
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define TESSERA_API __attribute__((visibility("default")))
#else
#define TESSERA_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The enumerations are plain integers, so that a wrong value can be reported. */
typedef int32_t tessera_status;
enum {
  TESSERA_OK = 0,
  TESSERA_INVALID_ARGUMENT = 1,
  TESSERA_INVALID_SETTING = 2, /* a wrong value, or one that this machine cannot meet */
  TESSERA_OUT_OF_MEMORY = 3,
  TESSERA_DEVICE_FAILED = 4,
  TESSERA_IO_ERROR = 5,
  TESSERA_INTERNAL_ERROR = 6
};

typedef int32_t tessera_type;
enum {
  TESSERA_F32 = 1,
  TESSERA_F64 = 2,
  TESSERA_C64 = 3, /* a pair of floats, the real part first */
  TESSERA_C128 = 4,
  TESSERA_F16 = 5, /* IEEE binary16 */
  TESSERA_BF16 = 6
};

/* Layouts, transposes, triangles, diagonals and sides have the values of their CBLAS namesakes. */
typedef int32_t tessera_layout;
enum { TESSERA_ROW_MAJOR = 101, TESSERA_COLUMN_MAJOR = 102 };

typedef int32_t tessera_transpose;
enum { TESSERA_NO_TRANSPOSE = 111, TESSERA_TRANSPOSE = 112, TESSERA_CONJUGATE_TRANSPOSE = 113 };

typedef int32_t tessera_uplo;
enum { TESSERA_UPPER = 121, TESSERA_LOWER = 122 };

typedef int32_t tessera_diagonal;
enum { TESSERA_NON_UNIT = 131, TESSERA_UNIT = 132 };

typedef int32_t tessera_side;
enum { TESSERA_LEFT = 141, TESSERA_RIGHT = 142 };

typedef int32_t tessera_access;
enum { TESSERA_READ = 1, TESSERA_WRITE = 2, TESSERA_READ_WRITE = 3 };

typedef struct tessera_settings tessera_settings;
typedef struct tessera_engine tessera_engine;
typedef struct tessera_matrix tessera_matrix;

/* The library's version, such as "0.1.0". */
TESSERA_API const char* tessera_version(void);

/* Why this thread's latest failed call failed. Valid until its next failed call. */
TESSERA_API const char* tessera_last_error(void);

/* Releases a text that the library returned through a `char**`. */
TESSERA_API void tessera_free(char* text);

/* ---- Settings ---- */

/* One row of the settings table. Set `size` to sizeof(tessera_setting_info) before asking. */
typedef struct tessera_setting_info {
  size_t size;
  const char* name;     /* "device-memory" */
  const char* variable; /* "TESSERA_DEVICE_MEMORY" */
  const char* values;   /* what it accepts */
  const char* fallback; /* its default, in words */
  const char* help;     /* what it does */
} tessera_setting_info;

TESSERA_API size_t tessera_setting_count(void);
TESSERA_API tessera_status tessera_setting_describe(size_t index, tessera_setting_info* info);

TESSERA_API tessera_status tessera_settings_create(tessera_settings** settings);
TESSERA_API void tessera_settings_destroy(tessera_settings* settings);

/* Checks and stores one value, which then beats the environment. In a name, `_` may stand for `-`.
 * An empty value asks for the default, whatever the environment says; a null one undoes the set. */
TESSERA_API tessera_status tessera_settings_set(tessera_settings* settings, const char* name,
                                                const char* value);

/* ---- Engines ---- */

/* `settings` may be null. What it leaves unset comes from the environment, then the defaults.
 * OpenCL starts with the first call that can gain from it, or here if the settings name devices,
 * weights or SVM, so that a choice which this machine cannot meet fails at once. */
TESSERA_API tessera_status tessera_engine_create(const tessera_settings* settings,
                                                 tessera_engine** engine);

/* Writes the `stats` file, if one was asked for, and ends the engine, also when the writing fails.
 * Null is allowed. The engine's matrices stay readable until they are destroyed. */
TESSERA_API tessera_status tessera_engine_destroy(tessera_engine* engine);

/* JSON: every platform and device, what each can do, and whether this engine uses it. */
TESSERA_API tessera_status tessera_engine_describe(tessera_engine* engine, char** json);

/* JSON: the totals so far, in the format of the `stats` file. */
TESSERA_API tessera_status tessera_engine_stats(tessera_engine* engine, char** json);

/* Called on the thread that waits in a long call, about ten times a second. `fraction` runs from 0
 * to 1, or is negative where the stage's length is unknown. It must not call the same engine. */
typedef void (*tessera_progress)(void* context, const char* stage, double fraction);
TESSERA_API tessera_status tessera_engine_set_progress(tessera_engine* engine,
                                                       tessera_progress progress, void* context);

/* ---- Products in the caller's memory ---- */

/* C = alpha op(A) op(B) + beta C, where op(A) is m by k and op(B) is k by n, as in CBLAS.
 * With beta = 0, C is not read. With alpha = 0 or k = 0, A and B are not read. */
TESSERA_API tessera_status tessera_sgemm(tessera_engine* engine, tessera_layout layout,
                                         tessera_transpose trans_a, tessera_transpose trans_b,
                                         int64_t m, int64_t n, int64_t k, float alpha,
                                         const float* a, int64_t lda, const float* b, int64_t ldb,
                                         float beta, float* c, int64_t ldc);
TESSERA_API tessera_status tessera_dgemm(tessera_engine* engine, tessera_layout layout,
                                         tessera_transpose trans_a, tessera_transpose trans_b,
                                         int64_t m, int64_t n, int64_t k, double alpha,
                                         const double* a, int64_t lda, const double* b, int64_t ldb,
                                         double beta, double* c, int64_t ldc);

/* ---- Level-3 BLAS in the caller's memory ---- */

/* Each has the arguments and the meaning of its CBLAS namesake, in TESSERA_F32, F64, C64 or C128.
 * `alpha` and `beta` point to one value of that type, except where they are said to be real. What
 * the reference BLAS does not read or write, these do not either. */

/* C = alpha op(A) op(B) + beta C. It also takes F16 and BF16, as tessera_gemm_fused does. */
TESSERA_API tessera_status tessera_gemm(tessera_engine* engine, tessera_type type,
                                        tessera_layout layout, tessera_transpose trans_a,
                                        tessera_transpose trans_b, int64_t m, int64_t n, int64_t k,
                                        const void* alpha, const void* a, int64_t lda,
                                        const void* b, int64_t ldb, const void* beta, void* c,
                                        int64_t ldc);

/* The same for one triangle of an n by n C. */
TESSERA_API tessera_status tessera_gemmt(tessera_engine* engine, tessera_type type,
                                         tessera_layout layout, tessera_uplo uplo,
                                         tessera_transpose trans_a, tessera_transpose trans_b,
                                         int64_t n, int64_t k, const void* alpha, const void* a,
                                         int64_t lda, const void* b, int64_t ldb, const void* beta,
                                         void* c, int64_t ldc);

/* C = alpha A B + beta C or alpha B A + beta C, for a symmetric or a Hermitian A. For real types
 * each Hermitian routine is the symmetric one. */
TESSERA_API tessera_status tessera_symm(tessera_engine* engine, tessera_type type,
                                        tessera_layout layout, tessera_side side, tessera_uplo uplo,
                                        int64_t m, int64_t n, const void* alpha, const void* a,
                                        int64_t lda, const void* b, int64_t ldb, const void* beta,
                                        void* c, int64_t ldc);
TESSERA_API tessera_status tessera_hemm(tessera_engine* engine, tessera_type type,
                                        tessera_layout layout, tessera_side side, tessera_uplo uplo,
                                        int64_t m, int64_t n, const void* alpha, const void* a,
                                        int64_t lda, const void* b, int64_t ldb, const void* beta,
                                        void* c, int64_t ldc);

/* One triangle of C = alpha op(A) op(A)' + beta C. For herk, alpha and beta are real. */
TESSERA_API tessera_status tessera_syrk(tessera_engine* engine, tessera_type type,
                                        tessera_layout layout, tessera_uplo uplo,
                                        tessera_transpose trans, int64_t n, int64_t k,
                                        const void* alpha, const void* a, int64_t lda,
                                        const void* beta, void* c, int64_t ldc);
TESSERA_API tessera_status tessera_herk(tessera_engine* engine, tessera_type type,
                                        tessera_layout layout, tessera_uplo uplo,
                                        tessera_transpose trans, int64_t n, int64_t k,
                                        const void* alpha, const void* a, int64_t lda,
                                        const void* beta, void* c, int64_t ldc);

/* One triangle of C = alpha op(A) op(B)' + alpha op(B) op(A)' + beta C. For her2k the second alpha
 * is conjugated, and beta is real. */
TESSERA_API tessera_status tessera_syr2k(tessera_engine* engine, tessera_type type,
                                         tessera_layout layout, tessera_uplo uplo,
                                         tessera_transpose trans, int64_t n, int64_t k,
                                         const void* alpha, const void* a, int64_t lda,
                                         const void* b, int64_t ldb, const void* beta, void* c,
                                         int64_t ldc);
TESSERA_API tessera_status tessera_her2k(tessera_engine* engine, tessera_type type,
                                         tessera_layout layout, tessera_uplo uplo,
                                         tessera_transpose trans, int64_t n, int64_t k,
                                         const void* alpha, const void* a, int64_t lda,
                                         const void* b, int64_t ldb, const void* beta, void* c,
                                         int64_t ldc);

/* B = alpha op(A) B or alpha B op(A) for a triangular A; trsm does so with the inverse of op(A). */
TESSERA_API tessera_status tessera_trmm(tessera_engine* engine, tessera_type type,
                                        tessera_layout layout, tessera_side side, tessera_uplo uplo,
                                        tessera_transpose trans, tessera_diagonal diagonal,
                                        int64_t m, int64_t n, const void* alpha, const void* a,
                                        int64_t lda, void* b, int64_t ldb);
TESSERA_API tessera_status tessera_trsm(tessera_engine* engine, tessera_type type,
                                        tessera_layout layout, tessera_side side, tessera_uplo uplo,
                                        tessera_transpose trans, tessera_diagonal diagonal,
                                        int64_t m, int64_t n, const void* alpha, const void* a,
                                        int64_t lda, void* b, int64_t ldb);

/* ---- Products for machine learning ---- */

typedef int32_t tessera_activation;
enum { TESSERA_IDENTITY = 0, TESSERA_RELU = 1, TESSERA_GELU = 2 /* the exact one, with erf */ };

/* What becomes of a product. Set `size` to sizeof(tessera_epilogue); zero means none for the rest.
 * The biases and the activation are for real types only. */
typedef struct tessera_epilogue {
  size_t size;
  tessera_type result_type; /* of C: that of A and B, or for F16 and BF16 also F32 */
  tessera_activation activation;
  const void* column_bias; /* n values, one added to all of each column of C */
  const void* row_bias;    /* m values, one added to all of each row */
} tessera_epilogue;

/* C = activation(alpha op(A) op(B) + beta C + biases), in any type. `epilogue` may be null. F16 and
 * BF16 are summed in float and rounded once; their alpha, beta and biases are floats. */
TESSERA_API tessera_status tessera_gemm_fused(tessera_engine* engine, tessera_type type,
                                              tessera_layout layout, tessera_transpose trans_a,
                                              tessera_transpose trans_b, int64_t m, int64_t n,
                                              int64_t k, const void* alpha, const void* a,
                                              int64_t lda, const void* b, int64_t ldb,
                                              const void* beta, void* c, int64_t ldc,
                                              const tessera_epilogue* epilogue);

/* The same for `count` products of one shape, which share the epilogue. No two Cs may overlap. */
TESSERA_API tessera_status tessera_gemm_batched(tessera_engine* engine, tessera_type type,
                                                tessera_layout layout, tessera_transpose trans_a,
                                                tessera_transpose trans_b, int64_t m, int64_t n,
                                                int64_t k, const void* alpha, const void* const* a,
                                                int64_t lda, const void* const* b, int64_t ldb,
                                                const void* beta, void* const* c, int64_t ldc,
                                                int64_t count, const tessera_epilogue* epilogue);

/* Product i starts i strides, counted in elements, after the first. With a stride of 0 all share
 * that A or B, and each device receives it once. */
TESSERA_API tessera_status tessera_gemm_strided_batched(
    tessera_engine* engine, tessera_type type, tessera_layout layout, tessera_transpose trans_a,
    tessera_transpose trans_b, int64_t m, int64_t n, int64_t k, const void* alpha, const void* a,
    int64_t lda, int64_t stride_a, const void* b, int64_t ldb, int64_t stride_b, const void* beta,
    void* c, int64_t ldc, int64_t stride_c, int64_t count, const tessera_epilogue* epilogue);

/* ---- For callers that have a BLAS of their own ---- */

typedef int32_t tessera_routine;
enum {
  TESSERA_GEMM = 0,
  TESSERA_GEMMT = 1,
  TESSERA_SYMM = 2,
  TESSERA_HEMM = 3,
  TESSERA_SYRK = 4,
  TESSERA_HERK = 5,
  TESSERA_SYR2K = 6,
  TESSERA_HER2K = 7,
  TESSERA_TRMM = 8,
  TESSERA_TRSM = 9,
  TESSERA_GEMM_BATCHED = 10
};

/* 1 if a call of this many real flops should come to the engine. 0 if the engine would leave it to
 * the host, or on any error; the caller then runs it, and a `stats` file counts it with the reason.
 * For a small call this takes a few nanoseconds and does not start OpenCL. */
TESSERA_API int tessera_engine_wants(tessera_engine* engine, tessera_routine routine,
                                     tessera_type type, double flops);

/* ---- Matrices that the engine allocates ---- */

/* A matrix of zeros. Where a device is in SVM mode, it lies in that device's shared memory, and the
 * device computes on it without a copy. */
TESSERA_API tessera_status tessera_matrix_create(tessera_engine* engine, tessera_type type,
                                                 tessera_layout layout, int64_t rows,
                                                 int64_t columns, tessera_matrix** matrix);
TESSERA_API void tessera_matrix_destroy(tessera_matrix* matrix);

/* Gives the host the elements until tessera_matrix_unmap. The address may differ from one map to
 * the next. A mapped matrix cannot be mapped again or take part in a product. */
TESSERA_API tessera_status tessera_matrix_map(tessera_matrix* matrix, tessera_access access,
                                              void** data, int64_t* leading_dimension);
TESSERA_API tessera_status tessera_matrix_unmap(tessera_matrix* matrix);

/* C = alpha op(A) op(B) + beta C on three matrices of this engine and of one type, in any mix of
 * layouts. C must be neither A nor B. */
TESSERA_API tessera_status tessera_matrix_gemm(tessera_engine* engine, tessera_transpose trans_a,
                                               tessera_transpose trans_b, double alpha,
                                               tessera_matrix* a, tessera_matrix* b, double beta,
                                               tessera_matrix* c);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size) */

#endif
