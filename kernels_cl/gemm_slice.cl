// Part of gemm.cl: the body of its loops, which multiplies one slice and starts a later one.

// One barrier shows both that this slice is all there, and that every warp has left the
// stage that is filled next.
await_copies();
A_land(&a_stream, orders, slice, a_ring + stage);
B_land(&b_stream, orders, slice, b_ring + stage);
barrier(CLK_LOCAL_MEM_FENCE);
FETCH(slice + STAGES - 1, free_stage, checked)

// The portable instruction has barriers, and Intel's compiler 1.0.12504 crashes on the
// branch.
if (!checked || busy || PORTABLE || LAYOUT == DPAS) {
  UNROLLED for (int p = 0; p < DEPTH; p += STEP) {
    A_Fragments a_read;
    B_Fragments b_read;
    A_read(&a_read, orders, lane, warp_top, p, a_ring + stage);
    B_read(&b_read, orders, lane, warp_left, p, b_ring + stage);
#if AHEAD
    multiply_step(sum, &a_waiting, &b_waiting, warp);
    EACH_REGISTER(A) a_waiting.at[slot][word] = a_read.at[slot][word];
    EACH_REGISTER(B) b_waiting.at[slot][word] = b_read.at[slot][word];
#else
    multiply_step(sum, &a_read, &b_read, warp);
#endif
  }
}
free_stage = stage;
stage = stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
