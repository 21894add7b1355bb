"""Read one function's prototype, and the types that it uses, from the text of a header."""

import operator
import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np
from pycparser import c_ast, c_generator, c_parser

from dse.errors import ProgramError, unknown_name
from dse.program.foreign import ctext
from dse.program.foreign.types import POINTER, CParameter, CType, DType, Prototype, number_type

_STREAMS = ("cudaStream_t", "CUstream")
_VECTOR = re.compile(r"(float|double|u?int)([234])|dim3")
# An array of no length, and what CUDA aligns more strictly than its parts.
_ODDLY_LAID_OUT = re.compile(r"\[]|cu\w*Complex|(float|double|u?int)[24]")
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "<<": operator.lshift}


@lru_cache(256)
def read_prototype(header: str, name: str | None = None, own: str = "") -> Prototype:
    """What C cannot say is passed over. `own` is the part of the header that is not included."""
    parser, types = c_parser.CParser(), _Types()
    functions: dict[str, list[Any]] = defaultdict(list)
    unread: list[str] = []
    for statement in ctext.statements(header):
        told = "".join(f"typedef int {each};" for each in ctext.type_names(statement))
        try:
            nodes = parser.parse(f"{told}\n{statement};").ext[told.count(";") :]
        except c_parser.ParseError:
            unread += [statement] if "(" in statement.partition("{")[0] else []
            continue
        for node in nodes:
            types.note(node)
            if isinstance(node, c_ast.Decl) and isinstance(node.type, c_ast.FuncDecl):
                functions[node.name].append(node)
    if len(named := [each for each in functions if re.search(rf"\b{each}\s*\(", own)]) == 1:
        name = name or named[0]
    first, *others = map(types.prototype, functions[_wanted(name, list(functions), unread)])
    for other in others:
        if [each.type for each in other.parameters] != [each.type for each in first.parameters]:
            raise ProgramError(
                f"{first.name} is declared in two ways: {first.text}, and {other.text}. Give only "
                f"the one that the library has."
            )
    return first


def _wanted(name: str | None, read: list[str], unread: list[str]) -> str:
    if name in read or (name is None and len(read) == 1 and not unread):
        return name or read[0]
    for statement in unread:
        if re.search(rf"\b{re.escape(name)}\s*\(", statement) if name else not read:
            if "__global__" in statement:
                raise ProgramError(
                    "That is a kernel: give its source to CudaSource, or declare a function that "
                    "launches it."
                )
            raise ProgramError(
                f"This prototype cannot be read: {statement.replace('* volatile', '&')}. Give it "
                f"as plain C, with no #if inside it and no macro that has arguments."
            )
    if not read:
        raise ProgramError(
            "The declaration has no prototype, such as 'int scale(const double* x, double* y)'."
        )
    if name is None:
        raise ProgramError(
            f"The declaration has {len(read) + len(unread)} functions. Choose one, as in "
            f"name={read[0]!r}."
        )
    raise ProgramError(str(unknown_name("function in the declaration", name, read)))


