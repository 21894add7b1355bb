"""Read a kernel's tuning as a program of one op. `tuning_entries` has the forms of an entry."""

import json
import re
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dse.core.record import Header, Record
from dse.core.schedule import Schedule, Step, Value
from dse.core.structure import Decision, Op, Structure
from dse.core.trial import Trial
from dse.errors import InputError
from dse.files import PathLike
from dse.inputs.files import Stream, line_error, whole_text
from dse.records.table import Source, fingerprint
from dse.records.tuning_entries import Entry, EntryError, cache_entry, t4_entry

MAX_TUNING_BYTES = 2 << 30
# T4 does not name the kernel, so all tunings call it alike, and can be compared.
OP = "kernel"

_ENTRIES = re.compile(r'"cache"\s*:\s*\{|"results"\s*:\s*\[')
_KTT = re.compile(r'"KttVersion"\s*:|"ComputationResults"\s*:|<Metadata\b[^>]*\bKttVersion=')
_BEFORE_ENTRY = re.compile(r'[\s,]*+(?:"(?:[^"\\]|\\.)*+"\s*:\s*)?')


def is_tuning(start: bytes) -> bool:
    text = start.decode("utf-8-sig", "replace")
    is_json = text.lstrip().startswith("{") or '"tune_params"' in text or '"invalidity"' in text
    return bool((is_json and _ENTRIES.search(text)) or _KTT.search(text))


def parse_tuning(content: Stream, path: PathLike) -> Source:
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
    steps = (Step.run(OP, 0),)
    rows = tuple(Schedule(steps, (), tuple(sorted(each.values.items()))) for each in entries)
    repeats: dict[Schedule, list[Entry]] = {}
    for schedule, entry in zip(rows, entries, strict=True):
        repeats.setdefault(schedule, []).append(entry)
    trials = [_merge(schedule, group) for schedule, group in repeats.items()]

    name = Path(path).name
    metadata = document.get("metadata")
    device = metadata.get("device") if isinstance(metadata, dict) else document.get("device_name")
    origin = f"{'Kernel Tuner cache' if is_cache else 'T4 file'} {name}"
    op = Op(OP, "kernel", parameters=tuple(decision.name for decision in decisions))
    header = Header(
        structure=Structure(name, (op,), (), decisions, observed=True),
        backend="replay",
        streams=1,
        program=name,
        fingerprint=fingerprint([trial.schedule.parameters, trial.seconds] for trial in trials),
        environment={"origin": f"{origin}, {device}" if device else origin},
    )
    warning = f"{path}: the last entry is cut off, so it was left out."
    return Source(Record(header, trials), rows, (warning,) if cut else ())


def _document(text: str, path: PathLike) -> tuple[dict[str, Any], bool]:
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


def _entries(document: Mapping[str, Any], is_cache: bool, path: PathLike) -> list[Entry]:
    listed = list(document["cache"].values()) if is_cache else document.get("results")
    if not listed or not isinstance(listed, list):
        raise InputError(f"{path} holds no whole entry of a tuning.")
    entries = []
    for number, entry in enumerate(listed, 1):
        try:
            entries.append((cache_entry if is_cache else t4_entry)(entry, document))
        except EntryError as error:
            raise InputError(f"{path}, entry {number}: {error}") from None
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            lacking = isinstance(error, KeyError)
            cause = f"it lacks {error}" if lacking else f"it is malformed ({error})"
            form = "an entry of a Kernel Tuner cache" if is_cache else "a result of a T4 file"
            raise InputError(f"{path}, entry {number}: {cause}, so it is not {form}.") from None
    return entries


def _decisions(entries: Sequence[Entry], path: PathLike) -> tuple[Decision, ...]:
    """With the values tried. Nothing is "as written", so the lowest entry that works stands in."""
    first = entries[0].values
    for number, entry in enumerate(entries, 1):
        if odd := sorted(entry.values.keys() ^ first.keys()):
            raise InputError(f"{path}: only one of the entries 1 and {number} sets {odd[0]!r}.")
    values, ordered = {}, {}
    for name in sorted(first):  # So that the order of a file's keys changes no search.
        seen: set[Value] = {entry.values[name] for entry in entries}
        ordered[name] = all(type(value) in (int, float) for value in seen)
        values[name] = tuple(sorted(seen) if ordered[name] else sorted(seen, key=repr))
    working = [entry.values for entry in entries if entry.seconds] or [first]
    lowest = min(working, key=lambda each: [values[n].index(each[n]) for n in values])
    return tuple(Decision(n, "parameter", values[n], lowest[n], ordered[n]) for n in values)


def _merge(schedule: Schedule, repeats: Sequence[Entry]) -> Trial:
    """The median time of the repeats that worked."""
    times = [each.seconds for each in repeats if each.seconds]
    if not times:
        return Trial(schedule, repeats[0].status, message=repeats[0].message)
    error = max(each.error for each in repeats)
    return Trial(schedule, seconds=statistics.median(times), error=error or None)
