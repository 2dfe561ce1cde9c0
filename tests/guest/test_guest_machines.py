"""The machines of conftest.py are what the other tests here take them for."""


def test_by_default_pocl_is_left_unused(guest, programs):
    outcome = guest(programs / "products", 300).succeeded()
    assert (outcome.stdout, outcome.stderr) == ("right\n", "")
    outcome.assert_no_device_used()


def test_by_default_a_posing_gpu_gets_all_of_every_product(python_guest):
    outcome = python_guest("start(); product(129); product(300)", gpu=True).succeeded()
    outcome.assert_offloaded("dgemm", calls=3)
    (device,) = outcome.devices()
    assert (device["memory"], device["flops"]) == ("copy", 2 * (256**3 + 129**3 + 300**3))
    assert outcome.stderr == ""


def test_it_does_so_in_the_other_types(python_guest):
    program = "start()\nfor t in 'fFD': np.ones((200, 200), t) @ np.ones((200, 200), t)"
    outcome = python_guest(program, gpu=True).succeeded()
    assert [outcome.offloaded(f"{letter}gemm") for letter in "sdcz"] == [1, 1, 1, 1]
    (device,) = outcome.devices()
    assert device["flops"] == 2 * 256**3 + (2 + 8 + 8) * 200**3
