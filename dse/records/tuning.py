"""Read a kernel's tuning as a program of one op. `tuning_entries` has the forms of an entry."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dse.core.schedule import Value
from dse.core.structure import Decision, Op, Structure
from dse.core.trial import Trial
from dse.errors import InputError
from dse.inputs.files import Stream, line_error, whole_text
from dse.records.table import Source, recording
from dse.records.tuning_entries import OP, cache_entry, t4_entry

MAX_TUNING_BYTES = 2 << 30
_ENTRIES = re.compile(r'"cache"\s*:\s*\{|"results"\s*:\s*\[')
_KTT = re.compile(r'"KttVersion"\s*:|"ComputationResults"\s*:|<Metadata\b[^>]*\bKttVersion=')
_BEFORE_ENTRY = re.compile(r'[\s,]*+(?:"(?:[^"\\]|\\.)*+"\s*:\s*)?')


def is_tuning(start: bytes) -> bool:
    text = start.decode("utf-8-sig", "replace")
    is_json = text.lstrip().startswith("{") or '"tune_params"' in text or '"invalidity"' in text
    return bool((is_json and _ENTRIES.search(text)) or _KTT.search(text))


def parse_tuning(content: Stream, path: Path) -> Source:
    """A Kernel Tuner cache or a T4 file. Repeats of a configuration make one trial."""
    text = whole_text(content, path, MAX_TUNING_BYTES, longest=MAX_TUNING_BYTES)
    if not _ENTRIES.search(text):
        raise InputError(
            f"{path} is in KTT's own format, which dse does not read. Have KTT write T4: "
            f"tuner.SaveResults(results, name, ktt::OutputFormat::JSON_T4)."
        )
    document, cut = _document(text, path)
    is_cache = isinstance(document.get("cache"), dict)
    entries = _entries(document, is_cache, path)
    decisions = _decisions(entries, path)
    op = Op(OP, "kernel", parameters=tuple(decision.name for decision in decisions))
    structure = Structure(path.name, (op,), (), decisions, observed=True)
    origin = f"{'Kernel Tuner cache' if is_cache else 'T4 file'} {path.name}"
    metadata = document.get("metadata")
    device = metadata.get("device") if isinstance(metadata, dict) else document.get("device_name")
    warning = f"{path}: the last entry is cut off, so it was left out." if cut else ""
    return recording(structure, f"{origin}, {device}" if device else origin, entries, warning)


def _document(text: str, path: Path) -> tuple[dict[str, Any], bool]:
    """The JSON, closed if the tuning was stopped, and whether half an entry was dropped."""
    try:
        return json.loads(text), False
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a tuning.") from None
    except json.JSONDecodeError as error:
        opening = _ENTRIES.search(text)
        assert opening is not None
        end = _after_whole_entries(text, opening.end())
        cut = bool(text[end:].strip(" \t\r\n,]}\0\x1a"))
        at_the_end = error.msg.startswith("Unterminated") or "}" not in text[error.pos :]
        if at_the_end or not cut:
            with suppress(ValueError):
                closed = json.loads(text[:end] + ("}}" if opening[0].endswith("{") else "]}"))
                return closed, cut and not text[end:].lstrip().startswith(("]", "}"))
        cause = f"the JSON is damaged at column {error.colno} ({error.msg})."
        raise line_error(path, error.lineno, cause) from None


def _after_whole_entries(text: str, position: int) -> int:
    decoder = json.JSONDecoder()
    with suppress(ValueError):
        while before := _BEFORE_ENTRY.match(text, position):
            entry, end = decoder.raw_decode(text, before.end())
            if not isinstance(entry, dict):
                break
            position = end
    return position


def _entries(document: Mapping[str, Any], is_cache: bool, path: Path) -> list[Trial]:
    listed = list(document["cache"].values()) if is_cache else document.get("results")
    if not listed or not isinstance(listed, list):
        raise InputError(f"{path} holds no whole entry of a tuning.")
    entries = []
    for number, entry in enumerate(listed, 1):
        try:
            entries.append((cache_entry if is_cache else t4_entry)(entry, document))
        except InputError as error:
            raise InputError(f"{path}, entry {number}: {error}") from None
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            lacking = isinstance(error, KeyError)
            cause = f"it lacks {error}" if lacking else f"it is malformed ({error})"
            form = "an entry of a Kernel Tuner cache" if is_cache else "a result of a T4 file"
            raise InputError(f"{path}, entry {number}: {cause}, so it is not {form}.") from None
    return entries


def _decisions(entries: Sequence[Trial], path: Path) -> tuple[Decision, ...]:
    """With the values tried. Nothing is "as written", so the lowest entry that works stands in."""
    made = [entry.schedule.decisions for entry in entries]
    for number, each in enumerate(made, 1):
        if odd := sorted(each.keys() ^ made[0].keys()):
            raise InputError(f"{path}: only one of the entries 1 and {number} sets {odd[0]!r}.")
    values, ordered = {}, {}
    for name in made[0]:
        seen: set[Value] = {each[name] for each in made}
        ordered[name] = all(type(value) in (int, float) for value in seen)
        values[name] = tuple(sorted(seen) if ordered[name] else sorted(seen, key=repr))
    working = [entry.schedule.decisions for entry in entries if entry.seconds] or made[:1]
    lowest = min(working, key=lambda each: [values[n].index(each[n]) for n in values])
    return tuple(Decision(n, "parameter", values[n], lowest[n], ordered[n]) for n in values)
