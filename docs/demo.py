"""Between the two runs of `make demo`: what the first one showed, from its report.json."""

import json
import os
import sys
import textwrap
from pathlib import Path

folder = Path(sys.argv[1])
report = json.loads((folder / "report.json").read_bytes())
cores, threads = len(os.sched_getaffinity(0)), report["ranks"] * (1 + report["streams"])
checked = (
    f"{report['statuses'].get('ok', 0)} of {report['schedules_measured']} schedules gave the right "
    f"answer on {report['ranks']} real MPI ranks, and were {report['provenance']}: see "
    f"{folder / 'report.html'}."
)
if cores < threads:
    reason = f"With a thread for each stream, {cores} cores leave nothing to overlap"
else:
    reason = "Threads stood in for the streams"
print(
    textwrap.fill(f"{checked} {reason}, so next is the same program on a simulated GPU node.", 80)
)
