"""What a diff shows, and what it says that it needs."""

import json
import random
from html import unescape

import numpy as np
import pytest

import dse
from dse.core.structure import DELETED, IN_PIECES, POLLING
from dse.programs.halo import halo
from dse.report.brief import MOST_LINES, brief_text
from dse.report.data import as_json
from dse.report.page import as_html
from dse.report.sections import document
from dse.space.base import draw
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from dse.space.placings import placings
from tests import structures
from tests.edits import subjects
from tests.edits.printed import findings_of, printed
from tests.edits.typist import edits_in
from tests.plans import structure_of


def chain_of(structure, *changes):
    """The program as written, and then a schedule for each set of arguments to `arrange`."""
    space = GeneratedSpace(structure, 3)
    return [arrange(space), *(arrange(space, **each) for each in changes)]


def edits_of(structure, *changes, moved=()):
    found = edits_in(printed(structure, chain_of(structure, *changes), moved))
    tidy = [[line[:2] + " ".join(line[2:].split()) for line in edit.diff] for edit in found]
    return [edit._replace(diff=diff) for edit, diff in zip(found, tidy, strict=True)]


def test_a_new_stream_comes_with_every_sync_and_with_the_wait_for_the_next_step():
    structure = structure_of(subjects.carried, 1, {})
    (edit,) = edits_of(structure, {"streams": {"right": 1}}, moved=["right"])
    assert edit.summary.startswith("loop.cu:12: ")
    assert edit.diff == [
        "  left on stream 0",
        "- right on stream 0",
        "+ right on stream 1",
        "+ cudaEventRecord(right_done) on stream 1",
        "+ cudaStreamWaitEvent(right_done) on stream 0",
        "  total on stream 0",
        "+ cudaStreamSynchronize(stream 0) before the next step",
    ]
    assert "Create stream 1 with cudaStreamNonBlocking" in edit.notes
    assert "Create right_done with cudaEventDisableTiming" in edit.notes
    assert "a loop that had none gains less" in edit.notes


def test_a_stream_keeps_its_number_when_the_first_op_leaves_it():
    structure = structure_of(subjects.carried, 1, {})
    changes = {"streams": {"left": 1}}, {"streams": {"left": 1}, "order": ["right"]}
    first, second = edits_of(structure, *changes, moved=["left"])
    assert "+ left on stream 1" in first.diff
    assert "  right on stream 0" in second.diff
    assert "Create stream" not in second.notes


def test_posts_that_change_order_need_tags_and_others_do_not():
    structure = structure_of(subjects.two_halos, 2, {})
    kept, swapped = edits_of(structure, {"order": ["post_recv_up"]}, {"order": ["post_recv_down"]})
    assert "tags" not in kept.notes
    assert "Give send_down and send_up distinct tags" in swapped.notes


def test_a_blocking_call_becomes_posts_and_waits():
    structure = structure_of(subjects.two_halos, 2, {"blocking": True})
    order = ["post_send_up", "post_recv_up", "post_send_down", "post_recv_down"]
    (edit,) = edits_of(structure, {"order": [*order, "wait_send_down", "wait_recv_down"]})
    assert edit.diff[:6] == [
        "- MPI_Sendrecv(send_up, recv_up)",
        "+ MPI_Isend(send_up)",
        "+ MPI_Irecv(recv_up)",
        "  MPI_Sendrecv(send_down, recv_down)",
        "+ MPI_Wait(send_up)",
        "+ MPI_Wait(recv_up)",
    ]


def test_a_cut_shows_its_rows():
    structure = structure_of(subjects.swept, 2, {})
    (edit,) = edits_of(structure, {"decisions": {"launch of sweep": IN_PIECES}})
    assert edit.diff[:4] == [
        "- sweep(rows 1:7) on stream 0",
        "+ sweep(rows 1:2) on stream 0",
        "+ sweep(rows 6:7) on stream 0",
        "+ sweep(rows 2:6) on stream 0",
    ]
    assert "The rows are rank 0's" in edit.notes


