"""Programs outside the checkout build on Tessera through pkg-config, CMake and Meson, and run."""

import json
import re
import shutil

import pytest

from support.pages import blocks_of
from support.runtimes import ROOT

# What the programs of docs/library.md print.
PROGRAMS = {"product": "50\n", "factor": "2 1 3\ncolumn 2\n"}
BLAS_CALLER = """#include <stdio.h>
void cblas_dgemm(int, int, int, int, int, int, double, const double*, int, const double*, int,
                 double, double*, int);
int main(void) {
  double a[] = {1, 2, 3, 4}, c[4];
  cblas_dgemm(101, 111, 111, 2, 2, 2, 1, a, 2, a, 2, 0, c, 2);
  printf("%g\\n", c[3]);
}
"""
MPI_CALLER = """#include <stdio.h>
#include <tessera/tessera_mpi.h>
int main(void) {
  int started = 1;
  MPI_Initialized(&started);
  printf("%d %d %s\\n", started, (int)tessera_mpi_local_count(10, 4, 0, 2, 0),
         tessera_last_error());
}
"""


@pytest.fixture
def project(tmp_path):
    """The files of docs/library.md, and a program for each of the other two libraries."""
    folder = tmp_path / "project"
    folder.mkdir()
    for block in blocks_of("docs/library.md"):
        if block.file_name:
            (folder / block.file_name).write_text(block.text)
    (folder / "blas.c").write_text(BLAS_CALLER)
    (folder / "ranks.c").write_text(MPI_CALLER)
    return folder


def test_pkg_config(output, on_a_device, project, prefix, tmp_path):
    moved = shutil.copytree(prefix, tmp_path / "moved", symlinks=True)
    env = {"PKG_CONFIG_PATH": moved / "lib/pkgconfig", "LD_LIBRARY_PATH": moved / "lib"}

    def build(package, *command):
        flags = output("pkg-config", "--define-prefix", "--cflags", "--libs", package, env=env)
        output(*command, "-Wall", "-Wextra", "-Werror", *flags.split(), env=env, cwd=project)
        return project / "a.out"

    for name, command in [
        ("product", ["cc", "-std=c99", "-pedantic", "product.c"]),
        ("factor", ["c++", "-std=c++17", "-pedantic", "factor.cpp"]),
    ]:
        assert on_a_device(build("tessera", *command), env=env) == PROGRAMS[name]
    assert on_a_device(build("tessera_blas", "cc", "blas.c"), env=env) == "22\n"
    assert output(build("tessera_mpi", "mpicc", "ranks.c"), env=env) == "0 6 \n"
    whole = build("tessera", "cc", "-std=c99", ROOT / "tests/abi/c_interface.c")
    assert output(whole, env=env | {"TESSERA_KERNEL": "packed"}) == ""


def test_cmake_finds_a_moved_tree(output, on_a_device, project, prefix, tmp_path):
    moved = shutil.copytree(prefix, tmp_path / "with a space", symlinks=True)
    with (project / "CMakeLists.txt").open("a") as lists:
        lists.write("""find_package(tessera REQUIRED COMPONENTS blas mpi)
            add_executable(blas blas.c)
            target_link_libraries(blas tessera::blas)
            add_executable(ranks ranks.c)
            target_link_libraries(ranks tessera::mpi)""")
    built = project / "build"
    output("cmake", "-S", project, "-B", built, f"-DCMAKE_PREFIX_PATH={moved}")
    output("cmake", "--build", built)
    for name, printed in (PROGRAMS | {"blas": "22\n"}).items():
        assert on_a_device(built / name) == printed
    assert output(built / "ranks") == "0 6 \n"
    assert f"{moved}/lib/libtessera.so" in output("ldd", built / "product")


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ("0.0.1", None),
        ("0.1...<2", None),
        ("OPTIONAL_COMPONENTS mpi", None),
        ("0.999", "compatible with requested version"),
        ("999", "compatible with requested version"),
        ("0...<0.1", "compatible with requested version"),
        ("COMPONENTS mpi", "has no library for 'mpi'"),
        ("COMPONENTS lapack", "has no library for 'lapack'"),
    ],
)
def test_cmake_refuses_what_is_not_there(run, prefix, tmp_path, asked, complaint):
    """Without a language, CMake finds no MPI."""
    lists = "cmake_minimum_required(VERSION 3.19)\nproject(asks NONE)\n"
    (tmp_path / "CMakeLists.txt").write_text(f"{lists}find_package(tessera {asked} REQUIRED)\n")
    done = run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert (done.returncode != 0) == bool(complaint), done.stderr
    assert not complaint or complaint in " ".join(done.stderr.split())


def test_meson_subproject(output, on_a_device, project, build_dir, copy_checkout):
    copy_checkout(project / "subprojects/tessera")
    options = json.loads(output("meson", "introspect", "--buildoptions", build_dir))
    same = {option["name"]: str(option["value"]).lower() for option in options}
    built, env = project / "build", {"CXX": f"'{ROOT}/tests/abi/same_paths' ccache c++"}
    output(
        "meson",
        "setup",
        built,
        project,
        "--force-fallback-for=tessera",
        f"-Dtessera:werror={same['werror']}",
        "-Dunity=subprojects",
        f"-Dunity_size={same['unity_size']}",
        env=env,
    )
    targets = json.loads(output("meson", "introspect", "--targets", built))
    brought = {one["name"] for one in targets if one["subproject"] and one["build_by_default"]}
    installed = {"tessera", "tessera-probe", "tessera_blas"}
    assert brought <= {"kernel_sources", "tessera_internal", *installed}
    output("ninja", "-C", built, *PROGRAMS, env={"CCACHE_BASEDIR": project})
    for name, printed in PROGRAMS.items():
        assert on_a_device(built / name) == printed
    assert "subprojects/tessera/src/libtessera.so" in output("ldd", built / "product")


@pytest.mark.parametrize("program", ["tessera", "tessera-mpi"])
def test_the_man_page_has_all_of_the_help(run, output, prefix, program):
    def words(text):
        return " ".join(re.findall(r"[^\s,]+", text))

    page = prefix / f"share/man/man1/{program}.1"
    done = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n", page)
    assert (done.returncode, done.stderr) == (0, "")
    general = output(prefix / "bin" / program, "--help")
    commands = re.findall(r"^  (\w+) ", general.split("Commands:")[1].split("\n\n")[0], re.M)
    assert "gemm" in commands
    for command in commands:
        own = output(prefix / "bin" / program, command, "--help")
        entries = re.findall(r"^  \S.*(?:\n   .*)*", own.replace(" REQUIRED", ""), re.M)
        assert [entry for entry in entries if words(entry) not in words(done.stdout)] == []
        assert words(own.splitlines()[0]) in words(done.stdout)
    variables = re.findall(r"`(TESSERA_\w+)` \|", (ROOT / "docs/settings.md").read_text())
    assert variables and [name for name in variables if name not in done.stdout] == []
