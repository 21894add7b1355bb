import csv
import json
import shutil
import sys
from pathlib import Path

import pytest

import dse
from dse import search
from tests.exploration.runs import lines, snapshot
from tests.jobs import run

SIM = ("explore", "spmv", "--backend", "sim", "--set", "rows=200", "--strategy", "random")


def test_help_and_import_load_nothing_heavy():
    script = (
        "import sys, dse, dse.cli\n"
        "heavy = {'cupy', 'mpi4py', 'sklearn', 'scipy', 'numba', 'matplotlib', 'networkx'}\n"
        "dse.cli.app(['explore', '--help'], standalone_mode=False)\n"
        "assert not heavy & set(sys.modules), heavy & set(sys.modules)\n"
    )
    shown = " ".join(run([sys.executable, "-c", script]).stdout.split()).replace("- ", "-")
    assert all(name in shown for name in search.STRATEGIES)


def test_space_refuses_a_baseline_that_explore_would(dse_command):
    Path("mine.py").write_text(
        "import dse, numpy as np\n"
        "def mine(comm):\n"
        "    p = dse.Program('mine')\n"
        "    x, y = p.input('x', np.ones(2)), p.input('y', np.ones(2))\n"
        "    p.kernel('first', np.copyto, reads=x, writes=y)\n"
        "    p.kernel('second', np.copyto, reads=y, writes=x)\n"
        "    p.baseline(['second', 'first'])\n"
        "    return p\n"
    )
    refusals = {
        dse_command(*command.split(), status=2).err
        for command in ("space mine.py:mine", "explore mine.py:mine --backend sim")
    }
    assert len(refusals) == 1
    assert "The baseline at mine.py:7 cannot be used" in refusals.pop()


def test_space_warns_of_calls_that_cannot_work(dse_command):
    Path("calls.py").write_text(
        "import dse, numpy as np\n"
        "def calls(comm):\n"
        "    p = dse.Program('calls')\n"
        "    x, (z, w) = p.input('x', np.eye(2).T), p.buffers(z=4, w=4)\n"
        "    p.kernel('short', lambda x: None, reads=x, writes=z)\n"
        "    p.kernel('fine', lambda x, w, n=1: None, reads=x, writes=w)\n"
        "    return p\n"
    )
    [short] = dse_command("space", "calls.py:calls").err.splitlines()
    assert "short (calls.py:5)" in short and "too many positional arguments" in short


@pytest.mark.slow
def test_everything_but_a_live_run_works_with_no_mpi_and_no_gpu(tmp_path):
    script = (
        "import sys; sys.modules['mpi4py'] = sys.modules['cupy'] = None\n"
        "from dse.cli import app\n"
        "for line in sys.argv[1:]:\n"
        "    assert not app(line.split(), standalone_mode=False)\n"
    )
    commands = [
        "space spmv --set rows=100",
        f"{' '.join(SIM)} --budget 40 --out a",
        "explore --replay a --strategy random --budget 20 --out b",
        "report a --format html",
        "predict b a",
        "compare a b",
        "export a --format python",
    ]
    result = run([sys.executable, "-c", script, *commands], cwd=tmp_path)
    assert "1,856" in result.stdout
    assert "simulated" in (tmp_path / "b" / "report.txt").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("explore", "Name either a PROGRAM"),
        ("explore spvm --backend sim", "Did you mean 'spmv'"),
        ("explore spmv --backend sim --set row=5", "'rows'"),
        ("explore spmv --strategy mcts-covrage", "Did you mean 'mcts-coverage'"),
        ("--", "Missing command"),
        ("explore spmv --budget 0", "--budget: It must be from 1"),
        ("explore spmv --seed -1", "--seed: It must be from 0"),
        ("explore spmv --budget 1e9", "to 100,000"),
        ("explore spmv --streams 4000", "--streams: It must be"),
        ("explore spmv --time-limit soon", "--time-limit: "),
        ("explore spmv --backend cpu --platform x.toml", "--platform has no meaning"),
        ("explore spmv --backend sim --groups 2", "--groups has no meaning"),
        ("explore --replay missing.csv", "There is no run folder or table 'missing.csv'"),
        ("explore halo --backend sim --set size=3 --strategy exhaustive", "Give a --budget"),
        ("explore nowhere.py:f --backend sim", "There is no Python file"),
        ("report .", "is not a run folder"),
        ("compare a", "two or more"),
    ],
)
def test_bad_input_gets_a_message_and_status_2(dse_command, arguments, message, tmp_path):
    assert message in dse_command(*arguments.split(), status=2).err
    assert not list(tmp_path.iterdir())


