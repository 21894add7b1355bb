"""An exported Schedule moves the right data on real ranks, given nothing but the buffers."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import dse
from dse.export import export
from dse.program.buffers import is_fortran, whole
from dse.program.planning.plan import finish
from dse.program.ranks.agreement import agree
from dse.program.ranks.standin import on_ranks
from dse.records import codec
from tests import jobs
from tests.execute.transfers import CASES, records, schedule_of, values
from tests.export.building import check_with_nvcc, compiled
from tests.export.records import HOSTILE, record_of

RANKS = 3
MAIN = """
#include <fstream>
#include <iterator>
int me;
std::string path(int number) { return std::to_string(me) + "-" + std::to_string(number); }
std::map<int, std::vector<char>> memory;
template <class T> void load(T*& field, int number) {
  std::ifstream file(path(number), std::ios::binary);
  memory[number].assign(std::istreambuf_iterator<char>(file), {});
  field = reinterpret_cast<T*>(memory[number].data());
}
int main() {
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  BODY
  for (auto& [number, bytes] : memory)
    std::ofstream(path(number), std::ios::binary).write(bytes.data(), bytes.size());
  MPI_Finalize();
}
"""


def uneven(p, comm):
    """The buffer, its type, the part, the counts and the number of peers all differ by rank."""
    me, name = comm.rank, "".join(HOSTILE[:3] + HOSTILE[5:])
    wide, narrow = p.input(name, values(me, 9)), p.input("int", values(me, 9).astype("i2"))
    grid = p.input("grid", np.zeros((4, 3)))
    row = grid.part("row", slice(me, me + 1))
    out = wide.part("out", slice(2, 8)) if me == 0 else narrow.part("none", slice(0))
    to, source = ({2: 3, 1: 3}, None) if me == 0 else (None, 0)
    p.wait(*p.exchange(out, row, to=to, source=source, name="*/\\"))
    moved = np.zeros((4, 3))
    if me:
        moved[me] = values(0, 9)[8 - 3 * me :][:3]
    same = narrow if me else wide
    got = p.input("got", np.zeros(9, same.dtype))
    p.wait(*p.exchange(same, got, to=(3 - me) % 3, source=(3 - me) % 3))
    return [(grid, moved), (got, values((3 - me) % 3, 9))]


def unrolled(p, comm):
    right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    x = p.input("x", values(comm.rank, 4) * 1j)
    for _ in p.iterations(2):
        halo = p.buffer("halo", 4, complex)
        p.wait(*p.exchange(x, halo, to=right, source=left))
        p.copy("shift", halo, x)
    p.priority("shift")
    return [(x, values(right, 4) * 1j)]


def recorded(case, staging="none"):
    """A record as read back from its folder, and each rank's buffers and answers."""

    def build(comm):
        p = dse.Program(f"{case.__name__} {staging}")
        answers = [(b, np.asarray(answer)) for b, answer in case(p, comm) if answer is not None]
        plan = agree(finish(p, staging, comm), comm)
        return plan, {each.buffer.name: each.buffer for each in plan.draft.buffers}, answers

    ranks = on_ranks(RANKS, build)
    plan = ranks[0][0]
    record = record_of(
        plan.structure, [schedule_of(plan.structure)], ranks=RANKS, wiring=plan.wiring
    )
    stored = json.loads(json.dumps(codec.header_to_json(record.header)))
    return replace(record, header=codec.header_from_json(stored)), [each[1:] for each in ranks]


@pytest.mark.mpi
@pytest.mark.slow
@pytest.mark.parametrize("staging", ["none", "all"])
def test_every_kind_of_transfer_gives_the_answer_on_real_ranks(tmp_path, staging):
    headers, body, checks, files, wanted = [], [], [], 0, 0
    for case in (*CASES, records, uneven, unrolled):
        record, ranks = recorded(case, staging)
        wanted += sum(len(answers) for _, answers in ranks)
        headers += [header := export(record, "cuda")] * 2
        space = f"schedule_{case.__name__}_{staging}"
        body.append(f"{{ {space}::Bindings b;")
        for field, key in re.findall(r'\* (buffer_\w+){};  // (".*"), ', header):
            name, files = eval(key).rpartition(" (")[0], files + 1
            body.append(f"load(b.{field}, {files});")
            for rank, (buffers, answers) in enumerate(ranks):
                if (buffer := buffers.get(name)) and eval(key).endswith(
                    (f"({buffer.dtype})", f"(V{buffer.dtype.itemsize})")
                ):
                    path = tmp_path / f"{rank}-{files}"
                    junk = np.full(buffer.nbytes, 85, np.uint8)
                    (junk if buffer.initial is None else buffer.initial).ravel("K").tofile(path)
                    checks += [(path, b, want) for b, want in answers if whole(b) is buffer]
        body.append(f"{space}::Schedule(b).iteration(); }}")
        if case is unrolled:
            body.append(f"static_assert({space}::Schedule::iterations == 2);")
    source = "".join(headers) + MAIN.replace("BODY", "\n".join(body))
    result = jobs.run([*jobs.mpirun(RANKS), compiled(tmp_path, source)], cwd=tmp_path)
    # MPICH lists what was not freed. Open MPI's wheel complains of UCX for any window.
    assert re.sub(r".*OSC UCX component.*", "", result.stderr).strip() == ""
    assert len(checks) == wanted
    for path, buffer, answer in checks:
        found = np.fromfile(path, buffer.dtype)[: answer.size]
        assert np.array_equal(found, answer.ravel("F" if is_fortran(buffer) else "C")), (
            buffer,
            path.name,
        )
    if staging == "all":
        check_with_nvcc(tmp_path)


def test_each_message_is_spelt_out():
    header = export(recorded(uneven)[0], "cuda")
    assert "      {0, 2, 0, 3},\n          {0, 1, 3, 3},\n" in header
    assert "b.buffer_grid + mine<int>({0, 3, 6}), MPI_DOUBLE, /*tag=*/0, runs);" in header
    assert "mine<MPI_Datatype>({MPI_DOUBLE, MPI_INT16_T, MPI_INT16_T}), /*tag=*/1" in header
