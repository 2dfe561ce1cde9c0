"""Text tables are read as their writer meant or refused with the cause; flags decide."""

import csv
import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest

FRACTIONS = np.array([[1.5, -2.25, 3.0], [4.0, 5.125, 0.5], [-7.5, 8.0, 0.25]])
WHOLE = np.array([[1, 2, 3], [4, 5, 6], [9, 8, 7]])


@pytest.fixture
def command(tessera, tmp_path):
    def command(*words, **options):
        return tessera(*words, "--devices", "host", cwd=tmp_path, **options)

    return command


@pytest.fixture
def attempt(command, tmp_path):
    """The matrix in a file, by its product with an identity, or else the message."""

    def attempt(name, columns, *flags):
        np.save(tmp_path / "eye.npy", np.eye(columns))
        done = command("gemm", name, "eye.npy", "--json", *flags)
        if done.returncode == 0:
            return json.loads(done.stdout)["values"]
        assert (done.returncode, done.stdout) == (2, "") and f"{name}: line " in done.stderr
        return done.stderr

    return attempt


FRAMES = {
    "fractions": pd.DataFrame(FRACTIONS),
    "integers": pd.DataFrame(WHOLE),
    "mixed": pd.DataFrame({0: [1, 1], 1: [2.5, 5.5], 2: [3.5, 6.5]}),
    "one column": pd.DataFrame(FRACTIONS[:, :1]),
    "one row": pd.DataFrame(FRACTIONS[:1]),
    "words": pd.DataFrame(FRACTIONS, list("wxy"), list("abc")),
    "named counter": pd.DataFrame(FRACTIONS, columns=list("abc")).rename_axis("sample"),
    "doses": pd.DataFrame(FRACTIONS, list("wxy"), [5, 10, 20]).rename_axis("gene"),
    "years": pd.DataFrame(WHOLE, list("wxy"), [2010, 2015, 2020]),
}


@pytest.mark.parametrize("name", FRAMES)
@pytest.mark.parametrize(
    "dialect", [{}, {"sep": " "}, {"sep": "\t", "quoting": csv.QUOTE_NONNUMERIC}], ids=str
)
def test_pandas_with_or_without_its_labels(attempt, tmp_path, name, dialect):
    frame = FRAMES[name]
    expected, columns = frame.to_numpy().tolist(), frame.shape[1]
    for header, index in itertools.product([True, False], repeat=2):
        frame.to_csv(tmp_path / "a.csv", header=header, index=index, **dialect)
        found = attempt("a.csv", columns)
        if found == expected:
            continue
        assert isinstance(found, str) and re.search("--header|--row-names", found), (header, index)
        flags = [
            "--header" if header else "--no-header",
            "--row-names" if index else "--no-row-names",
        ]
        assert attempt("a.csv", columns, *flags) == expected, (header, index)


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("index", [True, False])
def test_pandas_row_of_missing_values(attempt, tmp_path, row, index):
    frame = FRAMES["words"].copy()
    frame.iloc[row] = np.nan
    frame.to_csv(tmp_path / "a.csv", index=index)
    assert re.search(f"line {row + 2}: .*cell is empty.* nan", attempt("a.csv", 3))


@pytest.mark.parametrize("place", [np.s_[0, :], np.s_[1, :], np.s_[:, 0], np.s_[:, 1], np.s_[:, 2]])
@pytest.mark.parametrize("name", ["words", "fractions"])
def test_pandas_missing_values_between_spaces(attempt, tmp_path, name, place):
    frame = FRAMES[name].copy()
    frame.iloc[place] = np.nan
    for index in True, False:
        frame.to_csv(tmp_path / "a.txt", sep=" ", index=index)
        assert re.search(" is empty.* nan", attempt("a.txt", 3, "--header")), index


@pytest.mark.parametrize("options", [{}, {"fmt": "%g"}, {"fmt": "%d", "delimiter": ","}])
@pytest.mark.parametrize("matrix", [WHOLE, np.eye(3), np.arange(9).reshape(3, 3)])
def test_numpy_savetxt(attempt, tmp_path, matrix, options):
    np.savetxt(tmp_path / "a.txt", matrix, **options)
    like_pandas = options and matrix[0].tolist() == [0, 1, 2]
    if like_pandas:
        assert "--no-header" in attempt("a.txt", 3)
    assert attempt("a.txt", 3, *(["--no-header"] if like_pandas else [])) == matrix.tolist()


