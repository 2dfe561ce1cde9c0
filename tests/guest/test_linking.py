"""A program that links the drop-in keeps it, and its own BLAS, although the linker drops what it
thinks unneeded."""

import re

import pytest

from support.runtimes import ROOT

# As with Armadillo, the program itself names no routine of the BLAS.
SOURCES = {
    "algebra.c": '#include "guest.h"\nvoid algebra(void) { guest_start(); }\n',
    "indirect.c": "void algebra(void);\nint main(void) { algebra(); return 0; }\n",
    "direct.c": '#include "guest.h"\nint main(void) { guest_start(); return 0; }\n',
    "guest.h": (ROOT / "tests/guest/guest.h").read_text(),
}
CMAKE = """cmake_minimum_required(VERSION 3.16)
project(linking C)
find_package(tessera REQUIRED)
add_library(algebra SHARED algebra.c)
target_link_libraries(algebra PRIVATE openblas)
add_executable(indirect indirect.c)
target_link_libraries(indirect tessera::blas algebra)
add_executable(direct direct.c)
target_link_libraries(direct tessera::blas openblas)
"""
MESON = """project('linking', 'c')
drop_in = dependency('tessera_blas')
blas = meson.get_compiler('c').find_library('openblas')
algebra = shared_library('algebra', 'algebra.c', dependencies: blas)
executable('indirect', 'indirect.c', dependencies: drop_in, link_with: algebra)
executable('direct', 'direct.c', dependencies: [drop_in, blas])
"""
BUILDS = {
    "pkg-config": """mkdir built && cc -shared -fPIC algebra.c -o built/libalgebra.so -lopenblas &&
        link() { cc $LDFLAGS $1.c -o built/$1 $(pkg-config --libs tessera_blas) -Lbuilt $2; } &&
        link indirect -lalgebra && link direct -lopenblas""",
    "cmake": "cmake -B built && cmake --build built",
    "meson": "meson setup built && ninja -C built",
}


@pytest.mark.parametrize("tool", BUILDS)
def test_calls_are_offloaded(output, guest, prefix, user_env, tmp_path, tool):
    for name, text in (SOURCES | {"CMakeLists.txt": CMAKE, "meson.build": MESON}).items():
        (tmp_path / name).write_text(text)
    output("sh", "-c", BUILDS[tool], env=user_env | {"LDFLAGS": "-Wl,--as-needed"}, cwd=tmp_path)
    built = tmp_path / "built"
    libraries = {"LD_LIBRARY_PATH": f"{prefix}/lib:{built}"}
    outcome = guest(built / "indirect", gpu=True, preload=False, env=libraries)
    outcome.succeeded().assert_offloaded("dgemm")
    needed = re.findall(r"NEEDED.*\[(\w+)", output("readelf", "--dynamic", built / "direct"))
    assert needed[:2] == ["libtessera_blas", "libopenblas"]
