"""A report's sections, in order. The formats differ only in how they set these blocks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from dse.core.journal import Crash, Part
from dse.findings.effects import NEGLIGIBLE
from dse.findings.findings import Findings
from dse.report import advice, reasons
from dse.report.answer import answer, opening, warnings
from dse.report.blocks import Block, Details, Document, Item, Picture, Table, first_few, section
from dse.report.headroom import headroom
from dse.report.rules import all_rules
from dse.report.words import count, factor, listing, percent, settings, trials

_MOST_ITEMS = 6
_MOST_CHARACTERS = 300  # Of a failure's message; the JSON has it whole.
_STATUSES = {"wrong": "WRONG", "suspect": "withdrawn", "failed": "failed", "timeout": "hung"}
_STAGING = {
    "reductions": "reductions, gets and puts",
    "collectives": "collectives",
    "all": "every message",
}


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
    blocks = [block for name, write in sections.items() for block in section(name, write(findings))]
    return opening(findings, [*warnings(findings), *blocks])


def _no_difference(findings: Findings) -> Iterator[Block]:
    if topics := findings.without_effect:
        scope = "Among schedules under one rule, each" if findings.book.rules else "Each"
        yield f"{scope} of these moves the time by less than {NEGLIGIBLE:.0%} on average:"
        yield from first_few([Item(topic) for topic in topics], _MOST_ITEMS)
    elif len(findings.times) > 1:
        yield f"No decision's effect could be shown to be under {NEGLIGIBLE:.0%}."


def _problems(findings: Findings) -> Iterator[Block]:
    record = findings.record
    for status, word in _STATUSES.items():
        alike: dict[str, list[int]] = defaultdict(list)
        for index in findings.with_status(status):
            alike[" ".join(record.trials[index].message.split())].append(index)
        causes = list(alike.items())
        for message, indices in causes[: _MOST_ITEMS // 2]:
            short = f"{message[:_MOST_CHARACTERS]}..." if message[_MOST_CHARACTERS:] else message
            written = any(record.trials[index].purpose == "written" for index in indices)
            note = ", with the program as written" if written else ""
            yield Item(f"{word}: {trials(indices)}{note}", [short] if short else [])
        if rest := [index for _, indices in causes[_MOST_ITEMS // 2 :] for index in indices]:
            yield Item(f"{word}: {trials(sorted(rest))}", ["report.json has each message"])
    if record.trials and not findings.with_status(*_STATUSES):
        if record.header.measured:
            yield "None: every schedule ran, and its output was checked."
        else:
            yield "None, but this backend runs nothing, so it checked no output."
    if crashes := record.lines(Crash):
        yield f"The job crashed {count(len(crashes), 'time')}."


def _noise(findings: Findings) -> Iterator[Block]:
    if text := " ".join(_noise_sentences(findings)):
        yield text
        yield Picture("progress")


def _noise_sentences(findings: Findings) -> Iterator[str]:
    noise, parts = findings.noise, findings.progress.parts
    if noise.error is not None:
        yield f"A time's standard error is typically {percent(noise.error)}."
    if noise.drift is not None and noise.scatter is not None:
        moved = f"scattered by {percent(noise.scatter)} and drifted by up to {percent(noise.drift)}"
        yield f"Over {count(noise.checks, 'timing')}, the reference schedule {moved}."
        yield "The drift is divided out."
    elif findings.times:
        yield "Scatter and drift are unknown, for want of repeated timings."
    if slower := [f"group {group} {factor(ratio)}" for group, ratio in noise.groups.items()]:
        yield f"The reference's time in each group, over the fastest group's: {listing(slower)}."
        yield "That is divided out too."
    if parts > 1:
        agreed = "show no disagreement where the reference was timed"
        verdict = "disagree: see above" if noise.disagreements else agreed
        yield f"The run was made in {parts} parts, which {verdict}."
    if (share := findings.launch_share) is not None:
        yield f"Launches and event calls take {percent(share)} of the best."
    if findings.timelines and (cost := findings.timelines[0].cost) is not None:
        yield f"Tracing changed its time by {cost:+.1%}."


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
    cards = environment.get("devices") or ()
    devices = Counter(card.get("name") if isinstance(card, Mapping) else card for card in cards)
    search = f"{progress.strategy}, goal {progress.goal}, seed {header.seed}"
    size = f"{count(len(structure.op_names), 'op')} and {count(len(edges), noun)}{caveat}"
    if findings.is_tuning:
        size = count(len(structure.decisions), "parameter")
    facts = {
        "program": f"{header.program or structure.name}, with {size}",
        "settings": settings(header.settings, "="),
        "backend": ": ".join(filter(None, (header.backend, environment.get("backend_reason")))),
        "executor": header.executor,
        "staged through pinned memory": _STAGING.get(header.staging, ""),
        "search": search if progress.strategy else "",
        "hosts": listing(list(dict.fromkeys(map(str, hosts)))),
        "devices": listing([f"{number} x {name}" for name, number in devices.items() if name]),
        "libraries": settings(environment.get("libraries") or {}, " "),
        "timeline model": findings.model,
    }
    yield from (Item(f"{name}: {value}") for name, value in facts.items() if value)
    if not findings.is_tuning:
        yield Picture("dag")
    if edges:
        table = Table(["Before", "After", "Why"], [[*pair, why] for pair, why in edges.items()])
        yield Details(f"The {noun}s", [table])
