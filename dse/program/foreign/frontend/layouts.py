"""Turn libclang's types into ours, with its sizes and offsets."""

import re

import numpy as np
from clang import cindex

from dse.program.foreign.frontend.doubts import STREAMS, Doubts
from dse.program.foreign.frontend.parsing import Cursor, Parsed, Type, kind_of
from dse.program.foreign.types import POINTER, VOID, CType, DType

_MAX_STRUCT_BYTES, _MAX_ARRAY_BYTES, _MAX_DEPTH = 2**20, 2**30, 32
_KINDS = {
    "b": "BOOL",
    "i": "CHAR_S SCHAR SHORT INT LONG LONGLONG",
    "u": "CHAR_U UCHAR CHAR16 CHAR32 USHORT UINT ULONG ULONGLONG",
    "f": "FLOAT DOUBLE",
}
_NUMBERS = {name: letter for letter, names in _KINDS.items() for name in names.split()}
_POINTERS = ("POINTER", "LVALUEREFERENCE", "RVALUEREFERENCE")
_ARRAYS = ("CONSTANTARRAY", "INCOMPLETEARRAY", "VARIABLEARRAY")
_FUNCTIONS = ("FUNCTIONPROTO", "FUNCTIONNOPROTO")
# Structs that NumPy has as numbers.
_AS_NUMBERS = {
    r"__half|half": "float16",
    r"cu(Float|fft)?Complex|(std|thrust|cuda)::.*complex<float>": "complex64",
    r"cu(fft)?DoubleComplex|(std|thrust|cuda)::.*complex<double>": "complex128",
}


class Layouts:
    def __init__(self, parsed: Parsed) -> None:
        self.doubts = Doubts(parsed)
        self._depth = 0
        self._structs: dict[tuple[int, str, bool], DType | str] = {}

    def declared(self, cursor: Cursor, written: Type, follow: bool = True) -> CType:
        """The type of a parameter, a member or a result. Only if `follow` are members' pointers."""
        kind, doubt = self.of(written, follow), self.doubts.about(cursor)
        is_array = kind_of(written.get_canonical()) in _ARRAYS + _FUNCTIONS
        if is_array and kind_of(cursor) == "PARM_DECL":
            kind = CType((), POINTER, kind._replace(dtype=self._items(written), doubt=""))
        if not doubt or kind.is_stream:
            return kind
        if kind.to is not None and kind_of(written) in _POINTERS + _ARRAYS:
            return kind._replace(to=CType(kind.to.names, const=kind.to.const, doubt=doubt))
        return CType(kind.names, doubt=doubt)

    def of(self, written: Type, follow: bool = True) -> CType:
        names, bare = _through_typedefs(written)
        real = written.get_canonical()
        what, const = kind_of(real), real.is_const_qualified()
        bare = bare if kind_of(bare) == what else real
        if not set(names).isdisjoint(STREAMS):  # Whatever a build with no CUDA makes of it.
            return CType(names, POINTER, CType(("CUstream_st",)))
        if what in _POINTERS:
            return CType(
                names, POINTER, self.of(bare.get_pointee(), follow), const, what != "POINTER"
            )
        if what in _FUNCTIONS:
            return VOID
        if what in _ARRAYS:
            item = self.of(bare.element_type, follow)
            dtype = _array(item.dtype, real) if what == "CONSTANTARRAY" else None
            return item._replace(dtype=dtype, const=const or item.const)
        spelling = re.sub(r"^((const|volatile) )*", "", real.spelling)
        names += (real.get_declaration().spelling or spelling,)
        layout = self._layout(real, (*names, spelling), follow)
        if isinstance(layout, str):
            return CType(names, const=const, doubt=layout)
        return CType(names, layout, const=const, align=real.get_align())

    def _items(self, array: Type) -> DType | None:
        """What an array parameter points to: all of it if it has a length, or else one item."""
        while kind_of(real := array.get_canonical()) in _ARRAYS and self.of(real).dtype is None:
            array = real.element_type
        return self.of(array).dtype

    def _layout(self, real: Type, names: tuple[str, ...], follow: bool) -> DType | str:
        """Or else why there is none, which is nothing for a type that is only not defined."""
        what = kind_of(real)
        for pattern, number in _AS_NUMBERS.items():
            if what == "RECORD" and any(re.fullmatch(pattern, name) for name in names):
                return np.dtype(number)
        if what == "ENUM":
            return self._layout(real.get_declaration().enum_type.get_canonical(), (), follow)
        if what in _NUMBERS:
            return np.dtype(f"{_NUMBERS[what]}{real.get_size()}")
        if what == "COMPLEX" and kind_of(real.element_type) in ("FLOAT", "DOUBLE"):
            return np.dtype(f"c{real.get_size()}")
        if what == "VOID" or (what == "RECORD" and not real.get_declaration().get_definition()):
            return ""
        if what != "RECORD":
            return "has no counterpart in NumPy"
        if self._depth == _MAX_DEPTH:
            return f"has structs nested over {_MAX_DEPTH} deep"
        key = real.get_declaration().hash, names[-1], follow
        if key not in self._structs:
            self._depth += 1
            self._structs[key] = _obstacle(real) or self._struct(real, follow)
            self._depth -= 1
        return self._structs[key]

    def _struct(self, real: Type, follow: bool) -> DType | str:
        names, formats, offsets = [], [], []
        for member in real.get_fields():
            if member.is_bitfield() or not member.spelling.isidentifier():
                return "has a bit field or a member with no name"
            dtype = self._member(member, member.type, follow)
            if isinstance(dtype, str):
                return dtype
            names.append(member.spelling)
            formats.append(dtype)
            offsets.append(member.get_field_offsetof() // 8)
        if not names:
            return "has no members"
        size = real.get_size()
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})

    def _member(self, member: Cursor, written: Type, follow: bool) -> DType | str:
        real, unknown = written.get_canonical(), "has no layout that dse can tell"
        if kind_of(real) == "CONSTANTARRAY":
            item = self._member(member, real.element_type, follow)
            return item if isinstance(item, str) else _array(item, real) or "is too large"
        if kind_of(real) == "POINTER":
            # One step is enough to check a struct of pointers, and a struct may point to itself.
            kind = self.declared(member, written, follow=False) if follow else None
            return np.dtype(np.uintp, metadata={"pointer": kind}) if kind else POINTER
        kind = self.of(written, follow)
        if kind.dtype is None or kind.reference:
            doubt = kind.doubt or unknown
            return (
                doubt if "member" in doubt else f"has the member {member.spelling}, which {doubt}"
            )
        is_std_array = kind.dtype.names == ("_M_elems",)
        return kind.dtype[0] if is_std_array else kind.dtype


