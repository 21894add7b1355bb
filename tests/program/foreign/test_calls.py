"""C functions as ops: what they are given, what is refused, and what a status does."""

import ctypes
import platform
import random
from functools import partial

import numpy as np
import pytest

import dse
from dse.execute.backends.choose import choose_executor
from dse.execute.c_calls import bind_c
from dse.measure import sampling
from dse.program.foreign.calls import c_calls
from dse.program.planning.plan import finish
from dse.space.encoding import arrange
from tests.measure.benches import open_bench, verdict
from tests.program.foreign.building import app, app_library, build

X = np.arange(1.0, 7)
executors = pytest.mark.parametrize("executor", ["native", "python"])


class Line(ctypes.Structure):
    _fields_ = (("slope", ctypes.c_double), ("offset", ctypes.c_float))


def doubling(function, args, host=False, given=X):
    p = dse.Program("doubling")
    x, y = p.input("x", given, host=host), p.buffer("y", X.size, host=host)
    (p.host if host else p.kernel)("double", function, reads=x, writes=y, args=args)
    p.expect(y, 2 * X)
    return p


def tuned_inside_a_struct():
    p = dse.Program("tuned")
    x, y, half = p.input("x", X), p.buffer("y", X.size), p.categorical("half", [1])
    p.kernel("double", app("line"), reads=x, writes=y, args=(X.size, (2 * half, 0)))
    p.expect(y, 2 * X)
    return p


def viewing():
    p = dse.Program("viewing")
    y = p.buffer("y", X.size)
    p.kernel("double", app("from_view"), writes=y, args=((X.ctypes.data, (2, 3)),))
    p.expect(y, 2 * X)
    return p


RIGHT = {
    "numbers before pointers": lambda: doubling(app("scale"), (X.size, 2)),
    "a host op": lambda: doubling(app("scale"), (X.size, 2), host=True),
    "the output first": lambda: doubling(app("backwards", order=("in", "out")), (X.size,)),
    "a struct as a tuple": lambda: doubling(app("line"), (X.size, (2, 0))),
    "a struct as a dict": lambda: doubling(app("line"), (X.size, {"offset": 0, "slope": 2})),
    "a struct from ctypes": lambda: doubling(app("line"), (X.size, Line(2, 0))),
    "a struct from set-up": lambda: doubling(app("line"), (X.size, app("line_through")(0, 2))),
    "a struct with a pointer": viewing,
    "a parameter in a struct": tuned_inside_a_struct,
    "references and text": lambda: doubling(app("by_reference"), (X.size, (2, 0), "go")),
}


@executors
@pytest.mark.parametrize("case", RIGHT)
def test_right_answers_with_no_python_in_the_loop(executor, case):
    with open_bench(executor, RIGHT[case]()) as (bench, space):
        assert verdict(bench, arrange(space)) == ""
        assert bench.bind(arrange(space)).called_back == ()


def test_a_complex_array_fits_a_pair_of_its_own_width():
    step = dse.CFunction(
        app_library(), "typedef double pair[2]; void backwards(pair*, double2*, long)"
    )
    step(target := np.zeros(1, complex), np.array([1 + 2j]), 2)
    assert target == 2 + 4j
    with pytest.raises(dse.ProgramError, match="complex64"):
        step(np.zeros(2, np.complex64), target, 2)


def test_set_up_may_return_an_address_as_ctypes_does():
    library = ctypes.CDLL(app_library())
    library.solver_create.restype = ctypes.c_void_p
    solver, p = library.solver_create(X.size), dse.Program("state")
    field = p.borrow("field", app("solver_field")(solver), X.size)
    step = dse.CFunction(library, "void solver_step(void* solver, const double* x)")
    p.kernel("step", step, reads=p.input("x", X), args=(solver,))
    with open_bench("native", p) as (bench, space):
        bench.bind(arrange(space)).run(3)
    assert (field.borrowed == 1 + 3 * X).all()


def with_gaps():
    p = dse.Program("gaps")
    x, y = p.input("x", np.ones((4, 4))), p.buffer("y", 4)
    p.kernel("k", app("scale"), reads=x.part("left", np.s_[:, :1]), writes=y, args=(4, 2))


def declared(text, *args):
    return doubling(dse.CFunction(app_library(), text), args)


