"""What is said when a library or symbol is missing, and when a library has been rebuilt."""

import pytest

import dse
from tests import jobs
from tests.program.foreign.building import app_library, build

PROGRAM = """
import dse

def program(comm):
    p, y = (p := dse.Program("filling")), p.buffer("y", 4)
    create = dse.CFunction("libouter.so", "void* create(void);")
    fill = dse.CFunction("libouter.so", "int fill(void* state, double* y, int bad)")
    bad = p.categorical("bad", [0, 1])
    p.kernel("fill", fill, writes=y, args=(create().value, bad * comm.rank))
    p.wait(p.allreduce(y, p.buffer("sum", 4)))
    return p
"""
OUTER = """
#include <stdlib.h>
double inner(void);
void* create(void) { return malloc(8); }
int fill(void* state, double* y, int bad) {
  for (int i = 0; i < 4; ++i) y[i] = inner();
  return bad;
}
"""


def inner(folder, value):
    return build(folder / "libinner.so", f"double inner(void) {{ return {value}; }}")


def outer(folder):
    return build(folder / "libouter.so", OUTER, f"-L{folder}", "-linner", "-Wl,-rpath,$ORIGIN")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("mangled", 'mangled C\\+\\+ name _Z7mangledPd. Add extern "C"'),
        ("inner", 'Add extern "C"'),
        ("send", 'Add extern "C"'),  # And not libc's function of that name.
        ("Fortran", r"Fortran name fortran_. Give it bind\(C"),
        ("nothing", "libapp.so has no symbol nothing"),
    ],
)
def test_a_missing_symbol(name, words):
    with pytest.raises(dse.ProgramError, match=f"test_library.py:.*{words}"):
        dse.CFunction(app_library(), f"int {name}(double* x)")


def test_a_library_that_cannot_be_loaded(tmp_path):
    def refusal(library):
        with pytest.raises(dse.ProgramError) as caught:
            dse.CFunction(library, "void* create()")
        return str(caught.value)

    assert "There is no library 'libouter.so' in" in refusal("libouter.so")
    assert "There is no library" in refusal(tmp_path / "libouter.so")
    needed, library = inner(tmp_path, 1), outer(tmp_path)
    needed.unlink()
    assert "needs the library libinner.so, which was not found" in refusal(library)
    unlinked = build(tmp_path / "libunlinked.so", OUTER)
    assert "undefined symbol: inner). Link it to" in refusal(unlinked)
    (tmp_path / "libtext.so").write_text(OUTER)
    assert "It must be a shared library" in refusal(tmp_path / "libtext.so")


def test_a_library_on_the_loaders_path():
    assert dse.CFunction("libm.so.6", "double hypot(double, double);")(3, 4) == 5


def test_a_process_does_not_run_stale_code(tmp_path):
    path = tmp_path / "libstale.so"
    assert dse.CFunction(build(path, "int f(void) { return 1; }"), "int f()")() == 1
    with pytest.raises(dse.ProgramError, match="has changed since this process loaded it"):
        dse.CFunction(build(path, "int f(void) { return 2; }"), "int f()")


@pytest.mark.mpi
@pytest.mark.slow
def test_a_run_outlives_a_status_on_one_rank_and_notices_a_rebuilt_dependency(tmp_path):
    def explore(budget, status=0):
        flags = ["-n", 2, "--backend", "cpu", "--budget", budget, "--out", tmp_path / "run"]
        return jobs.run([*jobs.DSE, "explore", f"{tmp_path}/app.py:program", *flags], status=status)

    (tmp_path / "app.py").write_text(PROGRAM)
    inner(tmp_path, 1), outer(tmp_path)
    explore(4)
    trials = dse.load(tmp_path / "run").trials
    assert {trial["status"] for trial in trials} == {"ok", "failed"}
    for trial in trials:
        assert trial["status"] == "ok" or "rank 1: fill (app.py:9) failed" in trial["message"]
    inner(tmp_path, 1)  # The same code, and the state at another address.
    explore(5)
    inner(tmp_path, 2)
    assert "the library libinner.so changed" in explore(6, status=2).stderr


def test_a_header_gets_its_types_from_those_that_it_includes(tmp_path):
    library = build(tmp_path / "libhalf.so", "float half(float x) { return x / 2; }")
    (tmp_path / "types.h").write_text('#include "half.h"\ntypedef float real; int version();')
    (tmp_path / "half.h").write_text('#include "types.h"\nreal half(real x);')
    assert dse.CFunction(library, tmp_path / "half.h")(3) == 1.5
