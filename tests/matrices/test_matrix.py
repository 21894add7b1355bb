import io
import os
import re

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmread

from dse.errors import InputError
from dse.matrices import read_matrix
from dse.matrices.respelling import Respeller
from tests.inputs.samples import BANNER, SAVED_AS, tar, write, zipped

BASE = BANNER + "% é\n2 2 2\n1 1 1.5e+02\n2 2 2.5e-01\n"
OTHER = BANNER + "1 1 1\n1 1 7\n"
DIAGONAL = [[150, 0], [0, 0.25]]


@pytest.fixture
def read(tmp_path):
    return lambda content: read_matrix(write(tmp_path, content, "my matrix.dat"))


def market(kind, *lines):
    return "\n".join([f"%%MatrixMarket matrix {kind}", *lines, ""])


def npz(**arrays):
    content = io.BytesIO()
    parts = {"format": b"csr", "shape": [2, 2], "indptr": [0, 1, 2], "indices": [0, 1]}
    np.savez(content, **parts | {"data": [150, 0.25]} | arrays)
    return content.getvalue()


FORMS = {name: save(BASE) for name, save in SAVED_AS.items()} | {
    "upper case": BASE.upper(),
    "one percent sign": BASE[1:],
    "double": BASE.replace("real", "double"),
    "cp1252": BASE.encode("cp1252"),
    "comments in the body": BASE.replace("+02\n", "+02 % one, two\n% x\n") + "% end",
    "tabs": BASE.replace(" ", "\t"),
    "padded": BASE.replace(" ", " " * 200),
    "no-break spaces": BASE.replace(" ", "\u00a0"),
    "plus signs": BASE.replace("1 1 ", "+1 +1 +"),
    "fortran": BASE.replace("e+", "D+").replace("e-", "d-"),
    "fortran without the letter": BASE.replace("e+", "+0").replace("e-", "-0"),
    "decimal commas": BASE.replace(".", ","),
    "three decimals after a comma": BASE.replace("1.5e+02", "150,000").replace("2.5e-01", "0,250"),
    "float indices": BASE.replace("1 1 ", "1.000000e+00 1.0 "),
    "dos end mark": BASE + "\x1a",
    "suitesparse": tar({"m/m_b.mtx": OTHER, "m/._m.mtx": "x", "m/m.mtx": BASE, "m/z.mtx": OTHER}),
    "lone member": tar({"README": "x", "a/b.mtx": BASE}, "w"),
    "member named as the archive": tar({"b.mtx": OTHER, "my matrix.mtx": BASE}, "w:xz"),
    "zip": zipped({"readme.html": "x", "b.mtx": BASE}),
    "npz": npz(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_matrix(read, form):
    matrix = read(FORMS[form])
    assert matrix.format == "csr"
    assert matrix.toarray().tolist() == DIAGONAL


@pytest.mark.parametrize(
    ("kind", "lines", "expected"),
    [
        ("coordinate real general", ["1 2 2", "1 1 1", "1 1 2"], [[3, 0]]),
        ("coordinate real general", ["1 2 0"], [[0, 0]]),
        ("coordinate real general", ["0 0 0"], []),
        ("coordinate real general", ["1 2 2", "1 1 -Inf", "1 2 1e999"], [[-np.inf, np.inf]]),
        ("coordinate real symmetric", ["2 2 2", "1 2 3", "1 1 1"], [[1, 3], [3, 0]]),
        ("coordinate pattern skew-symmetric", ["2 2 1", "2 1"], [[0, -1], [1, 0]]),
        ("coordinate complex hermitian", ["2 2 1", "2 1 1 2"], [[0, 1 - 2j], [1 + 2j, 0]]),
        ("coordinate integer general", ["1 2 2", "1 1 3.0", f"1 2 {2**53 + 1}"], [[3, 2**53 + 1]]),
        ("coordinate unsigned-integer general", ["1 1 1", f"1 1 {2**64 - 1}"], [[2**64 - 1]]),
        ("array integer general", ["2 2", "1", "2", "0", "4"], [[1, 0], [2, 4]]),
        ("array real skew-symmetric", ["2 2", "5"], [[0, -5], [5, 0]]),
        ("array real skew-symmetric", ["1 1"], [[0]]),
        ("array real general", ["0 3"], []),
    ],
)
def test_values(read, kind, lines, expected):
    assert read(market(kind, *lines)).toarray().tolist() == expected


def entry(line, field="real"):
    return market(f"coordinate {field} general", "2 2 1", line)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("1 1 1\n", "neither Matrix Market nor"),
        (BANNER + "% only this\n", "ends before its size line"),
        (market("coordinate real"), "line 1: the banner"),
        (market("coordinate real symetric"), "Did you mean 'symmetric'"),
        (market("array pattern general"), "cannot be array pattern"),
        (BANNER + "2 2\n", "line 2: the size line"),
        (BANNER + "2 -2 1\n", "line 2: the size line"),
        (market("coordinate real symmetric", "2 3 0"), "must be square"),
        (BANNER + "2 2 3\n1 1 1\n", "fewer than the 3 entries"),
        (BASE + "\n1 2 3\n", "line 7: there are more entries than"),
        (BANNER + "2 2 0\n1 1 1\n", "line 3: there are more entries than"),
        (entry("0 0 1"), "line 3: an index is outside.* counts from 1"),
        (SAVED_AS["gzip"](entry("0 0 1")), "line 3: an index is outside.* counts from 1"),
        (zipped({"m.mtx": entry("0 0 1")}), "line 3: an index is outside.* counts from 1"),
        (tar({"m.mtx": entry("0 0 1")}), "line 3: an index is outside.* counts from 1"),
        (entry("1 3 1"), "line 3: an index is outside"),
        (entry(f"{2**32 + 1} 1 1"), "line 3: an index .*too large"),
        (entry("1 1.5 2"), "line 3: the index '1.5'"),
        (entry("1 1.5"), "line 3: .* must have 3 fields"),
        (entry("1 1 1 5"), "line 3: .* must have 3 fields"),
        (entry("1 1 5", "pattern"), "line 3: .* must have 2 fields"),
        *[(entry(f"1 1 {v}"), "line 3: the value") for v in ("1e", "1.2.3", "1-5", "0x1", "1\0")],
        *[(entry(f"1 1 {v}", "integer"), "line 3: the value") for v in ("1.5", "1,000")],
        (entry(f"1 1 {2**63}", "integer"), "line 3: .*too large"),
        (entry("1 1 -1", "unsigned-integer"), "line 3: the value"),
        (market("array real general", "1 2", "1"), "cut short"),
        (market("array real general", "1 1", "1", "2"), "more entries"),
        (BASE.encode("utf-16"), "not UTF-8"),
        (entry("1 1 1,234"), "line 3: '1,234' is ambiguous"),
        (market("coordinate real symmetric", "2 2 2", "1 2 3", "2 1 3"), r"entry \(2, 1\)"),
        (market("coordinate real skew-symmetric", "2 2 1", "2 2 3"), r"entry \(2, 2\)"),
        (FORMS["gzip"][:-6], "damaged or cut short"),
        (FORMS["suitesparse"][:-8] + bytes(8), "damaged or cut short"),
        (tar({"README": "x"}), "holds no .mtx file"),
        (tar({"a.mtx": BASE, "b.mtx": BASE}), "several matrices"),
        (tar({"a/a.mtx": BASE, "b/b.mtx": BASE}), "several matrices"),
        (tar({"m/m.mtx": entry("0 0 1")}), r"m/m.mtx'\), line 3"),
        (zipped({"arr_0.npy": ""}), "no sparse matrix"),
        (npz(indices=[0, 2]), "not a sound"),
        (npz(indices=[0, 0.5]), "not a sound"),
        (npz(indptr=[0, 10**6, 0]), "not a sound"),
        (npz(data=np.array([1, None])), "not a sound"),
    ],
    ids=lambda value: re.sub(r"\W+", " ", value[-30:]) if isinstance(value, str) else "packed",
)
def test_a_bad_file_names_itself_and_the_cause(read, content, cause):
    with pytest.raises(InputError, match=f"my matrix.dat.*{cause}"):
        read(content)


