"""The bench on one rank, in this process."""

import math
import random
import threading
import tracemalloc
from functools import partial
from itertools import count

import numpy as np
import pytest

import dse
from dse import mpi
from dse.execute.binding import Bound
from dse.exploration.baselines import baselines
from dse.measure import sampling
from dse.measure.heartbeat import Heartbeat, StopRequestedError
from dse.measure.trace import _spans, trace
from dse.program.planning.plan import finish
from dse.programs.spmv import spmv
from dse.space.base import draw
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests.measure.benches import open_bench

pytestmark = pytest.mark.mpi


@pytest.fixture(params=["native", "python"])
def bench_for(request):
    return partial(open_bench, request.param)


@pytest.fixture
def each_run_takes(monkeypatch):
    """Fixes the clocks, which decide how many runs and samples the bench makes."""

    def fix(seconds):
        def timed_exactly(bound, iterations=1, run=Bound.run):
            run(bound, iterations)
            return iterations * seconds

        monkeypatch.setattr(Bound, "run", timed_exactly)
        monkeypatch.setattr("dse.measure.bench.perf_counter", count(step=1e-3).__next__)

    return fix


def doubling(kernel, expect=True, **options):
    p = dse.Program("doubling")
    x, y = p.input("x", np.arange(4.0)), p.buffer("y", 4)
    p.kernel("double", kernel, reads=x, writes=y, **options)
    if expect:
        p.expect(y, 2 * np.arange(4.0))
    return p


def right(x, y):
    np.multiply(x, 2, out=y)


def tires(x, y):
    """Right on spoilt memory, and wrong where a run has left its answer."""
    np.multiply(x, 3 if y[1] > 0 else 2, out=y)


@pytest.mark.parametrize("expect", [True, False])
def test_hidden_state_is_suspected_when_the_program_disagrees_with_itself(expect):
    state = np.ones(1)

    def drifting(x, y):
        np.add(x, np.add(state, 1, out=state), out=y)

    with open_bench("python", doubling(drifting, expect)) as (bench, space):
        trial = bench.measure(arrange(space))
    assert trial.status == "wrong"
    assert ("its own earlier run" in trial.message) != expect


@pytest.mark.parametrize("expect", [True, False])
def test_a_kernel_cannot_pass_on_what_the_last_schedule_left(bench_for, expect):
    program = doubling({"right": right, "idle": lambda x, y: None}, expect)
    with bench_for(program) as (bench, space):
        assert bench.measure(arrange(space)).status == "ok"
        idle = bench.measure(arrange(space, {"double": "idle"}))
    assert (idle.status, idle.seconds) == ("wrong", None)
    assert "'y' differs in 4 of 4 places" in idle.message


@pytest.mark.parametrize(("error", "status"), [(1e-12, "ok"), (1e-5, "wrong")])
def test_rounding_passes_and_a_small_fault_does_not(bench_for, error, status):
    with bench_for(doubling(lambda x, y: np.multiply(x, 2 + error, out=y))) as (bench, space):
        assert bench.measure(arrange(space)).status == status


def test_an_answer_that_goes_wrong_only_when_repeated_is_caught(bench_for):
    with bench_for(doubling(tires)) as (bench, space):
        trial = bench.measure(arrange(space))
    assert "After repeated runs" in trial.message and trial.cause == "unknown"


def test_a_rival_that_is_wrong_only_now_and_then_has_no_known_cause():
    factors = iter([3])
    fickle = {"right": right, "fickle": lambda x, y: np.multiply(x, next(factors, 2), out=y)}
    with open_bench("python", doubling(fickle | {"idle": lambda x, y: None})) as (bench, space):
        trials = [bench.measure(arrange(space, {"double": name})) for name in ("fickle", "idle")]
    assert [each.cause for each in trials] == ["unknown", "decisions"]


def test_a_reference_of_nothing_but_poison_is_refused(bench_for):
    with bench_for(doubling(lambda x, y: np.add(y, x, out=y), expect=False)) as (bench, space):
        assert (
            "nothing but NaN or never-written cells in 'y'" in bench.measure(arrange(space)).message
        )


def test_an_integer_result_that_nothing_writes_is_refused(bench_for):
    p = dse.Program("idle")
    p.kernel("idle", lambda out: None, writes=p.buffer("count", 4, np.int32))
    with bench_for(p) as (bench, space):
        assert "leaves nothing but" in bench.measure(arrange(space)).message


