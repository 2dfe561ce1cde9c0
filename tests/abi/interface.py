"""Prints abidw's description of the C headers: interface.py INCLUDE_FOLDER

The library's own debug information would not do: the constants are in unnamed enumerations, which
no function refers to. So this describes a library with a variable for each function and constant.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

HEADERS = ("tessera.h", "tessera_mpi.h")
# So that the description is the same under every MPI.
MPI = "typedef struct any_communicator* MPI_Comm;\n"


def code_of(include, header):
    return re.sub(r"/\*.*?\*/", "", (include / "tessera" / header).read_text(), flags=re.S)


def functions_in(code):
    return set(re.findall(r"^TESSERA_API [^(]*?(\w+)\(", code, re.M))


def describe(include):
    code = "".join(code_of(include, header) for header in HEADERS)
    lines = [f"#include <tessera/{header}>" for header in HEADERS]
    lines += [f"__typeof__({name})* function_{name};" for name in sorted(functions_in(code))]
    for name in re.findall(r"\b(TESSERA_\w+) =", code):
        lines.append(f"enum of_{name} {{ value_{name} = {name} }} constant_{name};")
    for name in re.findall(r"^typedef \w+ (\w+);", code, re.M):
        lines.append(f"{name} type_{name};")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mpi.h").write_text(MPI)
        Path(folder, "interface.c").write_text("\n".join([*lines, ""]))
        build = ["cc", "-g", "-shared", "-fPIC", "-I.", "-I", include.resolve(), "interface.c"]
        subprocess.run(build, cwd=folder, check=True)
        portable = ["architecture", "corpus-path", "comp-dir-path", "show-locs", "elf-needed"]
        dump = ["abidw", *(f"--no-{part}" for part in portable), "a.out"]
        return subprocess.check_output(dump, cwd=folder, text=True)


if __name__ == "__main__":
    print(describe(Path(sys.argv[1])), end="")
