"""`at=` says where a statement stands in the application."""

import inspect

import pytest

import dse
from dse.errors import ProgramError
from dse.program.builder.communication import Communication


def test_ops_stand_at_their_place_and_others_at_their_line():
    p = dse.Program("step")
    a, b, c = p.buffers(a=4, b=4, c=4)
    p.kernel("fill", print, writes=a, at="step.cu:1")
    p.copy("move", a, b, at="step.cu:2")
    p.wait(*p.exchange(b, c, to=0, source=0, at="step.cu:3"), at="step.cu:4")
    p.host("log", print, at="step.cu:5")
    p.host("plain", print)
    sources = dict(p.graph().nodes(data="source"))
    assert sources.pop("plain").startswith("test_at.py:")
    lines = {"fill": 1, "move": 2, "post_send": 3, "post_recv": 3}
    lines |= {"wait_send": 4, "wait_recv": 4, "log": 5}
    assert sources == {name: f"step.cu:{line}" for name, line in lines.items()}


@pytest.mark.parametrize(
    "transfer", [n for n in vars(Communication) if n[0] != "_" and n != "wait"]
)
def test_every_transfer_takes_it(transfer):
    p = dse.Program("step")
    call, parameters = getattr(p, transfer), inspect.signature(getattr(p, transfer)).parameters
    given = {name: 0 for name in ("to", "source") if name in parameters}
    given |= {name: [4] for name in parameters if name.endswith("counts")}
    buffers = parameters.keys() & {"buffer", "out", "into", "window", "local", "total"}
    call(**given, **{name: p.buffer(name, 4) for name in buffers}, at="step.cu:9")
    assert set(dict(p.graph().nodes(data="source")).values()) == {"step.cu:9"}


def test_a_refusal_names_both_places_and_the_next_statement_neither():
    p = dse.Program("step")
    with pytest.raises(ProgramError, match=r"^step\.cu:7 \(test_at\.py:\d+\): fill needs"):
        p.kernel("fill", 3, at="step.cu:7")
    with pytest.raises(ProgramError, match=r"^test_at\.py:\d+: fill needs"):
        p.kernel("fill", 3)


@pytest.mark.parametrize("at", [277, "", "a.cu:1\nb.cu:2", "\x1b[2J", "a" * 201])
def test_a_place_is_one_short_line_of_text(at):
    with pytest.raises(ProgramError, match=r"^test_at\.py:\d+: at "):
        dse.Program("step").host("log", print, at=at)
