import gzip
import io
import subprocess
import sys
import tarfile
import tracemalloc

import numpy as np
import pytest

from dse.errors import InputError
from dse.matrices import read_matrix
from dse.records.source import read_source
from tests.inputs.samples import BANNER, table_row, write, zipped


def endless(start, repeated):
    """About 4 GiB when unpacked."""
    filler = repeated * (2**22 // len(repeated))
    return gzip.compress(start) + gzip.compress(filler) * 1000


def tar_header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def lying_npz():
    def array(values):
        np.save(content := io.BytesIO(), values)
        return content.getvalue()

    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    np.lib.format.write_array_header_1_0(data := io.BytesIO(), header)
    return zipped(
        {"format.npy": array(b"csr"), "shape.npy": array([2, 2]), "data.npy": data.getvalue()}
    )


def sized(line):
    return f"{BANNER}{line}\n1 1 1\n".encode()


MATRICES = {
    "entries": (lambda: sized(f"9 9 {10**15}"), "GiB of memory"),
    "entries that would fit": (lambda: sized(f"9 9 {2 * 10**7}"), "cut short"),
    "rows": (lambda: sized(f"{10**12} 9 1"), "limit is 2,147,483,647"),
    "rows that would fit": (lambda: sized(f"{10**8} 9 1"), "rows for each entry"),
    "array": (lambda: sized("9999999 9999999").replace(b"coordinate", b"array"), "of memory"),
    "npz": (lying_npz, "more than it holds"),
    "line": (lambda: b"x" * (3 << 20), "line longer than"),
    "header": (lambda: BANNER + "% a comment of some length\n" * 700_000, "header longer"),
    "blank lines": (lambda: sized("9 9 2") + b"\n" * 2_000_000, "blank and comment lines"),
    "surplus": (lambda: sized("9 9 2") + b"1 1 1\n" * 2_000_000, "more entries"),
    "body": (lambda: endless(sized(f"9 9 {10**7}"), b"1 1 1.0000000000000000\n"), "times its size"),
    "member": (lambda: endless(tar_header("x", 2**60), b"\0"), "times its size"),
    "member that is not there": (lambda: tar_header("x", 2**60), "cut short"),
    "member's name": (lambda: endless(tar_header("x", 2**40, b"L"), b"x"), "times its size"),
}


@pytest.mark.parametrize("case", MATRICES)
def test_a_lie_or_a_file_without_end_is_refused_in_little_memory(tmp_path, case):
    make, cause = MATRICES[case]
    path = write(tmp_path, make())
    read_matrix(write(tmp_path, sized("9 9 1"), "loads the modules"))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read_matrix(path)
        assert tracemalloc.get_traced_memory()[1] < 500 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("repeated", "cause"),
    [
        ("x", "line longer than"),
        ("\n", "not rows"),
        (table_row([{"name": "a" * 300}]), "times its size"),
        ("".join(table_row([{"name": "a" * 300}], 1, n) for n in range(9999)), "256 MiB"),
    ],
    ids=["line", "blank lines", "one row", "many rows"],
)
def test_a_table_without_end_is_refused(tmp_path, repeated, cause):
    content = repeated * (3 << 20) if len(repeated) == 1 else endless(b"", repeated.encode())
    with pytest.raises(InputError, match=cause):
        read_source(write(tmp_path, content))


def test_a_header_is_held_against_the_memory_cap_and_importing_loads_no_scipy(tmp_path):
    script = """
import resource, sys
from dse import matrices
from dse.inputs import parsing
from dse.records import tenzing
assert "scipy" not in sys.modules
import scipy.io
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
matrices.read_matrix(sys.argv[1])
"""
    command = [sys.executable, "-c", script, write(tmp_path, sized(f"9 9 {10**8}"))]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert "InputError" in ended.stderr
    assert "limited to 2.0 GiB" in ended.stderr