def sums(comm):
    p = dse.Program("sums")
    x, (y, z) = p.input("x", np.ones(4)), p.buffers(y=4, z=4)
    mine, total, other = (p.buffer(name, 4, host=True) for name in ("mine", "total", "other"))
    p.kernel("square", np.square, reads=x, writes=y)
    p.synchronize(at="sums.cu:8")
    p.copy("fetch", y, mine)
    p.wait(p.allreduce(mine, total, name="y"))
    p.wait(p.broadcast(p.input("seed", np.ones(4), host=True)))
    p.kernel("negate", np.negative, reads=x, writes=z)
    p.host("log", np.negative, reads=total, writes=other)
    p.allow_polling()
    return p


def test_a_needless_sync_is_a_line_to_delete():
    structure = structure_of(sums, 2, {})
    (edit,) = edits_of(structure, {"decisions": dict.fromkeys(structure.sync_decisions, DELETED)})
    assert [line for line in edit.diff if line[0] != " "] == [
        "- cudaDeviceSynchronize() at sums.cu:8"
    ]
    assert (edit.summary.partition(": ")[0], edit.notes) == ("sums.cu:8", "")


def test_collectives_copies_and_polling_say_what_they_need():
    structure = structure_of(sums, 2, {})
    order = ["square", "sync", "fetch", "post_bcast"]
    (edit,) = edits_of(structure, {"order": order, "decisions": {POLLING: "on"}})
    assert "+ while (cudaStreamQuery(stream 0) == cudaErrorNotReady) MPI_Iprobe()" in edit.diff
    assert "all must call the collectives in this order" in edit.notes
    assert "pinned host memory (cudaMallocHost) for fetch" in edit.notes


def test_a_decision_that_renames_nothing_shows_in_the_lines_of_its_ops():
    changes = {"decisions": {"block": 256}}, {"decisions": {"variant": "warp"}}
    first, second = edits_of(structures.tuned(), *changes)
    assert "+ transform on stream 0, with the thread kernel, with block = 256" in first.diff
    assert "+ transform on stream 0, with the warp kernel" in second.diff


def test_a_baseline_that_leaves_its_syncs_open_is_edited_from_the_plainest():
    structure = structures.spmv()
    plain, moved = chain_of(structure, {"order": ["pack", "y_local"]}, {"order": ["post_recv"]})[1:]
    early = next(placings(structure, plain))
    assert early != plain
    text = printed(structure, [early, moved], purpose="baseline", notes={"any_syncs": True})
    assert "cudaEvent" not in text
    assert "- cudaEventRecord(pack_done)" in printed(structure, [early, moved], purpose="baseline")


def halo_findings(*schedules):
    structure = structure_of(halo, 2, {"neighbours": 26, "size": 3})
    receives = [op.name for op in structure.ops if op.group == "post_recv"]
    space = GeneratedSpace(structure, 3)
    chain = [*chain_of(structure, {"order": receives}), *(each(space) for each in schedules)]
    return findings_of(structure, chain, receives)


@pytest.mark.slow
def test_like_lines_fold_on_the_screen_and_stand_whole_in_the_json_and_on_the_page():
    findings = halo_findings()
    (edit,) = edits_in(brief_text(findings, "utf-8"))
    assert len(edit.diff) < 15
    assert edit.diff[1].startswith("+ ... that line 25 more times, for ")
    (stored,) = json.loads(as_json(findings))["edits"]
    assert sum(line.startswith("+ MPI_Irecv") for line in stored["diff"]) == 26
    assert {line[0] for line in stored["diff"]} == {"+", "-", " "}
    page = unescape(as_html(document(findings), findings))
    assert all(" ".join(line[2:].split()) in page for line in stored["diff"])


def test_a_diff_that_does_not_fit_the_screen_is_left_out_whole():
    text = brief_text(halo_findings(lambda space: draw(space, random.Random(0))), "utf-8")
    first, second = edits_in(text)
    assert text.count("\n") <= MOST_LINES == 80
    assert first.diff and not second.diff
    assert "only from its diff, which is in dse report --full" in second.summary


def test_a_long_first_diff_takes_the_room_of_all_else():
    structure = structures.independent(31)
    chain = chain_of(structure, {"order": structure.op_names[::-1]})
    text = brief_text(findings_of(structure, chain), "utf-8")
    (edit,) = edits_in(text)
    assert len(edit.diff) > 60 and text.count("\n") <= MOST_LINES
    assert "dse report --full has the rest: " in text
