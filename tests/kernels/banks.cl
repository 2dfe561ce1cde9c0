// Follows gemm.cl, compiled for the host: the places in a stage that the first warp uses together.

// Where a lane reads first in a step, and how many bytes.
#if BLOCK_READS
#define READ(side) (uint2)(JOINED(0, side##_named_line(0, lane, 0), side##_place(0, 0, p)), 16)
#else
#define READ(side)                                                        \
  (uint2)(JOINED(0, side##_own_place(0, lane, 0), side##_place(0, 0, p)), \
          SIZE * (LOCAL_ALONG_K(side##_ALONG_K) ? LESSER(side##_SPAN, CHUNK) : side##_RUN))
#endif

// Where it puts the first of a slice.
#define WRITE(side) \
  (uint2)(side##_first_place(0, lane), LAYOUT == FMA && side##_ALONG_K ? SIZE : 16)

ulong first_access(int writing, int of_b, uint lane, int p) {
  return as_ulong(writing ? (of_b ? WRITE(B) : WRITE(A)) : (of_b ? READ(B) : READ(A)));
}
