"""Cold starts, fork, exit and damaged caches, each in a process of its own."""

import json
import random

import pytest

from support.targets import FAMILIES, target


@pytest.fixture
def on(vendors, build_dir):
    return lambda family, mode: target(vendors, build_dir, "pthread", family, mode)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("engines", ["one engine", "an engine each"])
def test_cold_start_under_threads(conformance, on, tmp_path, family, engines):
    env = on(family, "auto") | {"TESSERA_CACHE_DIR": tmp_path}
    conformance(case=f"cold start on {engines}", env=env)


def test_cold_start_of_every_routine(conformance, on, tmp_path):
    env = on("packed", "copy") | {"TESSERA_CACHE_DIR": tmp_path}
    conformance(case="cold start on every routine at once", env=env)


@pytest.mark.parametrize("mode", ["copy", "svm"])
def test_lifetime(conformance, on, mode):
    conformance(case="lifetime", env=on("packed", mode))


@pytest.mark.parametrize("mode", ["copy", "svm", "strict"])
def test_matrix_outlives_its_engine(conformance, on, mode):
    conformance(case="a matrix outlives its engine", env=on("packed", mode))


@pytest.mark.parametrize("mode", ["copy", "svm"])
def test_fork(conformance, on, mode):
    conformance(case="fork,a forked child cuts new matrices*", env=on("packed", mode))


def test_thread_cancellation(conformance, on):
    conformance(case="a cancelled thread ends its call first", env=on("packed", "svm"))


def with_numbers(number):
    """Keeps a JSON file's shape, with every measured value replaced; other files become noise."""

    def damage(path):
        if path.suffix != ".json":
            return random.Random(1).randbytes(path.stat().st_size)
        return json.dumps(json.loads(path.read_text(), parse_float=lambda _: number)).encode()

    return damage


def flip_a_middle_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    return bytes(data)


DAMAGE = {
    "emptied": lambda path: b"",
    "truncated": lambda path: path.read_bytes()[: path.stat().st_size // 2],
    "one byte changed": flip_a_middle_byte,
    "other JSON": lambda path: b'[1, {"a": null}]',
    "huge": with_numbers(1e308),
    "negative": with_numbers(-1.0),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_caches_are_rebuilt(conformance, on, tmp_path, damage):
    env = on("packed", "copy") | {"TESSERA_CACHE_DIR": tmp_path, "TESSERA_DEVICES": "0:0"}
    conformance(case="one product", env=env)
    programs = list(tmp_path.glob("programs/*.bin"))
    calibrations = list(tmp_path.glob("calibration/*.json"))
    assert programs and calibrations

    damaged = {path: DAMAGE[damage](path) for path in programs + calibrations}
    for path, data in damaged.items():
        path.write_bytes(data)
    conformance(case="one product", env=env)
    assert [path.name for path, data in damaged.items() if path.read_bytes() == data] == []


def test_cache_that_cannot_be_written(conformance, on, tmp_path):
    (tmp_path / "file").touch()
    env = on("packed", "copy") | {"TESSERA_CACHE_DIR": tmp_path / "file/cache"}
    conformance(case="one product", env=env)
