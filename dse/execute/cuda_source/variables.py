"""Refuse a kernel that would find zeros in a variable that the application fills.

No host code runs, so nothing calls cudaMemcpyToSymbol. The PTX tells what a kernel really uses.
"""

import re
from collections.abc import Collection
from functools import cached_property

import networkx as nx

from dse.errors import ProgramError
from dse.execute.cuda_source.signature import demangled
from dse.execute.cuda_source.unit import Compiled

_STARTS = re.compile(r"^(?=(?:\.\w+ +)*\.(?:entry|func|global|const)\b)", re.MULTILINE)
_FUNCTION = re.compile(r"(?:\.\w+ +)*\.(entry|func)\s+(?:\.\w+\(.*?\)\s*|\([^)]*\)\s*)*([\w$]+)")
_VARIABLE = re.compile(r"(?:\.\w+ +)*\.(global|const) .*? ([\w$]+)(?:\[\d*\])*( =|;)")
_WORD = re.compile(r"(?<![.\w$%])[\w$%]+")
_ARITHMETIC = re.compile(r"\b(?:mov|add|sub|mad|cvta|selp)\.\S+\s+(%\w+),([^;]*)")
_STORE = re.compile(r"\b(?:st|atom|red)\.[^;[]*\[([\w$%]+)")
_THE_COMPILERS = re.compile(r"\$|__|(cuda|cub|thrust)::")


class Module:
    """The kernels and variables of a compiled source."""

    def __init__(self, compiled: Compiled) -> None:
        self.compiled, self._symbols = compiled, compiled.symbols
        self._texts: dict[str, str] = {}  # Of each function and variable.
        self._spaces: dict[str, str] = {}
        self._empty: set[str] = set()
        code = re.sub(r"//.*", "", compiled.ptx).partition("\t.section")[0]
        for text in _STARTS.split(code):
            if found := _FUNCTION.match(text) or _VARIABLE.match(text):
                self._spaces[found[2]] = found[1]
                self._texts[found[2]] = self._texts.get(found[2], "") + text
                if found[0].endswith(";"):
                    self._empty.add(found[2])

    def is_kernel(self, name: str) -> bool:
        return self._spaces.get(self._symbols[name]) == "entry"

    def is_variable(self, name: str) -> bool:
        return self._spaces.get(self._symbols[name]) in ("const", "global")

    def has_state(self, kernel: str) -> bool:
        variables = (each for each in self._reached[kernel] if self._spaces[each] == "global")
        return any(self._writes(kernel, each) for each in variables)

    def check(self, kernel: str, given: Collection[str], beside: Collection[str]) -> None:
        """`given` has the variables that get values, and `beside` the program's kernels."""
        reached = self._reached[kernel]
        for symbol in sorted(reached - {self._symbols[name] for name in given}):
            name = re.sub(r"(_INTERNAL_\w+|\(anonymous namespace\))::", "", demangled(symbol))
            if self._spaces[symbol] not in ("const", "global") or _THE_COMPILERS.match(name):
                continue
            mend = f'CudaSource(..., constants={{"{name}": ...}})'
            others = [each for each in beside if symbol in self._reached.get(each, ())]
            if kernel in others:
                others.remove(kernel)
            if others and any(self._writes(each, symbol) for each in (kernel, *others)):
                raise ProgramError(
                    f"{kernel} and another op's {others[0]} share the variable {name}, which one "
                    f"writes, so dse could not keep them in order. Pass it as a buffer. If "
                    f"each may have its own, give its first value as {mend}."
                )
            if symbol in self._empty and not self._writes(kernel, symbol):
                space = "__constant__" if self._spaces[symbol] == "const" else "__device__"
                raise ProgramError(
                    f"{kernel} reads the {space} variable {name}, which would hold only zeros, "
                    f"since no host code runs. Give its values as {mend}."
                )

    @cached_property
    def _reached(self) -> dict[str, set[str]]:
        """The functions and variables that each kernel names, directly or not."""
        uses = nx.DiGraph()
        for symbol, text in self._texts.items():
            named = {symbol, *_WORD.findall(text)} & self._texts.keys()
            uses.add_edges_from((symbol, each) for each in named)
        kernels = filter(self.is_kernel, self._symbols)
        return {each: set(nx.bfs_tree(uses, self._symbols[each])) for each in kernels}

    def _writes(self, kernel: str, variable: str) -> bool:
        """Whether it stores at an address that it works out from the variable's."""
        for text in (self._texts[each] for each in self._reached[kernel]):
            feeds = nx.DiGraph()
            feeds.add_node(variable)
            for target, operands in _ARITHMETIC.findall(text):
                feeds.add_edges_from((operand, target) for operand in _WORD.findall(operands))
            if {variable, *nx.descendants(feeds, variable)} & set(_STORE.findall(text)):
                return True
        return False
