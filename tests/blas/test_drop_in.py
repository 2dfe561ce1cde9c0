"""The drop-in library under C programs: its names, error handlers, threads, forks and exit."""

import json
import sys
from pathlib import Path

import netlib
import pytest

HERE = Path(__file__).parent


@pytest.fixture
def caller(preloaded, build_dir):
    """Runs a case of caller.c, which is linked with the library and needs no preloading."""

    def caller(case, env=None, program="caller"):
        env = {"LD_PRELOAD": None, **(env or {})}
        return preloaded(build_dir / "tests/blas" / program, case, env=env)

    return caller


@pytest.fixture(params=["openblas", "reference"])
def underneath(request, drop_in):
    blas = "libopenblas.so.0" if request.param == "openblas" else netlib.folder() / "libblas.so.3"
    return {"LD_PRELOAD": f"{drop_in}:{blas}"}


def test_every_name_on_the_devices(preloaded, forced):
    outcome = preloaded(sys.executable, HERE / "every_name.py", env=forced)
    assert outcome.stats["calls"] == outcome.stats["offloaded"] == int(outcome.stdout) == 342
    assert len(outcome.stats["routines"]) == 34
    outcome.assert_devices_did_the_work()


def test_every_name_passed_on(preloaded):
    outcome = preloaded(sys.executable, HERE / "every_name.py")
    assert outcome.stats["calls"] == int(outcome.stdout) == 342
    assert (outcome.stats["offloaded"], outcome.stderr) == (0, "")


def test_linked_ahead_of_the_system_blas(run, preloaded, drop_in, forced, tmp_path):
    libraries = [f"-L{drop_in.parent}", f"-Wl,-rpath,{drop_in.parent}", "-ltessera_blas"]
    libraries += ["-Wl,--no-as-needed", "-lopenblas", "-pthread"]
    built = run("cc", HERE / "caller.c", "-o", tmp_path / "linked", *libraries)
    assert built.returncode == 0, built.stderr
    unloaded = {"LD_PRELOAD": None}
    preloaded(tmp_path / "linked", "multiply", env=forced | unloaded).assert_devices_did_the_work()
    passed_on = preloaded(tmp_path / "linked", "multiply", env=unloaded).stats
    assert (passed_on["calls"], passed_on["devices"][0]["tasks"]) == (1, 0)


def test_a_small_call_goes_to_the_programs_own_blas(run, caller, drop_in, tmp_path):
    (tmp_path / "own.c").write_text('#include <stdio.h>\nvoid dgemm_(void) { puts("own"); }\n')
    assert run("cc", "-shared", "-fPIC", "own.c", "-o", "own.so", cwd=tmp_path).returncode == 0
    outcome = caller("overlap", {"LD_PRELOAD": f"{drop_in}:{tmp_path}/own.so"})
    assert outcome.stdout == "own\n3\n"


def test_a_call_that_the_engine_refuses_is_passed_on(caller, forced):
    outcome = caller("overlap", forced)
    assert (outcome.stdout, outcome.stderr, outcome.stats["offloaded"]) == ("18\n", "", 0)


def test_wrong_arguments_of_missing_routines_reach_the_programs_handlers(caller, underneath):
    outcome = caller("wrong-arguments", underneath, "caller_with_handlers")
    assert outcome.stdout.splitlines() == [
        "xerbla 'DGEMMT' 13",
        "xerbla 'DSYRK ' 4",
        "cblas_xerbla 'cblas_dsyrk' 8",
    ]


def test_wrong_arguments_of_missing_routines_reach_openblas_handler_which_returns(caller):
    lines = [line.split() for line in caller("wrong-arguments").stdout.splitlines()]
    assert [(words[4], words[7]) for words in lines] == [
        ("DGEMMT", "13"),
        ("DSYRK", "4"),
        ("cblas_dsyrk", "8"),
    ]


def test_calls_are_offloaded_after_a_handler_has_jumped_away(caller, underneath, forced):
    outcome = caller("jump", underneath | forced, "caller_with_handlers")
    assert outcome.stdout.startswith("xerbla 'DGEMM ") and outcome.stdout.count("\n") == 1
    outcome.assert_devices_did_the_work()


def test_threads_make_the_first_call_at_once(caller, forced):
    outcome = caller("race", forced)
    assert outcome.counts("calls") == outcome.counts("offloaded") == {"dgemm": 80}
    outcome.assert_devices_did_the_work()


def test_threads_count_every_call_once(caller, underneath):
    assert caller("race", underneath).counts("calls") == {"dgemm": 80}


def test_a_forked_child_leaves_its_parents_stats_alone(caller, forced):
    outcome = caller("fork", forced)
    assert outcome.counts("calls") == outcome.counts("offloaded") == {"dgemm": 2}


def test_a_forked_child_stays_on_the_host(caller, forced, tmp_path):
    caller("fork", forced | {"TESSERA_STATS": tmp_path / "process-%p.json"})
    stats = [json.loads(path.read_text()) for path in tmp_path.glob("process-*.json")]
    child, parent = sorted((one["routines"]["dgemm"] for one in stats), key=lambda r: r["calls"])
    assert (child["calls"], child["kept"]["forked"], parent["offloaded"]) == (1, 1, 2)


def test_fork_beside_a_busy_thread(caller, forced):
    assert caller("fork-while-busy", forced).stats["offloaded"] > 0


@pytest.mark.parametrize("attempt", range(3))
def test_exit_beside_a_busy_thread(caller, forced, attempt):
    outcome = caller("exit-while-busy", forced)
    assert (outcome.stdout, outcome.stderr) == ("multiplied at exit\n", "")
    outcome.assert_devices_did_the_work()


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("TESSERA_MEMORY", "fast", "TESSERA_MEMORY is 'fast', but must be auto, copy or svm"),
        ("TESSERA_DEVICES", "7:7", "7:7"),
        ("TESSERA_STATS", "missing/stats.json", "cannot write"),
    ],
)
def test_a_wrong_setting_is_reported_once(caller, variable, value, cause):
    for case, result in (("race", ""), ("fork", ""), ("triangle", "7 10 0 22\n")):
        outcome = caller(case, {variable: value})
        (message,) = outcome.stderr.splitlines()
        assert cause in message and message.endswith("carries on with its own BLAS")
        assert outcome.stdout == result


def test_a_program_without_blas_calls_loads_nothing_more(preloaded):
    outcome = preloaded("cat", "/proc/self/maps", env={"TESSERA_MEMORY": "fast"})
    assert "libtessera_blas" in outcome.stdout
    assert not any(name in outcome.stdout for name in ("libtessera.so", "OpenCL", "libstdc++"))
    assert (outcome.stderr, outcome.stats) == ("", None)