def _through_typedefs(written: Type) -> tuple[tuple[str, ...], Type]:
    """Their names, and what the last stands for."""
    names = []
    while (what := kind_of(written)) in ("ELABORATED", "TYPEDEF"):
        if what == "ELABORATED":
            written = written.get_named_type()
        else:
            names.append(written.get_declaration().spelling)
            written = written.get_declaration().underlying_typedef_type
    return tuple(names), written


def _array(item: DType | None, array: Type) -> DType | None:
    if item is None or not 0 < array.get_size() <= _MAX_ARRAY_BYTES or item.ndim >= _MAX_DEPTH - 1:
        return None
    return np.dtype((item.base, (array.element_count, *item.shape)))


def _obstacle(struct: Type) -> str:
    """What keeps a struct from being the plain bytes of its members."""
    definition = struct.get_declaration().get_definition()
    if kind_of(definition) == "UNION_DECL":
        return "is a union"
    if struct.get_size() < 0:
        return "cannot be read"
    if struct.get_size() > _MAX_STRUCT_BYTES:
        return f"is over {_MAX_STRUCT_BYTES >> 20} MiB"
    template = cindex.conf.lib.clang_getSpecializedCursorTemplate(definition)
    for part in (*definition.get_children(), *(template.get_children() if template else ())):
        what = kind_of(part)
        if what == "CXX_BASE_SPECIFIER" or part.is_virtual_method():
            return "has a base class or a virtual method"
        copies = what == "CONSTRUCTOR" and (
            part.is_copy_constructor() or part.is_move_constructor()
        )
        if (copies or what == "DESTRUCTOR") and not part.is_default_method():
            return "has a destructor or a copy constructor"
    return ""
