"""OpenCL C to PTX with the compiler of NVIDIA's driver, and PTX to machine code with ptxas.

    python -m support.nvidia.compiler [--driver 470] ARCHITECTURE SOURCE [BUILD OPTION...]

prints each kernel's registers, spills and inner loop. Results are kept in .cache/nvidia.
"""

import argparse
import collections
import dataclasses
import fcntl
import hashlib
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
DOWNLOADS = ROOT / ".deps/nvidia"
CACHE = ROOT / ".cache/nvidia"
PTXAS = Path(sysconfig.get_path("purelib")) / "nvidia/cuda_nvcc/bin/ptxas"
# The first to let a static array pass 48 KiB, for a target such as sm_90a. It knows no Pascal.
PTXAS_13 = DOWNLOADS / "ptxas-13"
NVDISASM = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin/nvdisasm"

# What each driver knows, from Pascal on.
ARCHITECTURES = {
    470: ("sm_60", "sm_61", "sm_70", "sm_75", "sm_80", "sm_86"),
    535: ("sm_60", "sm_61", "sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90"),
}


class BuildError(Exception):
    """The compiler or the assembler refused a program. The message is its log."""


def library(driver: int) -> Path:
    return DOWNLOADS / f"compiler-{driver}.so"


def is_installed() -> bool:
    return all(path.exists() for path in (PTXAS, PTXAS_13, NVDISASM, *map(library, ARCHITECTURES)))


def _once(command: list, tool: Path, text: str, suffix: str) -> tuple[Path, str]:
    """The output and the log of `command INPUT -o OUTPUT`, which runs once for all processes."""
    key = repr((tool.name, tool.stat().st_size, command[1:], text))
    stem = CACHE / hashlib.sha256(key.encode()).hexdigest()[:24]
    given, output, log = (stem.with_suffix(end) for end in (".in", suffix, ".log"))
    CACHE.mkdir(parents=True, exist_ok=True)
    with given.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not log.exists():
            given.write_text(text)
            done = subprocess.run(
                [*command, given, "-o", output],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
            )
            if done.returncode != 0:
                raise BuildError(done.stdout or f"{tool.name} ended with {done.returncode}")
            log.write_text(done.stdout)
    return output, log.read_text()


def to_ptx(source: str, options: list[str], architecture: str, driver: int = 535) -> str:
    """What clBuildProgram makes of the source on a GPU of that architecture."""
    standards = [option for option in options if option.startswith("-cl-std=")]
    standard = standards[-1].removeprefix("-cl-std=") if standards else "CL1.2"
    own = ["-cl-nv-arch", architecture, f"-cl-nv-cstd={standard}", "-nv-m64"]
    words = " ".join(own + [option for option in options if option not in standards])
    # In a process of its own, because the compiler ends that when it meets an internal error.
    call = [sys.executable, "-S", "-m", "support.nvidia.nvcli", library(driver).resolve(), words]
    return _once(call, library(driver), source, ".ptx")[0].read_text()


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A kernel's machine code, and what it needs for each work-item and work-group."""

    name: str
    registers: int
    stack_bytes: int
    spill_bytes: int
    static_local_bytes: int
    cubin: Path

    def inner_loop(self) -> collections.Counter[str]:
        """The opcodes of the shortest loop with a barrier and products. From Turing on."""
        listing = subprocess.run(
            [NVDISASM, "--print-code", self.cubin], capture_output=True, text=True, check=True
        ).stdout
        opcodes: list[str] = []
        labels, loops = {}, []
        for line in listing.split(f"\n.text.{self.name}:")[1].split("\t.section")[0].splitlines():
            if label := re.match(r"(\.L\w+):", line):
                labels[label[1]] = len(opcodes)
            elif instruction := re.match(r"\s*/\*\w+\*/\s+(?:@\S+\s+)?(\w+)", line):
                opcodes.append(instruction[1])
                target = re.search(r"\bBRA\b.*`\((\.L\w+)\)", line)
                if target and target[1] in labels:
                    loops.append(collections.Counter(opcodes[labels[target[1]] :]))
        products = ("HMMA", "DMMA", "IMMA", "FFMA", "DFMA")
        inner = [loop for loop in loops if loop["BAR"] and sum(loop[x] for x in products) >= 8]
        return min(inner, key=collections.Counter.total, default=collections.Counter())


def assemble(
    ptx: str, options: list[str], architecture: str | None = None, ptxas: Path = PTXAS
) -> dict[str, Kernel]:
    """The kernels, for the PTX's own target unless another is given."""
    target = architecture or re.findall(r"^\.target\s+(\w+)", ptx, re.MULTILINE)[0]
    # The driver hands this option on.
    limits = [x.removeprefix("-cl-nv") for x in options if x.startswith("-cl-nv-maxrregcount=")]
    cubin, log = _once([ptxas, "-v", "-arch", target, *limits], ptxas, ptx, ".cubin")
    kernels = {}
    for report in log.split("Compiling entry function '")[1:]:
        name = report.partition("'")[0]
        figures = (
            int(found[1]) if (found := re.search(rf"(\d+) {what}", report)) else 0
            for what in ("registers", "bytes stack frame", "bytes spill stores", "bytes smem")
        )
        kernels[name] = Kernel(name, *figures, cubin)
    return kernels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--driver", type=int, choices=ARCHITECTURES, default=535)
    parser.add_argument("--ptx", type=Path, help="write the PTX to this file")
    parser.add_argument("architecture")
    parser.add_argument("source", type=Path, help="OpenCL C without #include, or a .ptx file")
    parser.add_argument("options", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    try:
        ptx = given.source.read_text()
        if given.source.suffix != ".ptx":
            ptx = to_ptx(ptx, given.options, given.architecture, given.driver)
        if given.ptx:
            given.ptx.write_text(ptx)
        kernels = assemble(ptx, given.options, given.architecture)
    except BuildError as error:
        sys.exit(str(error))
    for kernel in kernels.values():
        print(
            f"{kernel.name}: {kernel.registers} registers, {kernel.stack_bytes} bytes of stack, "
            f"{kernel.spill_bytes} spilled, {kernel.static_local_bytes} of static local memory"
        )
        if given.architecture >= "sm_75" and (loop := kernel.inner_loop()):
            mix = ", ".join(f"{count} {opcode}" for opcode, count in loop.most_common())
            print(f"  inner loop of {loop.total()}: {mix}")


if __name__ == "__main__":
    main()