def test_combinations_that_fail_to_bind_or_run_are_results(bench_for):
    def refuse(*_):
        raise MemoryError("no room")

    rivals = {"right": right, "early": dse.Prepared(refuse), "late": refuse}
    with bench_for(doubling(rivals)) as (bench, space):
        for rival in ("early", "late"):
            trial = bench.measure(arrange(space, {"double": rival}))
            assert (trial.status, "no room" in trial.message) == ("failed", True)
        assert bench.measure(arrange(space)).status == "ok"


def test_an_unsafe_schedule_never_runs(bench_for):
    ran = []
    with bench_for(doubling(lambda x, y: ran.append(1))) as (bench, _):
        trial = bench.measure(dse.Schedule.of([dse.Step.run("double", 0)]))
    assert (trial.status, ran) == ("failed", [])
    assert "not safe" in trial.message


def test_state_is_restored_for_every_sample_and_the_users_array_is_kept(bench_for, each_run_takes):
    each_run_takes(1e-5)
    mine, seen = np.ones(3), set()

    def step(state):
        seen.add(state[0])
        state += 1

    p = dse.Program("state")
    p.kernel("step", step, updates=p.input("state", mine))
    with bench_for(p) as (bench, space):
        assert bench.check(bench.bind(arrange(space))) == ""
        seen.clear()  # The first check also runs on other values.
        trial = bench.measure(arrange(space))
    assert (trial.status, mine.tolist()) == ("ok", [1, 1, 1])
    assert seen == set(range(1, sampling.MOST_STEPS + 2))


def test_streams_run_at_once_and_a_stream_wait_holds_one_back(bench_for):
    meeting, log = threading.Barrier(2, timeout=30), []

    def meet(out, name):
        meeting.wait()
        log.append(name)

    p = dse.Program("meeting")
    a, b, c = p.buffers(a=1, b=1, c=1)
    p.kernel("a", meet, writes=a, args=("a",))
    p.kernel("b", meet, writes=b, args=("b",))
    p.kernel("c", lambda *_: log.append("c"), reads=(a, b), writes=c)
    with bench_for(p) as (bench, space):
        bench.bind(arrange(space, streams={"b": 1})).run(50)
    assert log[2::3] == ["c"] * 50


def test_no_array_is_allocated_inside_the_timer(bench_for):
    with bench_for(spmv(mpi.api().COMM_SELF, rows=20_000)) as (bench, space):
        bound = bench.bind(draw(space, random.Random(0)))
        bound.run()
        tracemalloc.start()
        bound.run(20)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 20_000  # One vector takes 160,000 bytes.


def test_a_stop_abandons_the_trial(bench_for):
    with (
        bench_for(doubling(right), Heartbeat(lambda: "enough")) as (bench, space),
        pytest.raises(StopRequestedError, match="enough"),
    ):
        bench.measure(arrange(space))


def test_the_reference_takes_turns_with_a_trial_and_cannot_answer_for_it(bench_for):
    with bench_for(doubling({"right": right, "too": right, "tires": tires})) as (bench, space):
        reference = arrange(space)
        assert bench.measure(reference).beside is None
        assert bench.measure(arrange(space, {"double": "too"}), reference).beside > 0
        assert bench.measure(arrange(space, {"double": "tires"}), reference).status == "wrong"


def test_a_race_gives_every_entrant_a_sample_in_every_round(bench_for, each_run_takes):
    each_run_takes(1e-3)
    log = []
    rivals = {name: lambda x, y, name=name: log.append(name) for name in "ab"}
    with bench_for(doubling(rivals)) as (bench, space):
        first, second = bench.race([arrange(space, {"double": name}) for name in "ab"])
    assert len(first) == len(second) >= 8
    assert "".join(log).count("ab") >= 4


def test_rivals_run_as_often_as_each_other_in_a_sample_unless_one_is_far_slower():
    assert sampling.fair_iterations([50e-6, 130e-6, 390e-6, 8e-3], None) == [20, 20, 20, 1]
    assert sampling.fair_iterations([2e-3, 3e-3], most_steps=16) == [4, 4]


def solver(step):
    p = dse.Program("solver")
    p.kernel("step", step, updates=p.input("u", np.zeros(1)))
    return p


def test_a_solver_is_timed_over_several_steps_after_its_first(bench_for, each_run_takes):
    each_run_takes(1e-5)
    timed = []

    def step(u):
        timed.append(int(u[0]))
        u += 1

    with bench_for(solver(step)) as (bench, space):
        assert bench.measure(arrange(space)).status == "ok"
        bound = bench.bind(arrange(space))
        (batch,) = bench._batches([bound])
        timed.clear()
        bench.sample(bound, *batch)
    assert batch.lead_in == 1 and batch.runs >= 4
    assert timed == list(range(batch.runs + 1))


