"""How much is left to gain: the floor under every schedule, and the machine's roof."""

from collections.abc import Iterator

from dse.findings.finalists import Best
from dse.findings.findings import Findings
from dse.findings.floor import Cut, Floor, LowerBound, Roofline
from dse.report.blocks import Block, Details, Paragraph, Picture, Table
from dse.report.reasons import decisions
from dse.report.words import count, duration, listing, percent, rate

_NEAR = 0.15  # Of the floor: closer than this, reordering has little left to give.
_OVERSHOOT = 2  # Ops that take so much longer alone were timed in other conditions.
_EFFICIENT = 0.6  # Of the roof.


def headroom(findings: Findings) -> Iterator[Block]:
    floor, best, roof = findings.floor, findings.best, findings.roofline
    if floor is None or best is None:
        return
    if bound := floor.binding:
        yield Paragraph(_bound(findings, floor, bound, best))
    else:
        yield Paragraph("No lower bound can be given.")
    yield from (Paragraph(_left_out(floor, each)) for each in floor.bounds if not each.valid)
    # A chain that overshoots is no bound, but one as long as the best shows where the time goes.
    beaten = (each for each in floor.bounds if each.kind == "chain" and not each.valid)
    alike = (each for each in beaten if 1 / _OVERSHOOT <= best.seconds / each.seconds <= 1 + _NEAR)
    limit = next(alike, bound)
    if floor.cut:
        yield from untried_cut(findings)
    elif limit:
        yield Paragraph(_advice(findings, floor, limit, best))
    if roof:
        yield from _roof(roof)


def _bound(findings: Findings, floor: Floor, bound: LowerBound, best: Best) -> str:
    chain = " → ".join(bound.ops) if len(bound.ops) <= 10 else count(len(bound.ops), "op")
    what = {
        "chain": f"the longest chain of dependent ops ({chain})",
        "memory": "the kernels' memory traffic at the measured bandwidth",
        "arithmetic": "the kernels' arithmetic at the measured peak",
        "host": "the host's own calls, one after another",
        "network": "the messages, one after another on the network",
        "device": "the work of all streams, which share the device",
    }[bound.kind]
    made, used = (decisions(findings, each.trial) for each in (floor, best))
    if made and made == used:
        made = "the same choices and parameters"
    scope = f"schedule with {made}" if made else "schedule"
    if floor.modelled:
        claim = f"By the timeline model (predicted, not measured), no {scope} beats"
    else:
        claim = f"From the ops timed alone, no {scope} beats"
    distance = percent(best.seconds / bound.seconds - 1)
    return f"{claim} {duration(bound.seconds)}: {what}. The best is {distance} above that floor."


def untried_cut(findings: Findings) -> Iterator[Block]:
    # The floor may take a fit of the model, which the short report can often do without.
    if not any(op.slivers for op in findings.record.header.structure.ops):
        return
    if findings.floor and findings.floor.cut:
        yield Paragraph(_cut_advice(findings, findings.floor.cut))


def _cut_advice(findings: Findings, cut: Cut) -> str:
    ops = [op for op in findings.record.header.structure.ops if op.name in cut.shares]
    # The iterations of an unrolled kernel are one line of the program.
    kernels = {(op.source, op.name.partition("@")[0]): op for op in ops}
    slivers = [
        f"{percent(cut.shares[op.name])} of the cells of {name} ({source})"
        for (source, name), op in kernels.items()
    ]
    remedy = "Give the kernel a dse.Range, and dse will try that cut."
    if any(op.rows for op in ops):
        remedy = (
            "dse cuts a dse.Range if all that the kernel overwrites follows it, and the ops "
            "between it and the message name their cells."
        )
    return (
        f"Messages are tied to only {listing(slivers)}. With those rows launched apart, the rest "
        f"could run beside the messages: the floor would fall by {duration(cut.gain)}, to "
        f"{duration(cut.seconds)} (an estimate: no such schedule was timed). {remedy}"
    )


def _advice(findings: Findings, floor: Floor, bound: LowerBound, best: Best) -> str:
    gap, roof = best.seconds - bound.seconds, findings.roofline
    longest = max(bound.ops, key=lambda name: floor.op_seconds.get(name, 0))
    kernel = next((k for k in roof.kernels if k.name == longest), None) if roof else None
    if bound.kind == "host":
        fix = "make fewer calls: fuse kernels or merge messages"
    elif bound.kind == "network":
        fix = "send fewer bytes"
    elif bound.kind in ("memory", "arithmetic"):
        fix = "move fewer bytes" if bound.kind == "memory" else "do less arithmetic"
    else:
        fix = f"speed up {longest} ({duration(floor.op_seconds[longest])}"
        if kernel and kernel.share < _EFFICIENT:
            fix += f", at only {percent(kernel.share)} of its roof"
        elif kernel:
            fix += "; it is at its roof, so it must do less work"
        fix += ")"
    if not bound.valid:
        return (
            f"The longest chain fills the time, so reordering has little to give. Instead, {fix}."
        )
    if gap <= _NEAR * bound.seconds:
        return f"Stop reordering, which can save {duration(gap)} at most. To go faster, {fix}."
    if findings.progress.reason == "exhausted":
        return f"Every schedule was tried, so reordering cannot close that gap. Instead, {fix}."
    omitted = "syncs" if floor.modelled else "launches, syncs"
    return (
        f"Reordering can save at most {duration(gap)}, and likely less, as the floor counts no "
        f"{omitted} or contention. To lower the floor, {fix}."
    )


def _left_out(floor: Floor, bound: LowerBound) -> str:
    if floor.modelled:
        sums = {"host": "host's calls", "network": "messages", "device": "streams' work"}
        what = f"sum of the {sums[bound.kind]}" if bound.kind in sums else "longest chain"
        return f"The model's {what} is not used as a bound, since a schedule has beaten it."
    return {
        "chain": "The longest chain of ops is no bound here: timed alone, they add up to more "
        "than a whole schedule took.",
        "memory": "Memory bandwidth gives no bound here: kernels run above that roof, as they do "
        "when their data fits in cache.",
    }.get(bound.kind, "Peak arithmetic gives no bound here: kernels run above that roof.")


def _roof(roof: Roofline) -> Iterator[Block]:
    yield Paragraph(
        f"The measured roof of one rank is {rate(roof.bandwidth, 'B/s')} and "
        f"{rate(roof.flops, 'flop/s')}."
    )
    yield Picture("roofline")
    kernels = [
        [
            kernel.name,
            duration(kernel.seconds),
            rate(kernel.bytes / kernel.seconds, "B/s") if kernel.bytes else "",
            rate(kernel.flops / kernel.seconds, "flop/s") if kernel.flops else "",
            percent(kernel.share) + (" (above it: cached)" if kernel.share > 1 else ""),
        ]
        for kernel in roof.kernels
    ]
    domains = [
        [
            str(domain["name"]),
            listing([str(rank) for rank in domain["ranks"]]),
            rate(domain["bandwidth"], "B/s"),
            rate(domain["flops"], "flop/s"),
        ]
        for domain in roof.domains
    ]
    tables = (
        Table(["Kernel", "Alone", "Traffic", "Arithmetic", "Share of its roof"], kernels),
        Table(["Where", "Ranks", "Their bandwidth in all", "Their arithmetic"], domains),
    )
    method = Paragraph(f"Method: {roof.method}")
    yield Details("The kernels and the roof", [method, *(t for t in tables if t.rows)])
