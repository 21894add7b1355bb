"""Find the text and the macros that a build's -D flags could have changed.

A switch is a macro that an #if tests and that the source leaves to the build. libclang reads only
one branch of each #if, so this goes through the directives of them all.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from dse.program.foreign.frontend.parsing import Parsed, is_users
from dse.program.foreign.frontend.tokens import Token

# The library was built for this machine, whatever its flags were.
_PLATFORM = re.compile(
    r"defined|true|false|__cplusplus|_?WIN(32|64)|_MSC_VER|__has_\w+|__cpp_\w+|__(GNUC|clang|STDC|"
    r"linux|unix|APPLE|CYGWIN|MINGW|x86_64|aarch64|powerpc|LP64|SIZEOF|BYTE_ORDER|ORDER)\w*"
)
# These change neither a layout nor how a function is called.
_HARMLESS = re.compile(
    r'[(){}\[\],]|".*"|__attribute__|__declspec|extern|static|noexcept|throw|nodiscard|_*(visibility'
    r"|dll(im|ex)port|deprecated|(always_|force)?inline|restrict|host|device|cdecl|stdcall)_*"
)


class Switches:
    def __init__(self, parsed: Parsed) -> None:
        self.words: dict[str, list[Token]] = {}  # By file, without the directives.
        self.guards: set[str] = set()  # Macros that are defined as nothing unless a build has them.
        self.packing = ""  # The switch of a #pragma pack.
        self._parsed = parsed
        self._bodies: dict[str, set[str]] = defaultdict(set)
        self._switch_of: dict[str, str] = {}  # Of the macros that are defined under one.
        flags = parsed.source.flags or ()
        self._settled = {each[2:].split("=")[0] for each in flags if each[:2] in ("-D", "-U")}
        self._defined: set[tuple[str, int]] = set()  # The places of the #defines that count.
        for each in parsed.of_kind("MACRO_DEFINITION"):
            if is_users(each):
                self._defined.add((each.location.file.name, each.location.offset))
            elif each.location.file:
                self._settled.add(each.spelling)
        self._included = {
            (each.source.name, each.location.line): each.include.name
            for each in parsed.unit.get_includes()
            if each.source
            and not parsed.unit.get_location(each.include.name, 0).is_in_system_header
        }
        self._read(str(parsed.source.file), "")

    def behind(self, words: Sequence[Token]) -> str:
        """The switch that decides whether one of them is compiled, or what it stands for."""
        switch = next((each.switch for each in words if each.switch), "")
        return switch or self._behind_macros(each.text for each in words)

    def _behind_macros(self, names: Iterable[str]) -> str:
        for name in sorted(self.expanded(names) & self._switch_of.keys()):
            meaning = self.expanded([name]) - self._bodies.keys()
            if not all(map(_HARMLESS.fullmatch, meaning)):
                return self._switch_of[name]
        return ""

    def expanded(self, names: Iterable[str]) -> set[str]:
        """The names, and every word that the macros among them may expand to."""
        found = set(names)
        pending = list(found)
        while pending:
            more = self._bodies.get(pending.pop(), set()) - found
            found |= more
            pending += more
        return found

    def _read(self, file: str, outer: str) -> None:
        words = self.words[file] = []
        switches = [outer]  # For each open #if.
        guarded = [True]  # Whether each is sure to be taken.
        runs = list(_runs(self._parsed.tokens(file)))
        for run, following in zip(runs, [*runs[1:], []], strict=False):
            directive = run[1].text if run[0].directive is not None and run[1:] else ""
            if run[0].directive is None:
                words += [each._replace(switch=switches[-1]) for each in run]
            elif directive.startswith("if"):
                guard = _guard(run, following)
                self.guards.update(guard)
                guarded.append(guarded[-1] and bool(guard))
                switches.append(switches[-1] or ("" if guard else self._tested(run[2:])))
            elif directive.startswith("elif"):
                switches[-1] = switches[-1] or self._tested(run[2:])
            elif directive == "endif" and switches[1:]:
                del switches[-1], guarded[-1]
            elif directive in ("define", "undef") and run[2:]:
                counts = guarded[-1] or (file, run[2].start) in self._defined
                self._define(run[2], run[3:], switches[-1], counts)
            elif directive == "pragma" and run[2:] and run[2].text == "pack":
                self.packing = (
                    self.packing or switches[-1] or self._behind_macros(t.text for t in run[3:])
                )
            elif directive == "include":
                # It may bring members to a struct, so it counts as a statement.
                words.append(run[0]._replace(text=";", switch=switches[-1]))
                header = self._included.get((file, run[0].line))
                if header and header not in self.words:
                    self._read(header, switches[-1])

    def _define(self, name: Token, body: Sequence[Token], switch: str, counts: bool) -> None:
        words = [each.text for each in body]
        if body and body[0].text == "(" and body[0].start == name.start + len(name.text):
            words = list(set(words) - set(words[: words.index(")") if ")" in words else 0]))
        if switch:
            self._switch_of.setdefault(name.text, switch)
        elif counts:
            self._settled.add(name.text)
        if switch or counts:
            self._bodies[name.text].update(words)

    def _tested(self, condition: Sequence[Token]) -> str:
        """The first switch that the condition of an #if hangs on."""
        names = [each.text for each in condition]
        if any(name.startswith("__has_") and name != "__has_include" for name in names):
            return ""
        for name in (*names, *sorted(self.expanded(names))):
            if name in self._switch_of:
                return self._switch_of[name]
            if name.isidentifier() and name not in self._settled and not _PLATFORM.fullmatch(name):
                return name
        return ""


def _runs(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """Each directive, and the code between them."""
    return (list(run) for _, run in groupby(tokens, lambda each: each.directive))


def _guard(condition: Sequence[Token], following: Sequence[Token]) -> list[str]:
    """The macro of an include guard, if these two lines are one."""
    text = " ".join(each.text for each in (*condition, *following[:5]))
    found = re.fullmatch(r"# if(?:ndef| ! defined)(?: \()? (\w+)(?: \))? # define \1(?: 1)?", text)
    if not found or (text.endswith(" 1") and not re.search(r"_H|INCLUDED", found[1])):
        return []
    return [found[1]]