def read_pipe(text):
    outlet, inlet = os.pipe()
    os.write(inlet, text.encode())
    os.close(inlet)
    try:
        return read_matrix(f"/dev/fd/{outlet}")
    finally:
        os.close(outlet)


def test_a_pipe_is_read_once_and_still_names_its_line():
    assert read_pipe(BASE).toarray().tolist() == DIAGONAL
    with pytest.raises(InputError, match="line 3: an index is outside"):
        read_pipe(entry("1 3 1"))


LONG = 600_000  # Lines that fill many of the parser's chunks, so that its threads are at work.


def long_market(place=0, line="2 1 0.25000000000000000"):
    lines = ["1 2 0.50000000000000000"] * LONG
    lines[place] = line
    return market("coordinate real general", f"2 2 {LONG}", *lines)


def test_a_long_file(read):
    assert read(long_market()).toarray().tolist() == [[0, (LONG - 1) / 2], [0.25, 0]]


@pytest.mark.parametrize("place", [0, LONG - 1])
@pytest.mark.parametrize(("line", "cause"), [("1 1 x", "the value"), ("3 1 1", "an index")])
def test_a_fault_in_a_long_file_names_its_line(read, place, line, cause):
    with pytest.raises(InputError, match=f"line {place + 3}: {cause}"):
        read(long_market(place, line))


