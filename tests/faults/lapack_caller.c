/* Makes the calls that its arguments name through the drop-in library, and checks each result.
 * None of them can be run a second time on what a failure has left. */
#include <stdio.h>
#include <string.h>

void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*,
            const double*, const int*, const double*, const int*, const double*, double*,
            const int*);
void dtrsm_(const char*, const char*, const char*, const char*, const int*, const int*,
            const double*, const double*, const int*, double*, const int*);
void dpotrf_(const char*, const int*, double*, const int*, int*);
void dgetrf_(const int*, const int*, double*, const int*, int*, int*);

enum { edge = 40, area = edge * edge };
static const int n = edge;
static const double two = 2;
static const double three = 3;

/* x starts as L L', where the lower triangle L is all ones. */
static double lower[area];
static double x[area];

static int step(int at) { return 1 + (at % n < at / n ? at % n : at / n); }

/* Each returns the number of wrong entries. */
static int gemm(void) {
  int wrong = 0;
  dgemm_("N", "T", &n, &n, &n, &two, lower, &n, lower, &n, &three, x, &n);
  for (int at = 0; at < area; ++at) wrong += x[at] != 5 * step(at);
  return wrong;
}

static int trsm(void) {
  int wrong = 0;
  dtrsm_("R", "L", "T", "N", &n, &n, &two, lower, &n, x, &n);
  for (int at = 0; at < area; ++at) wrong += x[at] != 2 * lower[at];
  return wrong;
}

static int potrf(void) {
  int wrong = -1;
  dpotrf_("L", &n, x, &n, &wrong);
  for (int at = 0; at < area; ++at) wrong += x[at] != (lower[at] != 0 ? 1 : step(at));
  return wrong;
}

static int getrf(void) {
  int wrong = -1;
  int pivots[edge];
  dgetrf_(&n, &n, x, &n, pivots, &wrong);
  for (int at = 0; at < area; ++at) wrong += x[at] != 1 || pivots[at % n] != at % n + 1;
  return wrong;
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    int (*run)(void);
  } calls[] = {{"gemm", gemm}, {"trsm", trsm}, {"potrf", potrf}, {"getrf", getrf}};
  for (int word = 1; word < argc; ++word) {
    for (int at = 0; at < area; ++at) {
      lower[at] = at % n >= at / n;
      x[at] = step(at);
    }
    for (size_t i = 0; i < sizeof calls / sizeof calls[0]; ++i) {
      if (strcmp(argv[word], calls[i].name) != 0) continue;
      printf("%s %s\n", calls[i].name, calls[i].run() == 0 ? "right" : "wrong");
    }
  }
  return 0;
}
