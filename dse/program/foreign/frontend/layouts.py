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


class _NoLayoutError(Exception):
    """Its text says why, in words that follow the type's name."""


class Layouts:
    def __init__(self, parsed: Parsed) -> None:
        self.doubts = Doubts(parsed)
        self._depth = 0
        self._structs: dict[tuple[int, str, bool], DType] = {}

    def declared(self, cursor: Cursor, written: Type, follow: bool = True) -> CType:
        """The type of a parameter, member or result, with no layout if that is in doubt."""
        kind, doubt = self.of(written, follow), self.doubts.about(cursor)
        is_array = kind_of(written.get_canonical()) in _ARRAYS + _FUNCTIONS
        if is_array and kind_of(cursor) == "PARM_DECL":
            kind = CType((), POINTER, kind)
        if not doubt or kind.is_stream:
            return kind
        if kind.to is not None and kind_of(written) in _POINTERS + _ARRAYS:
            return kind._replace(to=CType(kind.to.names, const=kind.to.const, doubt=doubt))
        return CType(kind.names, doubt=doubt)

    def of(self, written: Type, follow: bool = True) -> CType:
        """With `follow`, the pointers in a struct also tell what they point to."""
        names, bare = _through_typedefs(written)
        real = written.get_canonical()
        what, const = kind_of(real), real.is_const_qualified()
        bare = bare if kind_of(bare) == what else real
        if not set(names).isdisjoint(STREAMS):  # Whatever a build with no CUDA makes of it.
            return CType(names, POINTER, CType(("CUstream_st",)))
        if what in _POINTERS:
            to = self.of(bare.get_pointee(), follow)
            return CType(names, POINTER, to, const, reference=what != "POINTER")
        if what in _FUNCTIONS:
            return VOID
        if what in _ARRAYS:  # One with no length is only ever pointed to, so an item stands for it.
            item = self.of(bare.element_type, follow)
            dtype = _array(item.dtype, real) or item.dtype
            return item._replace(dtype=dtype, const=const or item.const)
        spelling = re.sub(r"^((const|volatile) )*", "", real.spelling)
        names += (real.get_declaration().spelling or spelling,)
        try:
            dtype = self._layout(real, (*names, spelling), follow)
        except _NoLayoutError as error:
            return CType(names, const=const, doubt=str(error))
        return CType(names, dtype, const=const, align=real.get_align())

    def _layout(self, real: Type, names: tuple[str, ...], follow: bool) -> DType | None:
        """None for void, and for a type that is only not defined."""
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
            return None
        if what != "RECORD":
            raise _NoLayoutError("has no counterpart in NumPy")
        key = real.get_declaration().hash, names[-1], follow
        if key not in self._structs:
            self._structs[key] = self._struct(real, follow)
        return self._structs[key]

    def _struct(self, real: Type, follow: bool) -> DType:
        if self._depth == _MAX_DEPTH:
            raise _NoLayoutError(f"has structs nested over {_MAX_DEPTH} deep")
        members = _plain_members(real)
        self._depth += 1
        try:
            formats = [self._member(each, each.type, follow) for each in members]
        finally:
            self._depth -= 1
        names = [each.spelling for each in members]
        offsets = [each.get_field_offsetof() // 8 for each in members]
        size = real.get_size()
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})

    def _member(self, member: Cursor, written: Type, follow: bool) -> DType:
        real = written.get_canonical()
        if kind_of(real) == "POINTER":
            # One step is enough to check a struct of pointers, and a struct may point to itself.
            kind = self.declared(member, written, follow=False) if follow else None
            return np.dtype(np.uintp, metadata={"pointer": kind}) if kind else POINTER
        if kind_of(real) in _ARRAYS:
            if dtype := _array(self._member(member, real.element_type, follow), real):
                return dtype
            doubt = "has no length or is too large"
        else:
            kind = self.of(written, follow)
            if kind.dtype is not None and not kind.reference:
                is_std_array = kind.dtype.names == ("_M_elems",)
                return kind.dtype[0] if is_std_array else kind.dtype
            doubt = kind.doubt or "has no layout that dse can tell"
        if "member" not in doubt:  # Of nested members, the innermost is named.
            doubt = f"has the member {member.spelling}, which {doubt}"
        raise _NoLayoutError(doubt)


def _through_typedefs(written: Type) -> tuple[tuple[str, ...], Type]:
    """The names of the typedefs, and the type that the last one stands for."""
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


def _plain_members(struct: Type) -> list[Cursor]:
    """The members of a struct that is nothing but their bytes. Any other has no layout."""
    definition, members = struct.get_declaration().get_definition(), list(struct.get_fields())
    if kind_of(definition) == "UNION_DECL":
        raise _NoLayoutError("is a union")
    if struct.get_size() < 0:
        raise _NoLayoutError("cannot be read")
    if struct.get_size() > _MAX_STRUCT_BYTES:
        raise _NoLayoutError(f"is over {_MAX_STRUCT_BYTES >> 20} MiB")
    template = cindex.conf.lib.clang_getSpecializedCursorTemplate(definition)
    for part in (*definition.get_children(), *(template.get_children() if template else ())):
        if kind_of(part) == "CXX_BASE_SPECIFIER" or part.is_virtual_method():
            raise _NoLayoutError("has a base class or a virtual method")
        copies = part.is_copy_constructor() or part.is_move_constructor()
        if (copies or kind_of(part) == "DESTRUCTOR") and not part.is_default_method():
            raise _NoLayoutError("has a destructor or a copy constructor")
    if any(each.is_bitfield() or not each.spelling.isidentifier() for each in members):
        raise _NoLayoutError("has a bit field or a member with no name")
    if not members:
        raise _NoLayoutError("has no members")
    return members
