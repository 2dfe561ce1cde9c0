"""An NVIDIA GPU for the tests: the vendor's compiler builds, and an interpreter runs the PTX."""

import json

import pytest

from support import runtimes
from support.nvidia import compiler, lanes


class Gpu:
    """The variables that put a program on the GPU, and the record of what it did there."""

    def __init__(self, build, folder, name, **layer_jobs):
        self.record = folder / "record.jsonl"
        self.env = {
            **runtimes.layer(build, nvidia=name, nvidia_record=self.record, **layer_jobs),
            "POCL_DEVICES": "pthread",
            "TESSERA_CACHE_DIR": folder / "cache",
            "TESSERA_DEVICES": "gpu",
            "TESSERA_MEMORY": "copy",
            "TESSERA_TIMEOUT": 600,
        }

    def events(self, kind):
        entries = map(json.loads, self.record.read_text().splitlines())
        return [entry for entry in entries if entry["event"] == kind]

    def launches(self, kernel, *options):
        """Those of programs that were built with all of these options."""
        return [
            launch
            for launch in self.events("launch")
            if launch["kernel"] == kernel and set(options) <= set(launch["options"].split())
        ]

    def machine_code(self, kernel, *options):
        """What ptxas made of each such program that was launched, by its options."""
        launched = {launch["options"] for launch in self.launches(kernel, *options)}
        return {
            build["options"]: compiler.Kernel(**built)
            for build in self.events("build")
            for built in build["kernels"]
            if build["options"] in launched and built["name"] == kernel
        }


@pytest.fixture
def nvidia(build_dir, tmp_path_factory):
    """nvidia("sm_89") or nvidia("sm_75:470") is a GPU on which nothing has run yet."""
    if not compiler.is_installed() or not lanes.wheel():
        runtimes.unavailable("NVIDIA's compilers are not installed: run scripts/setup --tests")
    return lambda name, **jobs: Gpu(build_dir, tmp_path_factory.mktemp("gpu"), name, **jobs)
