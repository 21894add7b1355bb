"""Each kernel under the roof: by arithmetic intensity, and as a share of the roof above it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from dse.findings.findings import Findings
from dse.findings.floor import KernelCost, Roofline
from dse.report.pictures.svg import HALF, Figure, Scale, Svg, text_width, x_axis, y_axis
from dse.report.words import duration, percent, rate

_HEIGHT, _TOP, _BOTTOM = 280, 24, 244
_MOST_BARS = 10
_GIGA = 1e9


def roofline(findings: Findings) -> Figure | None:
    roof = findings.roofline
    if roof is None or not roof.kernels:
        return None
    groups = {op.name: op.group for op in findings.record.header.structure.ops}
    families: dict[str, list[KernelCost]] = defaultdict(list)
    for kernel in roof.kernels:
        group = groups[kernel.name] if len(roof.kernels) > _MOST_BARS else None
        families[group or kernel.name].append(kernel)
    named = {f"{name} × {len(k)}" if len(k) > 1 else k[0].name: k for name, k in families.items()}
    caption = (
        f"Each kernel was run alone, {findings.record.header.provenance}, with its work as the "
        f"program declares it. One with no arithmetic appears only among the bars."
    )
    if any(kernel.share > 1 for kernel in roof.kernels):
        caption += " A kernel above the roof runs from cache, or declares too much work."
    return Figure("Roofline", [_roof(roof, named), _shares(named)], [], caption)


def _roof(roof: Roofline, families: Mapping[str, Sequence[KernelCost]]) -> Markup:
    points = {
        kernel: (kernel.flops / kernel.bytes, kernel.flops / kernel.seconds / _GIGA)
        for kernel in roof.kernels
        if kernel.flops and kernel.bytes
    }
    ridge, peak = roof.flops / roof.bandwidth, roof.flops / _GIGA
    across = [ridge / 10, ridge, *(intensity for intensity, _ in points.values())]
    x = Scale(min(across) / 3, max(across) * 8, 46, HALF - 10, log=True)
    start = x.low * roof.bandwidth / _GIGA
    heights = [start, peak, *(speed for _, speed in points.values())]
    y = Scale(min(heights) / 2, max(heights) * 2.5, _BOTTOM, _TOP, log=True)
    svg = Svg(HALF, _HEIGHT, "Roofline")
    x_axis(svg, x, _TOP, _BOTTOM, "arithmetic intensity, flop per byte")
    y_axis(svg, y, x, "Gflop/s, on one rank")
    svg.line([(x.start, y(start)), (x(ridge), y(peak)), (x.end, y(peak))], "roof")
    svg.text(x.end, y(peak) - 6, rate(roof.flops, "flop/s"), "end")
    middle = (x.start + x(ridge)) / 2, (y(start) + y(peak)) / 2
    svg.text(middle[0] - 4, middle[1] - 6, rate(roof.bandwidth, "B/s"), "end")
    for kernel, (intensity, speed) in points.items():
        svg.add("circle", "solid c0", kernel.name, cx=x(intensity), cy=y(speed), r=4)
    labels = [(n, points[k[0]]) for n, k in list(families.items())[:_MOST_BARS] if k[0] in points]
    taken: list[tuple[float, float, float]] = []
    for name, (intensity, speed) in sorted(labels, key=lambda label: -label[1][1]):
        left, base = x(intensity) + 8, y(speed) + 8
        right = left + min(text_width(name), 160)
        base = max([base, *(other + 13 for a, b, other in taken if a < right and left < b)])
        # A label that others have pushed far from its dot would mislead; the dot has a tip.
        if base < min(y(speed) + 40, _BOTTOM):
            taken.append((left, right, base))
            svg.text(left, base, name, room=160)
    return svg.markup()


def _shares(families: Mapping[str, Sequence[KernelCost]]) -> Markup:
    totals = [
        (name, seconds, sum(kernel.share * kernel.seconds for kernel in kernels) / seconds)
        for name, kernels in families.items()
        if (seconds := sum(kernel.seconds for kernel in kernels))
    ]
    bars = sorted(totals, key=lambda total: -total[1])[:_MOST_BARS]
    step = min(34, (_BOTTOM - _TOP) / len(bars))
    bottom = _TOP + step * len(bars)
    svg = Svg(HALF, bottom + 36, "Share of the roof")
    x = Scale(0, 100 * max(1, *(share for _, _, share in bars)) * 1.02, 130, HALF - 110)
    x_axis(svg, x, _TOP, bottom, "share of its roof, %")
    for row, (name, seconds, share) in enumerate(bars):
        middle, end = _TOP + (row + 0.5) * step, x(100 * share)
        svg.text(x.start - 8, middle + 4, name, "end", x.start - 8)
        svg.add("rect", "solid c0", x=x.start, y=middle - 7, width=end - x.start, height=14)
        svg.text(HALF, middle + 4, f"{percent(share)}, {duration(seconds)}", "end")
    svg.line([(x(100), _TOP), (x(100), bottom)], "roof")
    return svg.markup()
