"""The user's baseline is not blamed for syncs that dse placed."""

import numpy as np
import pytest

import dse
from dse.findings.finalists import find_best
from dse.records.source import open_source


def copy(x, y):
    y[:] = x


def overlapped(comm, synced: bool = False):
    p = dse.Program("overlapped")
    x = p.input("x", np.ones(500_000))
    out, halo, inner = p.buffers(out=500_000, halo=500_000, inner=500_000)
    p.kernel("pack", copy, reads=x, writes=out, bytes=1e6)
    requests = p.exchange(out, halo, to=1 - comm.rank, source=1 - comm.rank)
    p.kernel("interior", copy, reads=x, writes=inner, bytes=3e8)
    p.wait(*requests)
    drain = [dse.Step.record(0, 0), dse.Step.host_wait(0)] if synced else []
    launches = ["post_recv", ("pack", 0), ("interior", 0)]
    p.baseline([*launches, *drain, "post_send", "wait_send", "wait_recv"])
    return p


def explore(folder, budget, **settings):
    options = {"backend": "sim", "streams": 1, "strategy": "random", "progress": "none"}
    dse.explore(overlapped, settings, budget=budget, out=folder, **options)
    return open_source(folder)


@pytest.mark.parametrize(("budget", "placings"), [(3, 1), (12, 3)])
def test_a_baseline_without_syncs_gets_their_best_placing(tmp_path, budget, placings):
    record = explore(tmp_path, budget)
    assert len(record.trials) == budget
    assert sum(trial.purpose == "baseline" for trial in record.trials) == placings
    assert find_best(record).over_baseline.value < 1.05


def test_the_users_own_syncs_are_kept(tmp_path):
    record = explore(tmp_path, 20, synced=True)
    assert sum(trial.purpose == "baseline" for trial in record.trials) == 1
    assert find_best(record).over_baseline.value > 1.3
