"""Each kernel under the roof, and as a share of it. The bars are the key to the dots' colours."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

from dse.findings.findings import Findings
from dse.findings.floor import KernelCost, Roofline
from dse.report.pictures import canvas
from dse.report.pictures.canvas import Drawing
from dse.report.words import duration, percent, rate

_MOST_BARS = 10  # Matplotlib's default cycle has as many colours.
_GIGA = 1e9
_Families = Mapping[str, Sequence[KernelCost]]


def roofline(findings: Findings) -> Drawing | None:
    roof = findings.roofline
    if roof is None or not roof.kernels:
        return None
    groups = {op.name: op.group for op in findings.record.header.structure.ops}
    families: dict[str, list[KernelCost]] = defaultdict(list)
    for kernel in roof.kernels:
        group = groups[kernel.name] if len(roof.kernels) > _MOST_BARS else None
        families[group or kernel.name].append(kernel)
    longest = sorted(families.items(), key=lambda family: -_seconds(family[1]))[:_MOST_BARS]
    named = {f"{name} × {len(k)}" if len(k) > 1 else k[0].name: k for name, k in longest}

    figure = canvas.new_figure(290)
    _dots(canvas.add_axes(figure, 72, 28, 400, 220), roof, named)
    _bars(canvas.add_axes(figure, 660, 28, 250, min(220, 34 * len(named))), named)
    caption = (
        f"Each kernel was run alone, {findings.record.header.provenance}, with its work as the "
        f"program declares it. One with no arithmetic appears only among the bars."
    )
    if len(families) > _MOST_BARS:
        caption += f" Only the {_MOST_BARS} longest are shown."
    if any(kernel.share > 1 for kernel in roof.kernels):
        caption += " A kernel above the roof runs from cache, or declares too much work."
    return Drawing("Roofline", figure, caption)


def _dots(axes: Axes, roof: Roofline, families: _Families) -> None:
    ridge = roof.flops / roof.bandwidth
    intensities = [ridge / 10, ridge]
    for number, family in enumerate(families.values()):
        kernels = [kernel for kernel in family if kernel.flops and kernel.bytes]
        across = [kernel.flops / kernel.bytes for kernel in kernels]
        up = [kernel.flops / kernel.seconds / _GIGA for kernel in kernels]
        axes.plot(across, up, "o", color=f"C{number}")
        intensities += across
    corners = [min(intensities) / 3, ridge, max(intensities) * 5]
    heights = [min(intensity * roof.bandwidth, roof.flops) / _GIGA for intensity in corners]
    axes.loglog(corners, heights, color=canvas.INK, linewidth=2)
    axes.set(xlabel="arithmetic intensity, flop per byte", ylabel="Gflop/s, on one rank")
    axes.set_title(f"The roof: {rate(roof.bandwidth, 'B/s')} and {rate(roof.flops, 'flop/s')}")
    canvas.plain_log_ticks(axes.xaxis)
    canvas.plain_log_ticks(axes.yaxis)
    axes.grid()


def _bars(axes: Axes, families: _Families) -> None:
    shares = []
    for row, kernels in enumerate(families.values()):
        seconds = _seconds(kernels)
        share = sum(kernel.share * kernel.seconds for kernel in kernels) / seconds
        shares.append(100 * share)
        figures = f"{percent(share)}, {duration(seconds)}"
        axes.text(1.03, row, figures, transform=axes.get_yaxis_transform(), va="center")
    rows = range(len(families))
    axes.barh(rows, shares, 0.55, color=[f"C{row}" for row in rows])
    axes.set_yticks(rows, [canvas.fitted(name, 160) for name in families])
    axes.axvline(100, color=canvas.INK, linewidth=2)
    axes.set(xlabel="share of its roof, %", ylim=(len(rows) - 0.5, -0.5))
    axes.locator_params("x", nbins=4)
    axes.grid(axis="x")


def _seconds(kernels: Sequence[KernelCost]) -> float:
    return sum(kernel.seconds for kernel in kernels)
