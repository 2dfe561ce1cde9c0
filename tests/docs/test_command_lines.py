"""The indented command lines of the manual, which stand for the reader's own files and devices."""

import json
import os
import re
import shlex
import sys

import numpy as np
import pytest
import safetensors.numpy
import scipy.io

from support.installed import ON_A_DEVICE
from support.pages import PAGES, indented_lines_of
from support.runtimes import ROOT, layer

VARIABLES = r"(?:\w+=(?:\"[^\"]*\"|\S*) +)*"
COMMAND = re.compile(rf"({VARIABLES})(?:tessera|scripts/run) ([a-z]+)\b(.*?)(?: +# .*)?$")
# They take minutes. Given a device that is not there, they end once they have read their arguments.
MEASURING = ("bench", "compare", "tune", "doctor")
ABSENT = "9:9"


def commands_of(page):
    return [found.groups() for line in indented_lines_of(page) if (found := COMMAND.match(line))]


@pytest.fixture
def samples(output, build_dir, tmp_path):
    """A folder with a positive definite matrix under each name that the pages use, and traces."""
    matrix = np.eye(6) + 1
    for name in ("a", "b", "c0", "x", "y"):
        np.save(tmp_path / f"{name}.npy", matrix)
        np.savetxt(tmp_path / f"{name}.csv", matrix, delimiter=",")
        scipy.io.mmwrite(tmp_path / f"{name}.mtx", matrix)
    output("gzip", "--keep", tmp_path / "a.mtx")
    np.savez(tmp_path / "arrays.npz", x=matrix, y=matrix)
    np.savetxt(tmp_path / "table.txt", [range(6), *matrix], "%d")
    weights = dict.fromkeys(["embed.weight", "dense.weight"], matrix)
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    for trace in ("trace.json", "trace-1.json", "trace.rank0.json"):
        product = ["gemm", "a.npy", "b.npy", "--trace", trace]
        output(build_dir / "src/cli/tessera", *product, env=ON_A_DEVICE, cwd=tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)])
def test_tessera_takes_them(run, user_env, build_dir, vendors, samples, page):
    env = user_env | ON_A_DEVICE | layer(build_dir, gpus="a")
    for variables, command, arguments in commands_of(page):
        if command == "run":
            program = shlex.join([sys.executable, "-c", "import numpy as n; n.eye(9) @ n.eye(9)"])
            arguments = re.sub(" -- .*", f" -- {program}", arguments)
        measures = command in MEASURING and not re.search("--(show|reset)", arguments)
        line = f"{variables}tessera {command}{arguments}" + measures * f" --devices {ABSENT}"
        machine = vendors("pocl", "oclgrind") if "1:0" in line else {}
        unset = dict.fromkeys(ON_A_DEVICE) if command == "tune" or "--machine" in line else {}
        done = run("bash", "-c", line, env=env | machine | unset, cwd=samples)
        if measures:
            assert done.returncode == 2 and ABSENT in done.stderr, f"{line}\n{done.stderr}"
        else:
            assert done.returncode == 0, f"{line}\n{done.stderr}"


def test_the_scripts_and_programs_that_they_name_exist(output, build_dir):
    text = "\n".join(line for page in PAGES for line in indented_lines_of(page))
    scripts = set(re.findall(r"(?<![\w/])(?:scripts|\.ci)/[\w./-]+", text))
    assert scripts and [name for name in scripts if not (ROOT / name).exists()] == []
    targets = json.loads(output("meson", "introspect", "--targets", build_dir))
    built = {os.path.relpath(name, build_dir) for target in targets for name in target["filename"]}
    programs = set(
        re.findall(r"(?<![\w/])build/((?:src|tests|benchmarks|examples)/[\w/-]+)(?!\S)", text)
    )
    assert programs and {name for name in programs - built if not (ROOT / name).is_dir()} == set()
