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
enum { TESSERA_F32 = 1, TESSERA_F64 = 2 };

/* Layouts and transposes have the values of their CBLAS namesakes. */
typedef int32_t tessera_layout;
enum { TESSERA_ROW_MAJOR = 101, TESSERA_COLUMN_MAJOR = 102 };

typedef int32_t tessera_transpose;
enum { TESSERA_NO_TRANSPOSE = 111, TESSERA_TRANSPOSE = 112, TESSERA_CONJUGATE_TRANSPOSE = 113 };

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
