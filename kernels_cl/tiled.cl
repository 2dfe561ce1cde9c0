// GEMM for any GPU: slices of A and B in local memory, double-buffered, and a register tile of C
// in each work-item.
//
// Build options: REAL (the element type), GROUP (work-items along each side of a work-group),
// PER_ITEM (elements along each side of a register tile, a multiple of 4), DEPTH (of a slice).
// GROUP must divide PER_ITEM * DEPTH.
//
// Past the edges both slices hold zeros. Along k a zero only ever meets a zero, and along m and n
// it reaches only sums that are never stored, so padding cannot turn an infinity into a NaN.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define EDGE (GROUP * PER_ITEM)
#define ITEMS (GROUP * GROUP)
#define LOADS (EDGE * DEPTH / ITEMS)
// The extra elements spread a store along k over the banks, and keep rows 16-byte aligned.
#define PITCH (EDGE + 4)
#define UNROLLED _Pragma("unroll")

// Element `e` of a work-item's tile. They come in runs of 4, and neighbouring work-items own
// neighbouring runs, which makes wide reads of local memory free of bank conflicts.
#define OWNED(item, e) (((e) / 4 * GROUP + (item)) * 4 + (e) % 4)

// Neighbouring work-items load neighbouring addresses, whichever way the operand is stored.
#define SLICE_ROW(position, along_k) ((along_k) ? (position) / DEPTH : (position) % EDGE)
#define SLICE_STEP(position, along_k) ((along_k) ? (position) % DEPTH : (position) / EDGE)

// This work-item's part of the slice at (first_row, first_p) of an operand of `rows` by k.
#define LOAD(into, from, ld, along_k, first_row, rows, first_p)                          \
  UNROLLED for (int l = 0; l < LOADS; ++l) {                                             \
    const int i = (first_row) + SLICE_ROW(item + l * ITEMS, along_k);                    \
    const int p = (first_p) + SLICE_STEP(item + l * ITEMS, along_k);                     \
    into[l] = i < (rows) && p < k ? from[(along_k) ? p + i * ld : i + p * ld] : (REAL)0; \
  }

#define STORE(slice, from, along_k)                                                               \
  UNROLLED for (int l = 0; l < LOADS; ++l) {                                                      \
    slice[SLICE_STEP(item + l * ITEMS, along_k)][SLICE_ROW(item + l * ITEMS, along_k)] = from[l]; \
  }

// C = alpha A B, plus C if `accumulate`. An operand is `along_k` if k is its contiguous direction.
// The third dimension runs over the items of a batch.
__kernel __attribute__((reqd_work_group_size(GROUP, GROUP, 1))) void gemm_tiled(
    int m, int n, int k, REAL alpha, __global const REAL* a, long a_offset, long lda, int a_along_k,
    __global const REAL* b, long b_offset, long ldb, int b_along_k, int accumulate,
    __global REAL* c, long c_offset, long ldc, long a_item_stride, long b_item_stride,
    long c_item_stride) {
  __local REAL a_slices[2][DEPTH][PITCH] __attribute__((aligned(16)));
  __local REAL b_slices[2][DEPTH][PITCH] __attribute__((aligned(16)));
  const int x = get_local_id(0);
  const int y = get_local_id(1);
  const int item = y * GROUP + x;
  const int first_row = get_group_id(0) * EDGE;
  const int first_column = get_group_id(1) * EDGE;
  a += a_offset + get_global_id(2) * a_item_stride;
  b += b_offset + get_global_id(2) * b_item_stride;
  c += c_offset + get_global_id(2) * c_item_stride;

  REAL sum[PER_ITEM][PER_ITEM];
  UNROLLED for (int j = 0; j < PER_ITEM; ++j) {
    UNROLLED for (int i = 0; i < PER_ITEM; ++i) sum[j][i] = 0;
  }

  REAL a_next[LOADS];
  REAL b_next[LOADS];
  LOAD(a_next, a, lda, a_along_k, first_row, m, 0)
  LOAD(b_next, b, ldb, b_along_k, first_column, n, 0)

  // One barrier a slice is enough: a buffer is written again only two slices on, and the barrier
  // in between shows that every work-item has left it.
  for (int first_p = 0, now = 0; first_p < k; first_p += DEPTH, now ^= 1) {
    STORE(a_slices[now], a_next, a_along_k)
    STORE(b_slices[now], b_next, b_along_k)
    barrier(CLK_LOCAL_MEM_FENCE);
    // The next slice is on its way from global memory while this one is multiplied.
    LOAD(a_next, a, lda, a_along_k, first_row, m, first_p + DEPTH)
    LOAD(b_next, b, ldb, b_along_k, first_column, n, first_p + DEPTH)

    UNROLLED for (int p = 0; p < DEPTH; ++p) {
      REAL column[PER_ITEM];
      UNROLLED for (int i = 0; i < PER_ITEM; ++i) column[i] = a_slices[now][p][OWNED(x, i)];
      UNROLLED for (int j = 0; j < PER_ITEM; ++j) {
        const REAL factor = b_slices[now][p][OWNED(y, j)];
        UNROLLED for (int i = 0; i < PER_ITEM; ++i) sum[j][i] += column[i] * factor;
      }
    }
  }

  UNROLLED for (int j = 0; j < PER_ITEM; ++j) {
    UNROLLED for (int i = 0; i < PER_ITEM; ++i) {
      const int row = first_row + OWNED(x, i);
      const int column = first_column + OWNED(y, j);
      if (row < m && column < n) {
        __global REAL* out = c + row + column * ldc;
        *out = accumulate ? alpha * sum[j][i] + *out : alpha * sum[j][i];
      }
    }
  }
}
