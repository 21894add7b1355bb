"""Have the compiler confirm libclang's layout of a struct: the two may take different #ifs."""

from collections.abc import Iterator

from dse.program.foreign.types import DType

# NVRTC has no offsetof. Of the ways round that, only this one compiles in all from 12.1 to 13.5.
_TEMPLATES = """
template <int claim, class Struct, class Pointer, Pointer member, long offset> struct dse_offset {
  static_assert(__INTADDR__(&(((Struct*)0)->*member)) == offset, "another offset");
};
template <int claim, bool holds> struct dse_holds { static_assert(holds, "another type"); };

template <int place, class T> struct dse_nth { static T& value(); };
template <class T, class... Rest> struct dse_nth<0, void(T, Rest...)> { static T& value(); };
template <int place, class T, class... Rest>
struct dse_nth<place, void(T, Rest...)> : dse_nth<place - 1, void(Rest...)> {};

template <class T> T dse_unqualified(const volatile T&);
template <class T> struct dse_real { static const bool value = false; };
template <> struct dse_real<float> { static const bool value = true; };
template <> struct dse_real<double> { static const bool value = true; };
"""


def layout_claims(name: str, structs: dict[int, DType]) -> str:
    """C++ that compiles only if the parameters of `name` at these places have these layouts."""
    claims: list[tuple[str, str]] = []
    for place, dtype in structs.items():
        claims += _claims(f"dse_nth<{place}, decltype({name})>::value()", dtype)
    text = _TEMPLATES
    for number, (template, arguments) in enumerate(claims):
        # Unlike an assertion, an explicit instantiation may name private members.
        text += f"template struct {template}<{number}, {arguments}>;\n"
    return text


def _claims(value: str, dtype: DType) -> Iterator[tuple[str, str]]:
    kind = f"decltype(dse_unqualified({value}))"
    yield "dse_holds", f"sizeof({value}) == {dtype.itemsize}"
    if dtype.shape:
        yield from _claims(value + "[0]" * len(dtype.shape), dtype.base)
    elif dtype.fields:
        for member, (inner, offset, *_) in dtype.fields.items():
            pointer = f"&{kind}::{member}"
            yield "dse_offset", f"{kind}, decltype({pointer}), {pointer}, {offset}"
            yield from _claims(f"{value}.{member}", inner)
    else:
        is_real = dtype.name in ("float32", "float64")
        yield "dse_holds", f"dse_real<{kind}>::value == {int(is_real)}"