@pytest.mark.parametrize("below", [[[3, 4, 5]], [[1, 5, 6], [2, 7, 8]], []])
def test_result_of_the_first_release_opens_whole(attempt, tmp_path, below):
    rows = [[0, 1, 2], *below]
    (tmp_path / "c.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    assert attempt("c.csv", 3, "--no-header") == rows


@pytest.mark.parametrize("name", ["c.csv", "c.tsv", "c.txt", "c.dat", "c.csv.gz"])
def test_result_that_looks_like_labels_reads_back_with_no_flag(command, attempt, tmp_path, name):
    matrix = np.add.outer(np.arange(3), np.arange(3))
    np.save(tmp_path / "a.npy", matrix)
    np.save(tmp_path / "b.npy", np.eye(3))
    assert command("gemm", "a.npy", "b.npy", "-o", name).returncode == 0
    assert attempt(name, 3) == matrix.tolist()
    assert (
        np.loadtxt(tmp_path / name, delimiter="," if "csv" in name else None).tolist()
        == matrix.tolist()
    )


@pytest.fixture
def tables(tmp_path):
    (tmp_path / "a.csv").write_text("0,1\n2,1\n1,3\n")
    (tmp_path / "named.csv").write_text("Title\n\n,u,v\np,4,2\nq,2,5\n")


@pytest.mark.usefixtures("tables")
@pytest.mark.parametrize(
    ("words", "result"),
    [
        ("gemm --header a.csv a.csv", "5,5\n5,10\n"),
        ("gemm a.csv a.csv --no-header=A --header=B", "1,3\n5,5\n5,10\n"),
        ("gemm a.csv a.csv --no-header=a --header", "1,3\n5,5\n5,10\n"),
        ("gemm a.csv a.csv --c a.csv --header=B --no-header=A,C0", "1,4\n7,6\n6,13\n"),
        ("gemm a.csv a.csv --header --row-names=B", "5\n10\n"),
        ("solve a.csv a.csv --header", "1,0\n0,1\n"),
        ("cholesky named.csv --header --row-names", "2,0\n1,2\n"),
    ],
)
def test_flags_for_all_operands_or_for_some(command, words, result):
    assert command(*words.split()).stdout == result


@pytest.mark.usefixtures("tables")
@pytest.mark.parametrize(
    ("words", "part"),
    [
        ("gemm a.csv a.csv --header=A", "--header=B or --no-header=B"),
        ("solve named.csv a.csv", "--header=B or --no-header=B"),
        ("gemm a.csv a.csv --header --no-header", "contradict"),
        ("cholesky a.csv --row-names=B", "--row-names is 'B', but must stand alone or name"),
        ("gemm - - --header=A --no-header=B", "can be read only once"),
    ],
)
def test_flags_that_leave_a_question(command, words, part):
    done = command(*words.split(), input="1,2\n3,4\n")
    assert (done.returncode, done.stdout) == (2, "") and part in done.stderr


@pytest.mark.usefixtures("tables")
@pytest.mark.parametrize("name", ["gemm", "solve"])
def test_log_and_json_tell_the_labels(command, name):
    done = command(name, "named.csv", "a.csv", "--header=B", "--json", "--log", "info")
    assert json.loads(done.stdout)["labels"] == {
        "A": {
            "file": "named.csv",
            "title_lines": [1],
            "header_lines": [3],
            "row_name_columns": [1],
        },
        "B": {"file": "a.csv", "title_lines": [], "header_lines": [1], "row_name_columns": []},
    }
    line = "A, named.csv, is a 2x2 matrix; titles: line 1; header: line 3; row names: column 1"
    assert f"tessera: {line}\n" in done.stderr
    assert line in command(name, "named.csv", "named.csv", env={"TESSERA_LOG": "debug"}).stderr
    assert "titles" not in command(name, "named.csv", "named.csv").stderr
