"""The page's pictures, by the names that `Picture` blocks use. One with no data gives None."""

from collections.abc import Callable

from dse.findings.findings import Findings
from dse.report.pictures import dag, roofline, timelines, times, tree
from dse.report.pictures.canvas import Drawing

PICTURES: dict[str, Callable[[Findings], Drawing | None]] = {
    "times": times.sorted_times,
    "edits": timelines.before_and_after,
    "timelines": timelines.best_and_slow,
    "tree": tree.decision_tree,
    "progress": times.search_progress,
    "roofline": roofline.roofline,
    "dag": dag.dag,
}
