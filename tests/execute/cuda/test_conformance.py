"""Whatever the double offers, the installed CuPy offers too: names, parameters and constants."""

import ctypes
import inspect
import re
import subprocess
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from tests.execute.cuda.devices import need_compiler
from tests.execute.cuda.double.modules import MODULES

cupy = pytest.importorskip("cupy")

CUSPARSE = "cupy_backends.cuda.libs.cusparse"
NAMES = [(module, name) for module, members in MODULES.items() for name in members]
# Only Python and NumPy call these.
UNNAMED = {"__exit__", "__getitem__", "__setitem__", "__len__", "__array__", "__array_ufunc__"}


@pytest.fixture(scope="module")
def cusparse(tmp_path_factory):
    """CuPy's real bindings. Where the large library is absent, an empty one lets them load."""
    try:
        return import_module(CUSPARSE.rpartition(".")[0]).cusparse
    except ImportError:
        need_compiler()
    folder = tmp_path_factory.mktemp("cusparse")
    symbols = subprocess.check_output(["nm", "-Du", find_spec(CUSPARSE).origin], text=True)
    needed = re.findall(r"(cusparse\w+)@+(\S+)", symbols)
    soname = needed[0][1]
    (folder / "versions").write_text(f"{soname} {{ global: *; }};")
    code = "".join(f"int {name}() {{ return 0; }}\n" for name, _ in needed)
    link = f"-Wl,-soname,{soname},--version-script,versions"
    build = ["g++", "-shared", "-fPIC", link, "-x", "c", "-", "-o", soname]
    subprocess.run(build, input=code, text=True, check=True, cwd=folder)
    loaded = SimpleNamespace(_handle_uint=ctypes.CDLL(str(folder / soname))._handle)
    with patch("cuda.pathfinder.load_nvidia_dynamic_lib", return_value=loaded):
        return import_module(CUSPARSE)


def real_parameters(function):
    """Each name with its default as text. Compiled functions have them only in the docstring."""
    found = re.match(r"[\w.]+\((.*)\)", function.__doc__ or "")
    try:
        listed = inspect.signature(function).parameters.values()
        return {each.name: default_of(each) for each in listed}
    except ValueError:
        pairs = (each.partition("=") for each in found[1].split(", ") if each not in ("", "*"))
        return {name.split()[-1].lstrip("*"): default or None for name, _, default in pairs}


def default_of(parameter):
    return None if parameter.default is parameter.empty else repr(parameter.default)


def differences(double, real):
    """How a call that suits the double could fail, or mean something else, on CuPy."""
    ours, theirs = inspect.signature(double).parameters.values(), real_parameters(real)
    positional = [(each.name, default_of(each)) for each in ours if each.kind != each.KEYWORD_ONLY]
    listed = list(theirs.items())
    found = [] if listed[: len(positional)] == positional else [f"{positional} is not {listed}"]
    left_out = listed[len(positional) :]
    return found + [
        f"{name} is needed" for name, value in left_out if not value and name != "kwargs"
    ]


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_cupy_has_it(module, name, request):
    if module == CUSPARSE:
        owner = request.getfixturevalue("cusparse")
    else:
        first, *rest = module.split(".")
        owner = reduce(getattr, rest, import_module(first))
    double, real = MODULES[module][name], getattr(owner, name)
    if isinstance(double, type) and issubclass(double, Exception):
        assert issubclass(real, double.__base__)
    elif isinstance(double, type):
        assert name == "ndarray" or differences(double, real) == []
        for member, ours in vars(double).items():
            if inspect.isfunction(ours) and member not in {"__init__", *UNNAMED}:
                if not re.match("_[a-z]", member):
                    assert differences(ours, getattr(real, member)) == [], member
            elif isinstance(ours, property):
                theirs = inspect.getattr_static(real, member)
                assert inspect.isdatadescriptor(theirs), member
    elif callable(double):
        assert differences(double, real) == []
    else:
        assert name == "__version__" or double == real


def test_a_wrong_signature_is_noticed():
    def memcpyAsync(src, dst, size, kind, stream): ...
    def record(self, on=None): ...
    def get_elapsed_time(start_event): ...

    assert differences(memcpyAsync, cupy.cuda.runtime.memcpyAsync)
    assert differences(record, cupy.cuda.Event.record)
    assert differences(get_elapsed_time, cupy.cuda.get_elapsed_time) == ["end_event is needed"]


def test_a_raw_kernel_launches_on_the_stream_that_it_is_given():
    """`stream` is one of RawKernel's **kwargs, so only a call can show that it is used."""

    class UsedError(Exception):
        pass

    class Stream:
        @property
        def ptr(self):
            raise UsedError

    class Uncompiled(cupy.RawKernel):
        kernel = cupy.cuda.function.Function.__new__(cupy.cuda.function.Function)

    with pytest.raises(UsedError):
        Uncompiled("", "name")((1,), (1,), (), shared_mem=0, stream=Stream())