def test_options_are_taken_as_people_type_them(dse_command):
    flags = (
        "--backend",
        "SIM",
        "--strategy",
        "MCTS_Fastest",
        "--goal",
        "Fastest",
        "--budget",
        "1e1",
    )
    output = dse_command("explore", "SpMV", "--set", "rows=1_00", *flags, "--out", "é x/run")
    assert "simulated" in output.out
    assert json.loads(Path("é x/run/run.json").read_text())["settings"]["rows"] == 100
    report = json.loads(dse_command("report", "é x/run", "--format", "JSON").out)
    assert (report["backend"], report["schedules_measured"]) == ("sim", 10)


def test_the_same_command_resumes_and_a_larger_budget_extends(dse_command):
    dse_command(*SIM, "--budget", 5)
    (folder,) = Path("runs").iterdir()
    first = lines(folder, "trial")
    assert first[0]["purpose"] == "written"
    dse_command(*SIM, "--budget", 5)
    assert lines(folder, "trial") == first
    dse_command(*SIM, "--budget", 9)
    trials = lines(folder, "trial")
    assert trials[:5] == first
    assert len({json.dumps(trial["steps"]) for trial in trials}) == len(trials) == 9
    refusal = dse_command(*SIM, "--set", "rows=201", "--out", folder, status=2).err
    assert "the setting rows was 200 and is now 201" in refusal


def test_a_matrix_may_move_but_not_change(dse_command):
    text = "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 {}\n2 1 1\n"
    for name, value in (("a.mtx", 1), ("b.mtx", 1)):
        Path(name).write_text(text.format(value))
        dse_command(*SIM, "--set", f"matrix={name}", "--budget", 2, "--out", "run")
    Path("b.mtx").write_text(text.format(7))
    refusal = dse_command(*SIM, "--set", "matrix=b.mtx", "--out", "run", status=2).err
    assert "matrix" in refusal


@pytest.mark.slow
def test_choices_and_parameters_survive_a_resume(dse_command):
    for budget in (10, 20):
        dse_command(*SIM, "--set", "tune=true", "--budget", budget, "--out", "run")
    schedules = [row["schedule"] for row in dse.load("run").trials]
    assert len(set(schedules)) == 20
    assert {dict(each.choices)["y_local"] for each in schedules} == {"thread", "warp", "cuSPARSE"}
    assert len({dict(each.parameters).get("block size") for each in schedules}) > 3


@pytest.mark.slow
def test_predict_states_each_rules_printed_time(dse_command):
    dse_command(*SIM, "--budget", 80, "--out", "run")
    rules = json.loads(Path("run/report.json").read_text())["rules"]
    rows = list(csv.DictReader(dse_command("predict", "run", "run").out.splitlines()))
    assert [int(row["row"]) for row in rows] == list(range(80))
    assert len(rules) > 1
    for number, rule in enumerate(rules, 1):
        under = [row for row in rows if row["rule"] == str(number)]
        assert len(under) == rule["support"]
        assert all(
            (r["class"], float(r["seconds"])) == (rule["class"], rule["seconds"]) for r in under
        )
    recipe = json.loads(Path("run/report.json").read_text())["recipe"]
    header, *lines = dse_command("predict", "run", "run", "--recipe").out.splitlines()
    assert header == "row,follows"
    assert {f"{row},1" for row in recipe["trials"]} < set(lines)
    assert 0 < sum(line.endswith(",0") for line in lines) < len(lines) == 80


def test_a_stored_report_is_used_only_while_it_is_up_to_date(dse_command):
    printed = dse_command(*SIM, "--budget", 5, "--out", "run").out
    stored = Path("run/report.json")
    assert dse_command("report", "run").out == printed
    stored.write_text(stored.read_text().replace("5 schedules", "five schedules"))
    assert "five schedules" in dse_command("report", "run").out
    assert "Program and platform" in dse_command("report", "run", "--full").out
    stale = stored.read_text()
    dse_command(*SIM, "--budget", 6, "--out", "run")
    for text in (stale, "[]", "{"):
        stored.write_text(text)
        assert "6 schedules" in dse_command("report", "run").out


