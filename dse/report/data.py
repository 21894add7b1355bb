"""The findings as JSON. Scripts depend on these keys: add to them, and never rename one."""

import json
import math
from collections import Counter
from dataclasses import fields, is_dataclass
from typing import Any

from dse.findings.carry_over import carry_over
from dse.findings.findings import Findings
from dse.findings.stored import basis
from dse.findings.timelines import Timeline
from dse.report import diffs
from dse.report.answer import warnings
from dse.report.brief import brief_text
from dse.rulebook.types import Rule


def as_json(findings: Findings) -> str:
    record, book, way = findings.record, findings.book, findings.route
    header = record.header
    times = findings.times.values()
    data = {
        "program": header.structure.name,
        "backend": header.backend,
        "provenance": header.provenance,
        "checked": header.environment.get("checked"),
        "executor": header.executor,
        "called_back": findings.called_back,
        "ranks": header.ranks,
        "streams": header.streams,
        "settings": header.settings,
        "from": carry_over(record),
        "progress": findings.progress,
        "schedules_measured": len(record.trials),
        "statuses": Counter(trial.status for trial in record.trials),
        "warnings": [warning.text for warning in warnings(findings)],
        "fastest_seconds": min(times, default=None),
        "slowest_seconds": max(times, default=None),
        "best": _best(findings),
        "edits_from": way and {"trial": way.start, "seconds": way.seconds, "tie": way.tie},
        "edits": _edits(findings),
        "decisions": [
            {
                "advice": effect.advice,
                "cost_seconds": effect.seconds,
                "cost_share": effect.share,
                "followed": effect.followed,
                "ignored": effect.ignored,
            }
            for effect in findings.leading
        ],
        **rules_and_recipe(findings),
        "own_rule": findings.rules_met.get(way.start) if way else None,
        "no_rules_because": book.reason,
        "accuracy": book.accuracy,
        "no_difference": findings.without_effect,
        "problems": [
            {"trial": index, "status": trial.status, "message": trial.message}
            for index, trial in enumerate(record.trials)
            if trial.status != "ok"
        ],
        "noise": findings.noise,
        "launch_share": findings.launch_share,
        "timelines": [_timeline(timeline) for timeline in findings.timelines],
        "floor": _floor(findings),
        "roofline": findings.roofline,
        "model": findings.model,
        "edges_observed": header.structure.observed,
        "environment": header.environment,
        "summary": brief_text(findings, "utf-8").splitlines(),
        "basis": basis(record),
    }
    return strict_json(data)


def rules_and_recipe(findings: Findings, with_recipe: bool = True) -> dict[str, Any]:
    """What `dse predict` needs."""
    book, recipe = findings.book, findings.recipe if with_recipe else None
    return {
        "recipe": recipe
        and {
            "conditions": recipe.lines,
            "seconds": recipe.seconds,
            "range": (recipe.times[0], recipe.times[-1]),
            "tested": recipe.tested,
            "trials": recipe.trials,
            "keys": recipe.answers,
        },
        "method": book.method,
        "classes": book.classes,
        "rules": [_rule(rule) for rule in book.rules],
    }


def strict_json(data: Any) -> str:
    return json.dumps(_plain(data), indent=2, allow_nan=False, default=str) + "\n"


def _plain(value: Any) -> Any:
    """Records as objects, and null for a number that JSON does not have."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "items"):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _edits(findings: Findings) -> list[dict[str, Any]]:
    edits = findings.route.edits if findings.route else ()
    return [
        {
            "text": edit.text,
            "where": diff.where,
            "trial": edit.trial,
            "seconds": edit.seconds,
            "diff": diffs.whole(diff),
            "needs": diff.needs,
        }
        for edit, diff in zip(edits, findings.diffs, strict=True)
    ]


def _best(findings: Findings) -> dict[str, Any] | None:
    best = findings.best
    if best is None:
        return None
    schedule = findings.record.trials[best.trial].schedule
    written, baseline = best.over_written, best.over_baseline
    return {
        "trial": best.trial,
        "seconds": best.seconds,
        "play_off_rounds": best.rounds,
        "ties": best.ties,
        "over_written": written and {**written._asdict(), "tie": written.tie},
        "over_baseline": baseline and {**baseline._asdict(), "tie": baseline.tie},
        "steps": [str(step) for step in schedule.steps],
        "choices": dict(schedule.choices),
        "parameters": dict(schedule.parameters),
        "tied_values": findings.tied_values,
    }


def _rule(rule: Rule) -> dict[str, Any]:
    return {
        "class": rule.class_name,
        "conditions": rule.lines,
        "seconds": rule.seconds,
        "support": rule.support,
        "in_class": rule.in_class,
        "predicted_support": rule.predicted_support,
        "effect": rule.effect,
        "keys": rule.conditions,
    }


def _timeline(timeline: Timeline) -> dict[str, Any]:
    return {
        "trial": timeline.trial,
        "source": "trace" if timeline.traced else "model",
        "seconds": timeline.seconds,
        "iterations": timeline.iterations,
        "tracing_cost": timeline.cost,
        "critical_ops": [link for link in timeline.path if link.name],
        "critical_seconds": timeline.activities,
    }


def _floor(findings: Findings) -> dict[str, Any] | None:
    floor, best = findings.floor, findings.best
    if floor is None or best is None:
        return None
    binding = floor.binding
    return {
        "seconds": binding and binding.seconds,
        "distance": binding and best.seconds / binding.seconds - 1,
        "source": "model" if floor.modelled else "measured",
        "trial": floor.trial,
        "bounds": [bound for bound in floor.bounds if bound.valid],
        "cut": floor.cut,
        "left_out": [bound.kind for bound in floor.bounds if not bound.valid],
    }