def test_an_interrupt_gets_through_the_parser(read, monkeypatch):
    def interrupt(checker):
        raise KeyboardInterrupt

    monkeypatch.setattr(Respeller, "finish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        read(long_market())


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_matrix(tmp_path / "none.mtx")
    with pytest.raises(InputError, match="is a folder"):
        read_matrix(tmp_path)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_every_layout_of_npz(tmp_path, layout):
    sparse.save_npz(tmp_path / "m.npz", sparse.csr_matrix([[1, 0, 2], [0, 3, 0]]).asformat(layout))
    assert read_matrix(tmp_path / "m.npz").toarray().tolist() == [[1, 0, 2], [0, 3, 0]]


def test_members_are_never_written_to_disk(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read(tar({f"{tmp_path}/out.mtx": BASE})).toarray().tolist() == DIAGONAL
    assert [path.name for path in tmp_path.iterdir()] == ["my matrix.dat"]


@pytest.mark.parametrize(
    ("name", "shape", "entries"),
    [
        ("bcsstk13", (2003, 2003), 83883),
        ("cryg2500", (2500, 2500), 12349),
        ("jagmesh7", (1138, 1138), 7450),
        ("lp_afiro", (27, 51), 102),
        ("matrix_int32", (7, 7), 12),
        ("full_symmetric", (4, 4), 16),
        ("skew_fp64", (6, 6), 20),
        ("1138_bus", (1138, 1138), 4054),
        ("nist_ex1_freeformat", (5, 5), 8),
        ("matrix_coordinate_complex_hermitian", (3, 3), 5),
        ("windows_newlines", (3, 3), 3),
    ],
)
def test_public_matrices(data_dir, name, shape, entries):
    path = data_dir / "matrices" / f"{name}.mtx"
    matrix = read_matrix(path)
    assert (matrix.shape, matrix.nnz) == (shape, entries)
    reference = sparse.csr_array(mmread(io.StringIO(path.read_text())))
    assert np.array_equal(matrix.data, reference.data)
    assert np.array_equal(matrix.indices, reference.indices)
    assert np.array_equal(matrix.indptr, reference.indptr)
