"""Reads every #include and holds the parts of the library to the layers they may see."""

import graphlib
import re

import pytest

from support.runtimes import ROOT

PUBLIC = "src/include"
# Each part may include itself and these. The public header holds the status codes and type codes.
COMMON = {PUBLIC, "src/common"}
CORE = COMMON | {"src/core"}
BACKEND = CORE | {"src/sys", "backends/shared"}
ENGINE = BACKEND | {"src/ops", "src/plan", "src/runtime", "src/telemetry"}
ENGINE |= {"backends/host", "backends/opencl"}
MAY_INCLUDE = {
    PUBLIC: set(),
    "src/common": {PUBLIC},
    "src/core": COMMON | {"src/sys"},
    "src/sys": CORE,
    "src/ops": CORE,
    "src/plan": CORE | {"src/runtime"},
    "src/runtime": CORE | {"src/plan", "src/sys"},
    "src/telemetry": CORE | {"src/sys", "src/engine"},
    "backends/shared": BACKEND,
    "backends/host": BACKEND,
    "backends/opencl": BACKEND,
    "src/engine": ENGINE | {"src/api", "src/tools"},
    "src/tools": ENGINE | {"src/engine", "src/api"},
    "src/api": ENGINE | {"src/engine", "src/tools"},
    "src/blas": COMMON,
    "src/cli": COMMON,
    "src/python": COMMON,
    "src/mpi": COMMON,
}
# `tessera bench` runs plain CLBlast as a peer.
MAY_USE_OPENCL = ("backends/opencl/", "src/cli/bench/peers/")

SOURCES = sorted(
    path
    for top in ("src", "backends")
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".c", ".h", ".cpp", ".hpp")
)


def part_of(path):
    return "/".join(path.relative_to(ROOT).parts[:2])


def included_names(path):
    return re.findall(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', path.read_text(), re.MULTILINE)


def included_files(path):
    folders = [path.parent, ROOT / part_of(path), ROOT / "src", ROOT / PUBLIC, ROOT]
    for name in included_names(path):
        found = [folder / name for folder in folders if (folder / name).is_file()]
        yield from (file.resolve() for file in found[:1])


def test_every_part_has_a_rule():
    assert {part_of(path) for path in SOURCES} == set(MAY_INCLUDE)


@pytest.mark.parametrize("part", MAY_INCLUDE)
def test_part_includes_only_what_it_may(part):
    includes = [
        (path, file) for path in SOURCES if part_of(path) == part for file in included_files(path)
    ]
    assert includes
    allowed = MAY_INCLUDE[part] | {part}
    assert [f"{path}: {file}" for path, file in includes if part_of(file) not in allowed] == []


def test_opencl_stays_in_its_backend():
    users = [
        str(path.relative_to(ROOT))
        for path in SOURCES
        if any(name.startswith(("CL/", "OpenCL/", "clblast")) for name in included_names(path))
    ]
    assert users
    assert [name for name in users if not name.startswith(MAY_USE_OPENCL)] == []


def test_no_circular_includes():
    graph = {path: list(included_files(path)) for path in SOURCES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(SOURCES)
