from statistics import median

import pytest

import dse
from dse.exploration.ranks.dispatch import stock_size
from tests.exploration.runs import explore, lines, order
from tests.jobs import mpirun, run

pytestmark = pytest.mark.mpi


@pytest.mark.slow
def test_groups_share_one_search_and_a_slow_group_is_corrected_for(tmp_path):
    flags = ("--groups", 3, "--budget", 30)
    command = explore("shared_out", tmp_path, *flags, strategy="random", folder=tmp_path)
    run([*mpirun(3), *command], SLOWDOWN=6, SLOW_RANK=2)
    trials = lines(tmp_path, "trial")
    assert len({order(trial) for trial in trials}) == len(trials) == 30
    assert {retime["group"] for retime in lines(tmp_path, "retime")} == {0, 1, 2}
    rows = dse.load(tmp_path).trials

    def ratio(column):
        slow, quick = (median(row[column] for row in rows if row["group"] == g) for g in (2, 1))
        return slow / quick

    assert (ratio("raw_seconds"), ratio("seconds")) == pytest.approx((6, 1))


@pytest.mark.slow
def test_a_hang_in_one_group_is_laid_at_its_own_schedule(tmp_path):
    flags = ("-n", 4, "--groups", 2, "--hang-timeout", 5)
    run(explore("trap", tmp_path, *flags, action="hang", victim=1, pause=0.01))
    trials = lines(tmp_path, "trial")
    assert sorted(trial["status"] for trial in trials) == ["ok"] * 5 + ["timeout"]
    assert dse.load(tmp_path).finished


def test_the_stock_outlasts_a_pause_of_the_search_without_growing_stale():
    assert stock_size(others=3, trials=500, seconds=100, longest_pause=0.01) == 6
    assert 20 <= stock_size(others=3, trials=500, seconds=100, longest_pause=4) <= 50
    assert stock_size(others=3, trials=50, seconds=10, longest_pause=4) == 10
    assert stock_size(others=0, trials=500, seconds=100, longest_pause=4) == 0


def test_groups_must_be_equal(tmp_path):
    result = run([*mpirun(3), *explore("sleeper", tmp_path, "--groups", 2)], status=2)
    assert "3 ranks cannot be split into 2 equal groups" in result.stderr
