"""A report's sections, in order. The formats differ only in how they set these blocks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from dse.core.journal import Crash, Part
from dse.findings.effects import NEGLIGIBLE
from dse.findings.findings import Findings
from dse.report import advice, reasons
from dse.report.answer import answer, overview, warnings
from dse.report.blocks import (
    Block,
    Details,
    Document,
    Item,
    Items,
    Paragraph,
    Picture,
    Section,
    Table,
)
from dse.report.headroom import headroom
from dse.report.rules import all_rules
from dse.report.words import count, factor, listing, percent, trials

_MOST_ITEMS = 6
_MOST_CHARACTERS = 300  # Of a failure's message; the JSON has it whole.
_STATUSES = {"wrong": "WRONG", "suspect": "withdrawn", "failed": "failed", "timeout": "hung"}


def title(findings: Findings) -> str:
    return f"Design rules for {findings.record.header.structure.name}"


def document(findings: Findings) -> Document:
    sections = {
        "What to change": advice.edits,
        "Recipe": advice.recipe,
        "The answer": answer,
        "Rules": all_rules,
        "What made no difference": _no_difference,
        "Wrong and failed schedules": _problems,
        "Noise": _noise,
        "The best schedule": reasons.best_schedule,
        "What is left to gain": headroom,
        "Program and platform": _platform,
    }
    return Document(
        title(findings),
        [overview(findings), *warnings(findings)],
        [Section(name, list(blocks(findings))) for name, blocks in sections.items()],
    )


def _no_difference(findings: Findings) -> Iterator[Block]:
    topics = [Item(topic) for topic in findings.without_effect]
    if not topics:
        if len(findings.times) > 1:
            yield Paragraph(f"No decision's effect could be shown to be under {NEGLIGIBLE:.0%}.")
        return
    scope = "Among schedules under one rule, each" if findings.book.rules else "Each"
    yield Paragraph(f"{scope} of these moves the time by less than {NEGLIGIBLE:.0%} on average:")
    yield Items(topics[:_MOST_ITEMS])
    if more := topics[_MOST_ITEMS:]:
        yield Details(f"{len(more):,} more", [Items(more)], mention=True)


def _problems(findings: Findings) -> Iterator[Block]:
    record = findings.record
    items = []
    for status, word in _STATUSES.items():
        alike: dict[str, list[int]] = defaultdict(list)
        for index in findings.with_status(status):
            alike[" ".join(record.trials[index].message.split())].append(index)
        causes = list(alike.items())
        for message, indices in causes[: _MOST_ITEMS // 2]:
            short = f"{message[:_MOST_CHARACTERS]}..." if message[_MOST_CHARACTERS:] else message
            written = any(record.trials[index].purpose == "written" for index in indices)
            note = ", with the program as written" if written else ""
            items.append(Item(f"{word}: {trials(indices)}{note}", [short] if short else []))
        if rest := [index for _, indices in causes[_MOST_ITEMS // 2 :] for index in indices]:
            items.append(Item(f"{word}: {trials(sorted(rest))}", ["report.json has each message"]))
    if items:
        yield Items(items)
    elif record.trials:
        yield Paragraph(
            "None: every schedule ran, and its output was checked."
            if record.header.measured
            else "None, but this backend runs nothing, so it checked no output."
        )
    if crashes := record.lines(Crash):
        yield Paragraph(f"The job crashed {count(len(crashes), 'time')}.")


def _noise(findings: Findings) -> Iterator[Block]:
    noise, sentences = findings.noise, []
    if noise.error is not None:
        sentences.append(f"A time's standard error is typically {percent(noise.error)}.")
    if noise.drift is not None and noise.scatter is not None:
        sentences.append(
            f"Over {count(noise.checks, 'timing')}, the reference schedule scattered by "
            f"{percent(noise.scatter)} and drifted by up to {percent(noise.drift)}; the drift is "
            f"divided out."
        )
    elif findings.times:
        sentences.append("Scatter and drift are unknown, for want of repeated timings.")
    if noise.groups:
        slower = [f"group {group} {factor(ratio)}" for group, ratio in noise.groups.items()]
        sentences.append(
            f"The reference's time in each group, over the fastest group's: {listing(slower)}. "
            f"That is divided out too."
        )
    if findings.progress.parts > 1:
        verdict = (
            "disagree: see above"
            if noise.disagreements
            else "show no disagreement where the reference was timed"
        )
        sentences.append(f"The run was made in {findings.progress.parts} parts, which {verdict}.")
    if (share := findings.launch_share) is not None:
        sentences.append(f"Launches and event calls take {percent(share)} of the best.")
    if findings.timelines and (cost := findings.timelines[0].cost) is not None:
        sentences.append(f"Tracing changed its time by {cost:+.1%}.")
    if sentences:
        yield Paragraph(" ".join(sentences))
    yield Picture("progress")


def _platform(findings: Findings) -> Iterator[Block]:
    header, progress = findings.record.header, findings.progress
    structure, environment = header.structure, header.environment
    edges = {(edge.before, edge.after): edge.reason for edge in structure.edges}
    noun = "observed ordering" if structure.observed else "edge"
    caveat = " (a partial table shows false ones)" if structure.observed else ""
    if any(op.when for op in structure.ops):
        caveat += ", over all its alternatives"
    launches = findings.record.lines(Part)
    hosts = [*(environment.get("hosts") or ()), *(host for part in launches for host in part.hosts)]
    devices = Counter(map(_device, environment.get("devices") or ()))
    search = f"{progress.strategy}, goal {progress.goal}, seed {header.seed}"
    size = f"{count(len(structure.op_names), 'op')} and {count(len(edges), noun)}{caveat}"
    if findings.is_tuning:
        size = count(len(structure.decisions), "parameter")
    facts = {
        "program": f"{header.program or structure.name}, with {size}",
        "settings": _pairs(header.settings, "="),
        "backend": ": ".join(filter(None, (header.backend, environment.get("backend_reason")))),
        "executor": header.executor,
        "staged through pinned memory": _STAGING.get(header.staging, ""),
        "search": search if progress.strategy else "",
        "hosts": listing(list(dict.fromkeys(map(str, hosts)))),
        "devices": listing([f"{number} x {name}" for name, number in devices.items() if name]),
        "libraries": _pairs(environment.get("libraries") or {}, " "),
        "timeline model": findings.model,
    }
    yield Items([Item(f"{name}: {value}") for name, value in facts.items() if value])
    if not findings.is_tuning:
        yield Picture("dag")
    if edges:
        table = Table(["Before", "After", "Why"], [[*pair, why] for pair, why in edges.items()])
        yield Details(f"The {noun}s", [table])


_STAGING = {
    "reductions": "reductions, gets and puts",
    "collectives": "collectives",
    "all": "every message",
}


def _pairs(values: Mapping[str, Any], link: str) -> str:
    return ", ".join(f"{name}{link}{value}" for name, value in values.items() if value is not None)


def _device(device: Any) -> str:
    return str(device.get("name", "") if isinstance(device, Mapping) else device)