def records(fields):
    text = "struct P { double x, v; int id; }; int scale(const P* in, double* out)"
    return doubling(dse.CFunction(app_library(), text), (), given=np.zeros(6, fields))


REFUSED = {
    "{float64 x, float64 v, int32 id} in 24 bytes, but .* in 20 bytes. .*align=True": lambda: (
        records([("x", "f8"), ("v", "f8"), ("id", "i4")])
    ),
    r"of {float64 v, float64 x, int32 id} in 24 bytes\.$": lambda: records(
        np.dtype([("v", "f8"), ("x", "f8"), ("id", "i4")], align=True)
    ),
    r"double \(test_calls.py:\d+\) cannot call scale. It has 4 parameters besides its stream, but "
    "is given 3": lambda: doubling(app("scale"), (6,)),
    r"\(const real \*x\) points to float64, but is given the buffer 'x' of float32": lambda: (
        doubling(app("scale"), (6, 2), given=X.astype(np.float32))
    ),
    "is a const pointer, but is given the buffer 'y', which the op writes.*dse.writes": lambda: (
        doubling(app("backwards"), (6,))
    ),
    r"\(size_t n\) cannot hold -1": lambda: doubling(app("scale"), (-1, 2)),
    "has the members slope, offset": lambda: doubling(app("line"), (6, (2,))),
    "at offset, cannot hold 'a'": lambda: doubling(app("line"), (6, (2, "a"))),
    "a view with gaps": with_gaps,
    "is given 3 .* borrow": lambda: doubling(app("solver_step"), (None,)),
    "Only a borrowed buffer": lambda: doubling(app("solver_step", order=("x", None)), (None,)),
    "at data, is given the buffer 'b'": lambda: app("from_view")(
        (dse.Program("p").buffer("b", 6), (2, 3)), X
    ),
    "Did you mean 'out'": lambda: doubling(app("backwards", order=("in", "otu")), (6,)),
    "is not a pointer, but is given the buffer": lambda: declared("int scale(double* x, int y)"),
    "needs a buffer.* given 1.5": lambda: declared("int scale(double*, double*, double*)", 1.5),
    "one definition of real": lambda: declared("int scale(real* x, real* y)"),
    "one definition of index": lambda: declared("int scale(double*, double*, index n)", 3),
    "returns real, a type": lambda: declared("real scale(double*, double*)"),
    "returns a struct": lambda: declared("struct S {int a;}; S scale(double*, double*)"),
    "needs 8 elements": lambda: declared("int scale(double x[2][4], double* y)"),
    r"\(Solver \*solver\) is given a pointer to Mesh": lambda: app("solver_field")(
        app("mesh_create")()
    ),
    "has 1 parameters, but is given 0": lambda: app("solver_create")(),
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_come_as_the_program_is_written(words):
    with pytest.raises(dse.ProgramError, match=words):
        REFUSED[words]()


@executors
@pytest.mark.parametrize("host", [False, True])
@pytest.mark.parametrize("calls_before", [0, 20])  # In the check, and in the timing.
def test_a_status_fails_its_trial_alone(executor, host, calls_before, monkeypatch):
    # A busy machine would else stop sampling before the call that fails.
    monkeypatch.setattr(sampling, "MIN_SAMPLES", calls_before + 3)
    monkeypatch.setattr(sampling, "SETTLED_SAMPLES", calls_before + 20)
    p = dse.Program("failing")
    y, when = p.buffer("y", 4, host=host), p.categorical("when", [calls_before, -1])
    add = p.host if host else p.kernel
    add("solve", app("fail_when"), writes=y, args=(4, when, app("solver_create")(0)))
    p.expect(y, 1)
    with open_bench(executor, p) as (bench, space):
        trial = bench.measure(arrange(space))
        assert trial.status == "failed"
        assert "solve (test_calls.py:" in trial.message
        assert "fail_when returned status 7" in trial.message
        assert verdict(bench, arrange(space, {"when": -1})) == ""


@executors
def test_a_wide_status_is_not_cut_short(executor):
    p = dse.Program("wide")
    p.kernel("k", app("wide_status"), writes=p.buffer("y", 1))
    with open_bench(executor, p) as (bench, space):
        assert f"status {2**40}" in bench.measure(arrange(space)).message


def random_function(rng, name):
    """C code that writes down every number that it is passed, and values to pass."""
    scalars = ["signed char", "unsigned short", "int", "long", "float", "float", "double", "double"]
    types, parameters, members, values = "", [], [], []
    for place in range(rng.randrange(1, 14)):
        if rng.random() < 0.5:
            kind = rng.choice(scalars)
            parameters.append(f"{kind} p{place}")
            members.append(f"p{place}")
            values.append(rng.randrange(1, 99) * (1 if "unsigned" in kind else -1))
            continue
        fields = [(rng.choice(scalars), rng.choice([1, 1, 2])) for _ in range(rng.randrange(1, 4))]
        body = "".join(f"{kind} m{i}[{n}];" for i, (kind, n) in enumerate(fields))
        types += f"typedef struct {{ {body} }} {name}_{place};\n"
        parameters.append(f"{name}_{place} p{place}")
        members += [f"p{place}.m{i}[{j}]" for i, (_, n) in enumerate(fields) for j in range(n)]
        values.append([[rng.randrange(1, 99) for _ in range(n)] for _, n in fields])
    body = "".join(f"*out++ = {member};" for member in members)
    return f"{types}void {name}({', '.join(parameters)}, double* out) {{ {body} }}\n", values


def test_structs_and_numbers_arrive_where_the_compiler_expects_them(tmp_path):
    rng = random.Random(0)
    cases = [random_function(rng, f"f{i}") for i in range(40)]
    library = build(tmp_path / "libabi.so", "".join(code for code, _ in cases), "-O1")
    for code, values in cases:
        p, flat = (
            dse.Program("abi"),
            np.hstack([np.hstack(v) if type(v) is list else v for v in values]),
        )
        p.kernel("k", dse.CFunction(library, code), writes=p.buffer("out", flat.size), args=values)
        (call,) = c_calls(finish(p).statements[0])[:1]
        for executor in ("native", "python"):
            out = np.zeros(flat.size)
            bind_c(call, (out, *values), choose_executor(executor))()
            assert out.tolist() == flat.tolist(), (executor, code)


SCALED = """
struct Scaled { const double* x; __half by; };
struct __attribute__((packed)) Tight { char c; const double* x; __half by; };
extern "C" {
Scaled scaled(const double* x) { return {x, {0x3c00}}; }
void look(Scaled s, double* y) { y[0] = *s.x, y[1] = s.by.bits; }
void look_tight(Tight s, double* y) { y[0] = *s.x, y[1] = s.by.bits; }
}
"""


@executors
@pytest.mark.parametrize("made", ["as a tuple", "by set-up", "packed"])
def test_a_half_in_a_struct_keeps_its_value(tmp_path, executor, made):
    if made == "packed" and platform.machine() != "x86_64":
        pytest.skip("elsewhere these are refused")
    code = "struct __half { unsigned short bits; };" + SCALED
    function = partial(dse.CFunction, build(tmp_path / "libhalf.so", code, language="c++"), SCALED)
    name, value = {
        "as a tuple": ("look", (X, 1.0)),
        "by set-up": ("look", function(name="scaled")(X)),
        "packed": ("look_tight", (0, X, 1.0)),
    }[made]
    p = dse.Program("half")
    p.kernel("look", function(name=name), writes=(y := p.buffer("y", 2)), args=(value,))
    p.expect(y, np.array([X[0], np.float16(1).view(np.uint16)]))
    with open_bench(executor, p) as (bench, space):
        assert verdict(bench, arrange(space)) == ""


@executors
@pytest.mark.parametrize("count", [3, 4])  # The struct ends inside a word, or with one.
def test_a_struct_by_dse_value_is_read_at_each_launch(tmp_path, executor, count):
    code = f"typedef struct {{ float a[{count}]; }} S; void last(S s, double* y)"
    library = build(tmp_path / "liblast.so", code + f"{{ *y = s.a[{count - 1}]; }}")
    p = dse.Program("value")
    cell, y = p.buffer("cell", 1, [("a", "f4", count)], host=True), p.buffer("y", 1)
    p.host("set", lambda cell: cell["a"].fill(7), writes=cell)
    p.kernel("last", dse.CFunction(library, code), args=(dse.value(cell), dse.writes(y)))
    p.expect(y, 7)
    with open_bench(executor, p) as (bench, space):
        assert verdict(bench, arrange(space)) == ""