@pytest.mark.parametrize("sound", [1, 3])
@pytest.mark.parametrize("fault", ["raises", "overflows"])
def test_a_solver_runs_no_further_than_it_can(bench_for, each_run_takes, fault, sound):
    each_run_takes(1e-5)
    seen = []

    def step(u):
        seen.append(u[0])
        if u[0] >= sound and fault == "raises":
            raise IndexError("past the last step")
        u += 1 if u[0] < sound else math.inf

    with bench_for(solver(step)) as (bench, space):
        assert bench.measure(arrange(space)).status == "ok"
        seen.clear()
        assert bench.measure(arrange(space)).status == "ok"
        trace(bench, arrange(space))
    assert max(seen) == sound - 1


def test_a_trace_has_every_op_and_a_critical_path_to_the_end(bench_for):
    with bench_for(spmv(mpi.api().COMM_SELF, rows=500)) as (bench, space):
        schedule = arrange(space, streams={"y_local": 1})
        spans, cost = trace(bench, schedule)
    assert {span.lane for span in spans} == {"host", "stream 0", "stream 1"}
    on_host = [span for span in spans if span.lane == "host"]
    # On one rank there is no message to post or wait for.
    idle = ("post_send", "post_recv", "wait_send", "wait_recv")
    assert [span.step for span in on_host] == [
        n for n, step in enumerate(schedule.steps) if step.op not in idle
    ]
    assert -1 < cost < math.inf
    assert on_host[0].critical and on_host[-1].critical and on_host[-1].waiting
    work = {span.label: span for span in spans if span.lane.startswith("stream")}
    assert work["y_sum"].start >= max(work["y_local"].end, work["y_remote"].end)


def test_no_op_is_drawn_ahead_of_one_that_it_waits_for_though_their_stamps_are_from_two_runs():
    with open_bench("python", spmv(mpi.api().COMM_SELF, rows=50)) as (bench, space):
        bound = bench.bind(arrange(space, streams={"y_local": 1}))
    host = {each: (n, n + 1) for n, each in enumerate(bound.instructions)}
    streams = {each: host[each] for each in bound.instructions if each.occupies_stream}
    (delayed,) = (each for each in streams if each.stream == 1)
    streams[delayed] = (len(host) - 1, len(host))
    work = {s.label: s for s in _spans(bound.schedule, host, streams) if s.lane != "host"}
    assert work["y_sum"].start >= work["y_local"].end == len(host)


def test_sampling_ends_early_only_when_the_estimate_is_tight():
    rng = np.random.default_rng(0)
    assert sampling.enough(list(1 + rng.uniform(0, 0.001, 20)), spent=0.02)
    assert not sampling.enough(list(1 + rng.uniform(0, 1, 20)), spent=0.02)
    assert sampling.enough(list(1 + rng.uniform(0, 1, 20)), spent=0.1)
    assert not sampling.enough([5.0], spent=5.0)


def spmv_with_baseline(steps, staging="none"):
    program = spmv(mpi.api().COMM_SELF, rows=50)
    program.baseline(steps)
    plan = finish(program, staging)
    return baselines(plan, GeneratedSpace(plan.structure, 2))


BY_HAND = ["post_recv", ("y_local", 1), "pack", "post_send", "wait_send", "wait_recv"]
BY_HAND += ["y_remote", "y_sum"]


@pytest.mark.parametrize("staging", ["none", "all"])
def test_the_users_baseline_follows_the_program_as_written(staging):
    written, baseline = spmv_with_baseline(BY_HAND, staging)
    assert (written.purpose, baseline.purpose) == ("written", "baseline")
    assert (written.schedule.stream_count, baseline.schedule.stream_count) == (1, 2)
    own = [op for op in baseline.schedule.order if not op.startswith("to_")]
    assert own == [step if isinstance(step, str) else step[0] for step in BY_HAND]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (BY_HAND[:-1], "y_sum runs 0 times"),
        (BY_HAND[::-1], "y_sum may start before"),
        ([*BY_HAND[:-1], "ysum"], "Did you mean 'y_sum'"),
        ([*BY_HAND, dse.Step.record(0, 0)], "post_send may start before pack"),
    ],
)
def test_a_baseline_that_cannot_run_is_refused_with_its_line(steps, cause):
    with pytest.raises(dse.ProgramError, match=rf"test_bench\.py:\d+.*{cause}"):
        spmv_with_baseline(steps)