@pytest.mark.slow
def test_a_replay_learns_only_what_it_pays_for(dse_command, data_dir):
    table = data_dir / "tenzing" / "spmv-150000.csv"
    output = dse_command("explore", "--replay", table, "--budget", 50, "--out", "run")
    assert "recorded" in output.out
    assert len(lines(Path("run"), "trial")) == 50
    assert "seconds" not in Path("run/run.json").read_text()
    rows = list(csv.DictReader(dse_command("predict", "run", table).out.splitlines()))
    recorded = [float(line.split("|")[2]) for line in table.read_text().splitlines()]
    hits = [abs(float(r["seconds"]) / t - 1) <= 0.05 for r, t in zip(rows, recorded, strict=True)]
    assert sum(hits) / len(hits) > 0.8


def test_a_replay_is_not_resumed_on_other_times(dse_command):
    table, replay = Path("table.csv"), ("explore", "--replay", "table.csv", "--out", "run")
    row = '0|1e-05|{}|9e-05|9e-05|9e-05|0|{{"name": "a"}}|{{"name": "b"}}\n'
    table.write_text(row.format("2e-05"))
    dse_command(*replay)
    table.write_text(row.format("3e-05"))
    assert "holds another run" in dse_command(*replay, status=2).err


def test_output_never_replaces_measurements(dse_command):
    dse_command(*SIM, "--budget", 2, "--out", "run")
    Path("trials.jsonl").touch()
    for name in ("run/run.json", "run/trials.jsonl", "trials.jsonl"):
        assert "would overwrite" in dse_command("report", "run", "--out", name, status=2).err


@pytest.fixture
def format_1(tmp_path):
    return Path(
        shutil.copytree(Path(__file__).parent.parent / "fixtures/format-1", tmp_path / "old")
    )


def test_a_format_1_folder_opens_whole(dse_command, format_1):
    stored = lines(format_1, "trial")
    opened = dse.load(format_1)
    assert [row["raw_seconds"] for row in opened.trials] == [t["seconds"] for t in stored]
    assert [len(row["schedule"].steps) for row in opened.trials] == [
        len(t["steps"]) for t in stored
    ]
    assert len(stored) == 12
    assert "traced run" in dse_command("report", format_1, "--format", "html").out
    assert json.loads(dse_command("export", format_1, "--format", "trace").out)["traceEvents"]


@pytest.mark.mpi
def test_a_format_1_folder_resumes(format_1):
    before = (format_1 / "trials.jsonl").read_bytes()
    program = f"{format_1 / 'program.py'}:ring"
    flags = ["-n", 2, "--backend", "cpu", "--strategy", "mcts-coverage", "--budget", 14]
    run([sys.executable, "-m", "dse", "explore", program, *flags, "--out", format_1])
    assert (format_1 / "trials.jsonl").read_bytes().startswith(before)
    assert len({row["schedule"] for row in dse.load(format_1).trials}) == 14


def test_a_newer_format_is_refused_and_left_alone(dse_command, format_1):
    path = format_1 / "run.json"
    path.write_text(json.dumps({"format": 2}))
    before = snapshot(format_1)
    for arguments in (("report", format_1), (*SIM, "--out", format_1)):
        assert "format 2" in dse_command(*arguments, status=2).err
    assert snapshot(format_1) == before


def test_a_tilde_that_names_no_user_is_part_of_a_name(dse_command, tmp_path):
    dse_command(*SIM, "--budget", 2, "--out", "~run 1")
    assert (tmp_path / "~run 1" / "run.json").is_file()
    assert "2 schedules" in dse_command("report", "~run 1").out
    assert "no Python file" in dse_command("space", "~lost.py:f", status=2).err


def test_a_replayed_run_keeps_its_program_as_written(dse_command):
    dse_command(*SIM, "--budget", 4, "--out", "first")
    report = " ".join(dse_command("explore", "--replay", "first", "--out", "again").out.split())
    assert "the program as written" in report.lower()
    assert "no program as written" not in report
