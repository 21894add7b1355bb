"""Read platform files, which are TOML."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dse.core.record import Header
from dse.core.structure import Structure
from dse.errors import InputError, unknown_name
from dse.inputs.files import read_text
from dse.model.timeline.platform import DEFAULTS, FACTORS, FRACTIONS, OP_KEYS, Platform, spelling
from dse.model.timeline.tasks import deciders

_MOST_CHARACTERS = 2**20
# tomllib's memory grows as the square of a dotted key's length. Ours have five parts at most.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){12}""")
# A stored run lists every setting, but those of the first release leave out what was then usual.
_FIRST_DEFAULTS = {
    "launch": 3e-6,
    "start_delay": 3e-6,
    "record": 1e-6,
    "host_lag": 2e-6,
    "least_kernel": 2e-6,
    "fairness": 0.5,
}


def stored_platform(header: Header) -> Platform:
    """The one that a simulated run began on."""
    return from_json(_FIRST_DEFAULTS | header.environment["platform"])


def read_platform(path: Path, structure: Structure | None = None) -> Platform:
    """The platform in a file, checked against any program that it is to time."""
    text = read_text(path)
    if not text.strip():
        raise InputError(f"The platform file {path} is empty. Leave it out for the default.")
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"{path} is over 1 MiB, which is too large for a platform file.")
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise InputError(f"{path}, line {line}: a key is nested more than 12 deep.")
    try:
        content = {"description": f"the platform file {path.name}", **tomllib.loads(text)}
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a platform file.") from None
    except ValueError as error:
        raise InputError(f"{path} is not a platform file, which is TOML: {error}.") from None
    try:
        platform = from_json(content)
        return platform if structure is None else _for_program(platform, structure)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def from_json(content: Mapping[str, Any]) -> Platform:
    """The inverse of `Platform.to_json`."""
    words, settings = {}, {}
    for key, value in content.items():
        if key in DEFAULTS:
            settings[key] = _number(key, key, value)
        elif key in ("description", "program"):
            if not isinstance(value, str):
                raise InputError(f"The value of {key} must be text in quotes, not {value!r}.")
            words[key] = value
        elif key != "ops":
            raise unknown_name(
                "platform setting", key, [*DEFAULTS, "description", "program", "ops"]
            )
    ops: dict[str, dict[str, float]] = {}
    scales: dict[str, dict[str, dict[str, float]]] = {}
    for name, entry in _table("ops", content.get("ops", {})).items():
        ops[name] = {}
        for key, value in _table(f"ops.{name}", entry).items():
            where = f"ops.{name}.{key}"
            if key in (*OP_KEYS, *FACTORS.values()):
                ops[name][key] = _number(where, key, value)
            elif key == "scale":
                scales[name] = {
                    decision: _factors(f"{where}.{decision}", table)
                    for decision, table in _table(where, value).items()
                }
            else:
                raise unknown_name(
                    f"key of [ops.{name}]", key, [*OP_KEYS, *FACTORS.values(), "scale"]
                )
    return Platform(settings=settings, ops=ops, scales=scales, **words)


def _for_program(platform: Platform, structure: Structure) -> Platform:
    """Refuse names that the program lacks, unless they are meant for another program."""
    if platform.program not in (None, structure.name):
        description = f"{platform.description}, without its times for the ops of {platform.program}"
        return replace(platform, description=description, ops={}, scales={}, program=None)
    affecting = deciders(structure)
    for op in structure.ops:
        if op.group is not None:
            affecting[op.group] = affecting.get(op.group, set()) | affecting[op.name]
    values = {d.name: [spelling(value) for value in d.values] for d in structure.decisions}
    for name in platform.ops:
        if name not in affecting:
            raise unknown_name(f"op or group of {structure.name}", name, affecting)
        for decision, factors in platform.scales.get(name, {}).items():
            if decision not in affecting[name]:
                raise unknown_name(f"choice or parameter of {name}", decision, affecting[name])
            for value in factors:
                if value not in values[decision]:
                    raise unknown_name(f"value of {decision}", value, values[decision])
    return platform


def _table(where: str, value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{where} must be a table, written [{where}], but it is {value!r}.")
    return value


def _factors(where: str, table: object) -> dict[str, float]:
    return {
        setting: _number(f"{where}.{setting}", "scale", factor)
        for setting, factor in _table(where, table).items()
    }


def _number(where: str, key: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"The value of {where} must be a number such as 2.5e-6, not {value!r}.")
    low, high = 0.0, 1e30
    if key in (*FRACTIONS, "noise"):
        high = 1.0
    elif key.endswith(("_rate", "_bandwidth")):
        low = 1.0
    if not low <= value <= high:
        raise InputError(f"The value of {where} must be from {low:g} to {high:g}, not {value!r}.")
    return float(value)
