"""Which lane holds which element of a matrix instruction, by the headers of NVIDIA's CuTe.

They are read from the CUTLASS wheel, so that no layout that the tests rely on is Tessera's own.
"""

import ast
import functools
import importlib
import re
import sys
import zipfile

from support.nvidia.compiler import DOWNLOADS

LANES = 32
HEADERS = "cutlass_library/source/include/cute"
GENERATIONS = {"mma": ("sm75", "sm80", "sm90"), "copy": ("sm75",)}


def wheel():
    return next(DOWNLOADS.glob("nvidia_cutlass-*.whl"), None)


@functools.cache
def _headers(pattern: str, kind: str) -> str:
    with zipfile.ZipFile(wheel()) as files:
        names = (f"{HEADERS}/{pattern.format(kind, each)}" for each in GENERATIONS[kind])
        return "".join(files.read(name).decode() for name in names)


def _atom(opcode: str, kind: str) -> str:
    """The struct that issues the instruction. CuTe orders the modifiers of ldmatrix otherwise."""
    same = sorted if kind == "copy" else list
    for struct in _headers("arch/{}_{}.hpp", kind).split("\nstruct ")[1:]:
        issued = re.search(r'"((?:mma|ldmatrix)\.sync[\w.]+)', struct)
        if issued and same(issued[1].split(".")) == same(opcode.split(".")):
            return struct.split()[0]
    raise LookupError(f"CuTe has no {opcode}")


def _layout(atom: str, member: str, kind: str):
    """A member of the atom's traits, as a function of a lane and a value's number."""
    traits = _headers("atom/{}_traits_{}.hpp", kind)
    if alias := re.search(rf"using (\w+) += SM90::{atom};", traits):
        atom = alias[1]
    base, body = re.search(
        rf"struct \w+_Traits<{atom}>\s*(?::\s*\w+<(\w+)>\s*)?{{(.*?)}};", traits, re.DOTALL
    ).groups()
    if not (found := re.search(rf"using {member} +=\s*([^;]+);", body)):
        return _layout(base, member, kind)
    if not found[1].startswith("Layout<"):
        found = re.search(rf"using {found[1]} +=\s*([^;]+);", traits)
    numbers = re.sub(r"[A-Za-z_\s]", "", found[1]).replace("<", "(").replace(">", ")")
    if str(wheel()) not in sys.path:
        sys.path.append(str(wheel()))
    return importlib.import_module("pycute").Layout(*ast.literal_eval(numbers))


def _table(layout, step: int = 1) -> list[int]:
    values = range(0, layout.size() // LANES, step)
    return [layout(lane, value) // step for lane in range(LANES) for value in values]


def layouts(opcode: str) -> list[list[int]]:
    """What tests/support/ptx/ptx.hpp calls the instruction's layouts."""
    if opcode.startswith("mma"):
        atom = _atom(opcode, "mma")
        return [_table(_layout(atom, f"{operand}Layout", "mma")) for operand in "ABC"]
    # These count bits.
    atom = _atom(opcode, "copy")
    named, held = (_table(_layout(atom, f"{end}Layout", "copy"), 16) for end in ("Src", "Dst"))
    return [[named.index(element) for element in held]]
