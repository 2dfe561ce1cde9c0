"""A program that has used up its address space. tests/faults refuses single requests."""


def test_calls_finish_without_any_memory(guest, programs):
    env = {"OPENBLAS_NUM_THREADS": 1}
    alone = guest(programs / "exhausted", preload=False, env=env).succeeded()
    outcome = guest(programs / "exhausted", gpu=True, env=env).succeeded()
    assert outcome.stdout == alone.stdout == "0 wrong\n"
    # Those before the limit and after it.
    outcome.assert_offloaded("dgemm", calls=3)
    assert outcome.offloaded("dgemm") == 3
