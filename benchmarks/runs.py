"""A whole run in this process, as `dse explore` makes it, but with no report."""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dse.cluster.stop import Stop
from dse.exploration.options import Options
from dse.exploration.search import Search
from dse.records.writer import Journal


def run(header, space, measure, first=(), **flags):
    """The record, and the processor time for each trial."""
    options, began = Options(progress="none", **flags), time.process_time()
    header = replace(header, strategy=options.strategy, goal=options.goal, seed=options.seed)
    with TemporaryDirectory() as folder, closing(Journal(Path(folder), header)) as journal:
        search = Search(journal, options.task(space, header.warm_start), options, Stop(False))
        search.begin(first)
        while proposal := search.propose():
            search.finish(proposal, measure(proposal.schedule))
    return journal.record, (time.process_time() - began) / len(journal.record.trials)
