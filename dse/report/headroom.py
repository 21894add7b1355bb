"""How much is left to gain: the floor under every schedule, and the machine's roof."""

from collections.abc import Iterator

from dse.findings.finalists import Best
from dse.findings.findings import Findings
from dse.findings.floor import Floor, LowerBound, Roofline
from dse.report.blocks import Block, Details, Picture, Table
from dse.report.words import count, decisions, duration, listing, percent, rate

_NEAR = 0.15  # Of the floor: closer than this, reordering has little left to give.
_OVERSHOOT = 2  # Ops that take so much longer alone were timed in other conditions.
_EFFICIENT = 0.6  # Of the roof.
_BOUNDS = {
    "chain": "the longest chain of dependent ops",
    "memory": "the kernels' memory traffic at the measured bandwidth",
    "arithmetic": "the kernels' arithmetic at the measured peak",
    "host": "the host's own calls, one after another",
    "network": "the messages, one after another on the network",
    "device": "the work of all streams, which share the device",
}
_REMEDIES = {  # For the other bounds, it is to speed up their longest op.
    "memory": "move fewer bytes",
    "arithmetic": "do less arithmetic",
    "host": "make fewer calls: fuse kernels or merge messages",
    "network": "send fewer bytes",
}
_BEATEN = {  # How a measured bound comes to be none.
    "chain": "Timed alone, the ops add up to more than a whole schedule took.",
    "memory": "Kernels run above that roof, as they do when their data fits in cache.",
    "arithmetic": "Kernels run above that roof.",
}


def headroom(findings: Findings) -> Iterator[Block]:
    floor, best = findings.floor, findings.best
    if floor is None or best is None:
        return
    limit = floor.binding
    yield _floor(findings, floor, limit, best) if limit else "No lower bound can be given."
    for bound in (each for each in floor.bounds if not each.valid):
        why = "A schedule has beaten the model's figure." if floor.modelled else _BEATEN[bound.kind]
        yield f"No bound comes from {_BOUNDS[bound.kind]}. {why}"
        # A chain that overshoots is no bound, but one as long as the best shows where time goes.
        if bound.kind == "chain" and 1 / _OVERSHOOT <= best.seconds / bound.seconds <= 1 + _NEAR:
            limit = bound
    if floor.cut:
        yield from untried_cut(findings)
    elif limit:
        yield _advice(findings, floor, limit, best)
    if findings.roofline:
        yield from _roof(findings.roofline)


def _floor(findings: Findings, floor: Floor, bound: LowerBound, best: Best) -> str:
    what = _BOUNDS[bound.kind]
    if bound.kind == "chain":
        chain = " → ".join(bound.ops) if len(bound.ops) <= 10 else count(len(bound.ops), "op")
        what += f" ({chain})"
    made = decisions(findings.record.header.structure, findings.decisions(floor.trial))
    if made and findings.decisions(floor.trial) == findings.decisions(best.trial):
        made = "the same choices and parameters"
    scope = f"schedule with {made}" if made else "schedule"
    if floor.modelled:
        claim = f"By the timeline model (predicted, not measured), no {scope} beats"
    else:
        claim = f"From the ops timed alone, no {scope} beats"
    distance = percent(best.seconds / bound.seconds - 1)
    return f"{claim} {duration(bound.seconds)}: {what}. The best is {distance} above that floor."


def untried_cut(findings: Findings) -> Iterator[Block]:
    ops = [op for op in findings.record.header.structure.ops if op.slivers]
    # The floor may take a fit of the model, which the short report can often do without.
    if not ops or not findings.floor or not (cut := findings.floor.cut):
        return
    # The iterations of an unrolled kernel are one line of the program.
    kernels = {(op.source, op.name.partition("@")[0]): op for op in ops if op.name in cut.shares}
    slivers = [
        f"{percent(cut.shares[op.name])} of the cells of {name} ({source})"
        for (source, name), op in kernels.items()
    ]
    remedy = "Give the kernel a dse.Range, and dse will try that cut."
    if any(op.rows for op in kernels.values()):
        remedy = (
            "dse cuts a dse.Range if all that the kernel overwrites follows it, and the ops "
            "between it and the message name their cells."
        )
    yield (
        f"Messages are tied to only {listing(slivers)}. With those rows launched apart, the rest "
        f"could run beside the messages: the floor would fall by {duration(cut.gain)}, to "
        f"{duration(cut.seconds)} (an estimate: no such schedule was timed). {remedy}"
    )


def _advice(findings: Findings, floor: Floor, bound: LowerBound, best: Best) -> str:
    gap = best.seconds - bound.seconds
    fix = _REMEDIES.get(bound.kind) or _speed_up(floor, bound, findings.roofline)
    if not bound.valid:
        verdict = "The longest chain fills the time, so reordering has little to give."
        return f"{verdict} Instead, {fix}."
    if gap <= _NEAR * bound.seconds:
        return f"Stop reordering: it has at most {duration(gap)} left to give. To go faster, {fix}."
    if findings.progress.reason == "exhausted":
        return f"Every schedule was tried, so reordering cannot close that gap. Instead, {fix}."
    omitted = "syncs" if floor.modelled else "launches, syncs"
    return (
        f"Reordering can save at most {duration(gap)}, and likely less, as the floor counts no "
        f"{omitted} or contention. To lower the floor, {fix}."
    )


def _speed_up(floor: Floor, bound: LowerBound, roof: Roofline | None) -> str:
    longest = max(bound.ops, key=lambda name: floor.op_seconds.get(name, 0))
    facts = duration(floor.op_seconds[longest])
    kernel = next((k for k in roof.kernels if k.name == longest), None) if roof else None
    if kernel and kernel.share < _EFFICIENT:
        facts += f", at only {percent(kernel.share)} of its roof"
    elif kernel:
        facts += "; it is at its roof, so it must do less work"
    return f"speed up {longest} ({facts})"


def _roof(roof: Roofline) -> Iterator[Block]:
    def rates(traffic: float, flops: float) -> list[str]:
        return [rate(traffic, "B/s") if traffic else "", rate(flops, "flop/s") if flops else ""]

    yield f"The measured roof of one rank is {listing(rates(roof.bandwidth, roof.flops))}."
    yield Picture("roofline")
    kernels, domains = [], []
    for k in roof.kernels:
        share = percent(k.share) + (" (above it: cached)" if k.share > 1 else "")
        achieved = rates(k.bytes / k.seconds, k.flops / k.seconds)
        kernels.append([k.name, duration(k.seconds), *achieved, share])
    for domain in roof.domains:
        ranks = listing([str(rank) for rank in domain["ranks"]])
        domains.append([str(domain["name"]), ranks, *rates(domain["bandwidth"], domain["flops"])])
    tables = (
        Table(["Kernel", "Alone", "Traffic", "Arithmetic", "Share of its roof"], kernels),
        Table(["Where", "Ranks", "Their bandwidth in all", "Their arithmetic"], domains),
    )
    blocks: list[Block] = [f"Method: {roof.method}", *(table for table in tables if table.rows)]
    yield Details("The kernels and the roof", blocks)
