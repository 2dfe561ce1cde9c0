"""clBuildProgram for the test layer's NVIDIA GPU (tests/support/layer/nvidia_programs.cpp).

    python -m support.nvidia.driver ARCHITECTURE DRIVER source|binary OPTIONS < TEXT

Status 3 means that the program was refused, and the output is the log. Otherwise the output has
these lines, and after them the PTX:

    kernel NAME REGISTERS STATIC_LOCAL_BYTES
    layout OPCODE ELEMENT...                    one for each operand
    ptx
"""

import dataclasses
import json
import os
import re
import sys

from support.nvidia import compiler, lanes

REFUSED = 3
# Each driver's compiler and assembler. 580 stands for those of CUDA 13, and borrows its compiler.
TOOLS = {
    "470": (470, compiler.PTXAS),
    "535": (535, compiler.PTXAS),
    "580": (535, compiler.PTXAS_13),
}


def with_planted_fault(source: str) -> str:
    pattern, _, replacement = os.environ.get("TEST_LAYER_NVIDIA_EDIT", "").partition(" => ")
    return re.sub(pattern, replacement, source) if pattern else source


def check_target(target: str, architecture: str) -> None:
    """PTX runs on later GPUs too, unless its target ends with an `a`."""
    number, own = (int(name.removeprefix("sm_").rstrip("a")) for name in (target, architecture))
    if number > own or (target.endswith("a") and number != own):
        raise compiler.BuildError(f"PTX for {target} does not run on {architecture}")


def record(**entry) -> None:
    if path := os.environ.get("TEST_LAYER_NVIDIA_RECORD"):
        with open(path, "a") as file:
            file.write(json.dumps(entry, default=str) + "\n")


def main(architecture: str, driver: str, form: str, options: str) -> int:
    version, ptxas = TOOLS[driver]
    ptx = sys.stdin.read().rstrip("\0")
    try:
        if form == "source":
            ptx = compiler.to_ptx(with_planted_fault(ptx), options.split(), architecture, version)
        if not (target := re.search(r"^\.target\s+(\w+)", ptx, re.MULTILINE)):
            raise compiler.BuildError("the binary is not PTX")
        check_target(target[1], architecture)
        machine = target[1] if target[1].endswith("a") else architecture
        kernels = compiler.assemble(ptx, options.split(), machine, ptxas)
    except compiler.BuildError as error:
        record(event="refusal", options=options, reason=str(error))
        print(error)
        return REFUSED
    built = [dataclasses.asdict(kernel) for kernel in kernels.values()]
    record(event="build", options=options, form=form, target=target[1], kernels=built)
    for kernel in kernels.values():
        print("kernel", kernel.name, kernel.registers, kernel.static_local_bytes)
    for opcode in sorted(set(re.findall(r"\b(?:mma|ldmatrix)\.sync[\w.]+", ptx))):
        for layout in lanes.layouts(opcode):
            print("layout", opcode, *layout)
    print("ptx", ptx, sep="\n", end="")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