class _Types:
    """What the header defines. A name that #if defines in two ways stays unknown."""

    def __init__(self) -> None:
        self._typedefs: dict[str, dict[str, Any]] = defaultdict(dict)
        self._tags: dict[str, dict[str, Any]] = defaultdict(dict)
        self._constants: dict[str, dict[int | None, int | None]] = defaultdict(dict)

    def note(self, node: Any) -> None:
        if isinstance(node, c_ast.Typedef):
            self._typedefs[node.name][_text(node)] = node.type
        elif getattr(node, "decls", None) or getattr(node, "values", None):
            self._tags[node.name][_text(node)] = node
        elif isinstance(node, c_ast.Decl) and node.init:
            value = self._number(node.init)
            self._constants[node.name][value] = value
        elif isinstance(node, c_ast.EnumeratorList):
            value = -1
            for each in node.enumerators:
                following = None if value is None else value + 1
                value = self._number(each.value) if each.value else following
                self._constants[each.name][value] = value
        for child in node:
            self.note(child)

    def prototype(self, node: Any) -> Prototype:
        parameters = []
        for each in node.type.args.params if node.type.args else ():
            if not isinstance(each, c_ast.Decl | c_ast.Typename):
                raise ProgramError(
                    f"{node.name} takes a variable number of arguments. Wrap it in a function "
                    f"that takes a fixed number."
                )
            kind = self._type(each.type, parameter=True)
            if not kind.is_void:
                parameters.append(CParameter(each.name or "", _text(each), kind))
        return Prototype(node.name, _text(node), self._type(node.type.type), tuple(parameters))

    def _type(self, node: Any, parameter: bool = False, inside: tuple[Any, ...] = ()) -> CType:
        """`inside` holds what is being defined, since a struct may point to its own kind."""
        if node in inside:
            return CType(())
        inside, qualifiers = (*inside, node), getattr(node, "quals", ())
        if isinstance(node, c_ast.TypeDecl):
            inner = self._type(node.type, parameter, inside)
            return inner._replace(const=inner.const or "const" in qualifiers)
        if isinstance(node, c_ast.PtrDecl):
            target = self._type(node.type, inside=inside)
            return CType((), POINTER, target, "const" in qualifiers, "volatile" in qualifiers)
        if isinstance(node, c_ast.ArrayDecl):
            item, length = self._type(node.type, inside=inside), self._number(node.dim)
            if item.dtype is not None and length:
                item = item._replace(dtype=np.dtype((item.dtype.base, (length, *item.dtype.shape))))
            if parameter:
                return CType((), POINTER, item)
            # Without a length, the items can be pointed to, but a struct has no layout.
            return item if length else item._replace(names=(*item.names, "[]"))
        if isinstance(node, c_ast.IdentifierType):
            return self._named(" ".join(node.names), parameter, inside)
        if isinstance(node, c_ast.FuncDecl):
            return CType((), POINTER, CType(("void",))) if parameter else CType(("void",))
        names = (node.name,) if node.name else ()
        if isinstance(node, c_ast.Enum):
            return CType(names, np.dtype(np.int32))
        body = node if node.decls else _only(self._tags[node.name])
        return CType(names, self._layout(body, inside) if isinstance(body, c_ast.Struct) else None)

    def _named(self, name: str, parameter: bool, inside: tuple[Any, ...]) -> CType:
        # A build with no CUDA defines the application's name for a stream some other way.
        if name in _STREAMS or any(
            way.split()[1] in _STREAMS for way in self._typedefs[name] if "*" not in way
        ):
            return CType((name,), POINTER, CType(("CUstream_st",)))
        if node := _only(self._typedefs[name] or self._tags[name]):
            inner = self._type(node, parameter, inside)
            return inner._replace(names=(name, *inner.names))
        if vector := _VECTOR.fullmatch(name):
            item, length = number_type(vector[1] or "uint"), int(vector[2] or 3)
            struct = np.dtype([(axis, item) for axis in "xyzw"[:length]])
            # What is aligned to 16 bytes is passed by other rules, so it can only be pointed to.
            return CType((name,), struct if struct.itemsize % 16 else np.dtype((item, (length,))))
        return CType((name,), number_type(name))

    def _layout(self, struct: Any, inside: tuple[Any, ...]) -> DType | None:
        fields = []
        for member in struct.decls:
            kind = self._type(member.type, inside=inside)
            odd = any(map(_ODDLY_LAID_OUT.fullmatch, kind.names))
            if kind.dtype is None or odd or member.bitsize or not member.name:
                return None
            fields.append((member.name, kind.dtype))
        return np.dtype(fields, align=True)

    def _number(self, node: Any) -> int | None:
        if isinstance(node, c_ast.Constant):
            digits = re.fullmatch(r"(0x[\da-f]+|[1-9]\d*|0)[ul]*", node.value.lower())
            return int(digits[1], 0) if digits else None
        if isinstance(node, c_ast.BinaryOp) and node.op in _ARITHMETIC:
            left, right = self._number(node.left), self._number(node.right)
            return None if None in (left, right) else int(_ARITHMETIC[node.op](left, right))
        return _only(self._constants[node.name]) if isinstance(node, c_ast.ID) else None


def _only(ways: dict[Any, Any]) -> Any:
    return next(iter(ways.values())) if len(ways) == 1 else None


def _text(node: Any) -> str:
    return re.sub(r"\* ?volatile ?", "&", " ".join(c_generator.CGenerator().visit(node).split()))
