"""What stands in the way of resuming a stored run with a new command."""

from collections.abc import Iterator
from dataclasses import fields, replace

from dse.core.record import Header
from dse.core.structure import Op, Structure
from dse.program.ranks.fingerprint import CHECKS, CODE, FIXED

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
    changed = [
        name
        for name in {**stored.fingerprint, **wanted.fingerprint}
        if stored.fingerprint.get(name) != wanted.fingerprint.get(name)
        and not name.startswith((*FIXED, CODE))
    ]
    for name in changed:
        setting = name.removeprefix("setting ")
        old, new = stored.settings.get(setting), wanted.settings.get(setting)
        # A setting that only one side has came with an edit of the program, and may mean nothing.
        if setting != name and setting in stored.settings and setting in wanted.settings:
            found.append(
                f"the content of {setting} ({new}) has changed"
                if old == new
                else f"the setting {setting} was {old} and is now {new}"
            )
    found += list(_structure_changes(stored.structure, wanted.structure))[:_NAMED]
    # Other changes bring these with them, so they are named only when they stand alone.
    return (
        found
        or [_change(stored, wanted, name) for name in _changed(stored, wanted, *FIXED)][:_NAMED]
        or [f"the {name} changed" for name in changed if not name.startswith("setting ")]
    )


def launch_warnings(stored: Header, wanted: Header) -> list[str]:
    """What to tell of the program, and of what has changed in it but does not stop a resume."""
    warnings = list(wanted.environment.get("warnings", ()))
    # Code is compared as bytecode, which every version of Python writes in its own way.
    pythons = {
        str(each.environment.get("libraries", {}).get("python")).rpartition(".")[0]
        for each in (stored, wanted)
    }
    parts = _changed(stored, wanted, CODE)
    if CHECKS in parts:
        warnings.append(
            "An expect() has changed since this run began, and its earlier trials are not checked "
            "again. To start afresh, choose another --out."
        )
    if edited := [name.removeprefix(CODE) for name in parts if name != CHECKS]:
        more = f" and {len(edited) - _NAMED} more" * (len(edited) > _NAMED)
        changed = "has changed" if len(pythons) == 1 else "may have changed, as Python has,"
        warnings.append(
            f"The code of {', '.join(edited[:_NAMED])}{more} (or a value or library that it uses) "
            f"{changed} since this run began, so its earlier times may not compare with the "
            f"new ones. To start afresh, choose another --out."
        )
    return warnings


def _changed(stored: Header, wanted: Header, *kinds: str) -> list[str]:
    # An older run lacks these parts, and is compared on those that it has.
    return [
        name
        for name, now in wanted.fingerprint.items()
        if name.startswith(kinds) and stored.fingerprint.get(name, now) != now
    ]


def _change(stored: Header, wanted: Header, name: str) -> str:
    old, new = stored.fingerprint[name], wanted.fingerprint[name]
    return f"the {name} changed" + ("" if "#" in old + new else f" from {old} to {new}")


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
