/* A program of the first release, with the structs' sizes of that time. abidiff shows that all else
 * which it takes from the header is as it was. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tessera/tessera.h>

static void require(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d failed; the last error is: %s\n", line, tessera_last_error());
  exit(1);
}
#define REQUIRE(condition) require(condition, __LINE__)
#define OK(call) REQUIRE((call) == TESSERA_OK)

/* Today's library may know longer structs, and must neither write nor read past these. */
#define FENCED(type)         \
  struct {                   \
    type value;              \
    unsigned char fence[64]; \
  }
#define END_OF(fenced, member) ((unsigned char*)(&(fenced).value.member + 1))
#define PREPARE(fenced, last_member) \
  prepare(&(fenced), END_OF(fenced, last_member) - (unsigned char*)&(fenced), sizeof(fenced))

static void prepare(void* fenced, size_t size, size_t with_fence) {
  memset(fenced, 0xA5, with_fence);
  memset(fenced, 0, size);
  memcpy(fenced, &size, sizeof size);
}

static const double a[] = {1, 2, 3, 4}, one = 1, zero = 0;

static void list_settings(void) {
  int found = 0;
  FENCED(tessera_setting_info) info;
  PREPARE(info, help);
  for (size_t index = 0; index < tessera_setting_count(); ++index) {
    OK(tessera_setting_describe(index, &info.value));
    REQUIRE(*END_OF(info, help) == 0xA5);
    found += strcmp(info.value.variable, "TESSERA_DEVICE_MEMORY") == 0;
  }
  REQUIRE(found == 1);
}

static void compute_in_own_memory(tessera_engine* engine) {
  const double bias[] = {-10, 1};
  double c[4], indefinite[] = {1, 2, 2, 1};
  int64_t info = 0;
  FENCED(tessera_epilogue) epilogue;
  PREPARE(epilogue, row_bias);
  epilogue.value.activation = TESSERA_RELU;
  epilogue.value.column_bias = bias;
  OK(tessera_gemm_fused(engine, TESSERA_F64, TESSERA_ROW_MAJOR, TESSERA_NO_TRANSPOSE,
                        TESSERA_TRANSPOSE, 2, 2, 2, &one, a, 2, a, 2, &zero, c, 2,
                        &epilogue.value));
  REQUIRE(c[0] == 0 && c[1] == 12 && c[2] == 1 && c[3] == 26);
  REQUIRE(tessera_potrf(engine, TESSERA_F64, TESSERA_COLUMN_MAJOR, TESSERA_LOWER, 2, indefinite, 2,
                        &info) == TESSERA_NOT_POSITIVE_DEFINITE);
  REQUIRE(info == 2);
}

static void compute_on_resident_matrices(tessera_engine* engine) {
  const tessera_scalar three = {3, 0}, half = {0.5, 0}, nothing = {0, 0};
  tessera_matrix *w, *square;
  tessera_event* event;
  tessera_batcher* batcher;
  void* data;
  int64_t leading_dimension;
  double y[4];
  FENCED(tessera_batcher_options) options;
  PREPARE(options, queue_timeout);
  OK(tessera_matrix_create(engine, TESSERA_F64, TESSERA_COLUMN_MAJOR, 2, 2, &w));
  OK(tessera_matrix_create(engine, TESSERA_F64, TESSERA_ROW_MAJOR, 2, 2, &square));
  OK(tessera_matrix_fill(engine, three, w, NULL));
  OK(tessera_matrix_multiply(engine, TESSERA_NO_TRANSPOSE, TESSERA_NO_TRANSPOSE, half, w, w,
                             nothing, square, &event));
  OK(tessera_event_wait(event));
  OK(tessera_event_destroy(event));
  OK(tessera_matrix_map(square, TESSERA_READ, &data, &leading_dimension));
  REQUIRE(((const double*)data)[leading_dimension + 1] == 9);
  OK(tessera_matrix_unmap(square));

  options.value.max_rows = 2;
  OK(tessera_batcher_create(engine, TESSERA_NO_TRANSPOSE, w, &options.value, &batcher));
  OK(tessera_batcher_multiply(batcher, 2, a, 2, y, 2));
  REQUIRE(y[0] == 9 && y[1] == 9 && y[2] == 21 && y[3] == 21);
  OK(tessera_batcher_destroy(batcher));
  OK(tessera_matrix_destroy(w));
  OK(tessera_matrix_destroy(square));
}

int main(void) {
  tessera_settings* settings;
  tessera_engine* engine;
  list_settings();
  OK(tessera_settings_create(&settings));
  OK(tessera_settings_set(settings, "device-memory", "16MiB"));
  OK(tessera_engine_create(settings, &engine));
  tessera_settings_destroy(settings);
  compute_in_own_memory(engine);
  compute_on_resident_matrices(engine);
  OK(tessera_engine_destroy(engine));
  puts("all is as it was");
  return 0;
}
