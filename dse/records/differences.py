"""What stands in the way of resuming a stored run with a new command."""

import re
from collections.abc import Iterator
from dataclasses import fields, replace

from dse.core.record import Header
from dse.core.structure import Op, Structure
from dse.program.ranks.fingerprint import METHOD

WORKING_DATA = "changed by the ops"  # In place of a digest, for a part that is not compared.
_NAMED = 4
_FIXED = {
    "backend": "the backend",
    "executor": "the executor",
    "ranks": "the rank count",
    "streams": "the stream count",
    "staging": "the staging of messages",
}


def differences(stored: Header, wanted: Header) -> list[str]:
    """Each in words. The strategy, goal, seed, budget and hosts are free to change."""
    found = [
        f"{words} was {getattr(stored, name)} and is now {getattr(wanted, name)}"
        for name, words in _FIXED.items()
        if getattr(stored, name) != getattr(wanted, name)
    ]
    # A part that only one side has came with a change to another, or means nothing.
    changed = [
        name
        for name, now in wanted.fingerprint.items()
        if stored.fingerprint.get(name, now) not in (now, WORKING_DATA)
    ]
    for setting in (name for name in wanted.settings if f"setting {name}" in changed):
        old, new = stored.settings.get(setting), wanted.settings[setting]
        if old == new:
            found.append(f"the content of {setting} ({new}) has changed")
        else:
            found.append(f"the setting {setting} was {old} and is now {new}")
    found += list(_structure_changes(stored.structure, wanted.structure))[:_NAMED]
    if found or not comparable(stored, wanted):
        return found
    # Other changes bring these with them, so they are named only when they stand alone.
    return [_change(stored, wanted, name) for name in changed[:_NAMED]]


def comparable(stored: Header, wanted: Header) -> bool:
    """Whether a change of code would show. It would not across versions of dse or of Python."""
    return stored.fingerprint.get(METHOD) == wanted.fingerprint.get(METHOD)


def _change(stored: Header, wanted: Header, name: str) -> str:
    old, new = stored.fingerprint[name], wanted.fingerprint[name]
    quotable = all(re.fullmatch(r"[-+.,\d ()]+|True|False", each) for each in (old, new))
    return f"the {name} changed from {old} to {new}" if quotable else f"the {name} changed"


def _structure_changes(old: Structure, new: Structure) -> Iterator[str]:
    if old.name != new.name:
        yield f"the program was {old.name} and is now {new.name}"
        return
    yield from (f"the op {name} is gone" for name in old.op_names if name not in new.op_names)
    yield from (f"the op {name} is new" for name in new.op_names if name not in old.op_names)
    if set(old.op_names) != set(new.op_names):
        return
    before, after = ({(op.name, op.when): _bare(op) for op in each.ops} for each in (old, new))
    for key in {**before, **after}:
        if key not in before or key not in after:
            yield f"the alternatives of {key[0]} changed"
        elif before[key] != after[key]:
            names = (each.name for each in fields(Op) if each.compare)
            name = next(n for n in names if getattr(before[key], n) != getattr(after[key], n))
            yield f"the {name} of {key[0]} changed"
    edges = [{(e.before, e.after, frozenset(e.when)) for e in each.edges} for each in (old, new)]
    for first, second, when in sorted(edges[0] ^ edges[1], key=lambda edge: edge[:2]):
        state = "gone" if (first, second, when) in edges[0] else "new"
        yield f"the edge from {first} to {second} is {state}"
    for name in sorted({each.name for each in set(old.decisions) ^ set(new.decisions)}):
        yield f"the values of {name} changed"
    for read in sorted({each.names for each in set(old.restrictions) ^ set(new.restrictions)}):
        yield f"the restrictions on {', '.join(read)} changed"


def _bare(op: Op) -> Op:
    # Costs and groups describe the work; they do not change what was timed.
    return replace(op, flops=None, bytes=None, group=None)
