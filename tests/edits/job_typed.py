"""Run under mpirun, on the double: type printed edits in, and run the result as a loop.

The file that TEXTS names gives, for each case, the program, its settings and the printed text.
"""

import json
import os
import time
from pathlib import Path

import numpy as np

from dse.execute.backends.choose import choose_backend
from dse.execute.binding import Binder
from dse.program.buffers import to_numpy
from dse.program.loader import load_program
from dse.program.planning.plan import finish
from dse.program.ranks.agreement import agree
from dse.space.instructions import Instruction
from tests.edits.typist import Act, Typist, edits_in
from tests.execute.cuda.ranks import executor, report, world

STEPS = 3
_PATIENCE = 60  # Seconds.
_KINDS = {"kernel": "launch", "copy": "copy", "host": "host"}


class Loop:
    """The application. It takes only kernels, copies and collectives from dse's executor."""

    def __init__(self, binder, typist):
        self.binder, self.backend, self.typist = binder, binder.backend, typist
        self.statements = binder.plan.active(tuple(typist.decisions.items()))
        self.events, self.requests = {}, {}

    def answer(self, acts, eager=()):
        """The double puts all work off, but the `eager` streams do theirs as soon as they may."""
        calls = [(self._call(act), act.stream) for act in acts]
        self.backend.drain()
        self.binder.memory.poison()
        for call, stream in calls * STEPS:
            if call:
                call()
            if stream in eager:
                self.backend.idle(stream)()
        self.backend.drain()
        return [np.array(to_numpy(self.binder.memory.array(each))) for each in self._results()]

    def serial_answer(self):
        """In the order written, with the device idle after each op."""
        ops = [each.op for each in self.statements.values() if each.op.kind != "sync"]
        posts = {(op.message, op.transfer): op.name for op in ops if op.kind == "post"}
        acts = [
            Act("start" if op.kind == "post" else "complete", posts[op.message, op.transfer])
            if op.transfer
            else Act("run", op.name, 0 if op.on_stream else None)
            for op in ops
        ]
        tagged, self.typist.tagged = self.typist.tagged, {op.message for op in ops}
        answer = self.answer(acts, eager=[0])
        self.typist.tagged = tagged
        return answer

    def _results(self):
        draft, made = self.binder.plan.draft, self.typist.decisions.items()
        expected = [each.buffer for each in draft.expectations if set(each.when) <= made]
        return expected or [each.buffer for each in draft.buffers]

    def _call(self, act):
        kind, name, stream, event = act
        number = self.events.setdefault(event, len(self.events))
        if kind == "synchronize":
            return self.backend.drain
        if kind == "record":
            return self.backend.record(number, stream)
        if name is None:
            return self.backend.idle(stream) if event is None else self.backend.wait(number, stream)
        statement = self.statements[name]
        if statement.op.transfer in ("send", "recv"):
            array = self.binder.memory.array(statement.action.local).reshape(-1)
            return lambda: self._message(kind, statement, array)
        instruction = Instruction(_KINDS.get(statement.op.kind, kind), 0, statement.op, stream or 0)
        return self.binder.bind_op(instruction, statement, self.typist.decisions)

    def _message(self, kind, statement, array):
        op, post = statement.op, statement.action
        if kind == "complete":
            for request in self.requests.pop(op.name):
                deadline = time.monotonic() + _PATIENCE
                while not request.Test():
                    assert time.monotonic() < deadline, f"{op.name} hangs."
                    time.sleep(1e-4)
            return
        begin = world().Isend if op.transfer == "send" else world().Irecv
        tag = self.typist.tag(op.message)
        self.requests[op.name] = [
            begin(array[run.start : run.start + run.length], run.peer, tag) for run in post.runs
        ]


def is_right(binder, typist):
    loop, acts = Loop(binder, typist), list(typist.acts())
    expected = loop.serial_answer()
    streams = sorted({act.stream for act in acts} - {None})
    answers = [loop.answer(acts, eager) for eager in [(), *([stream] for stream in streams)]]
    return all(
        np.allclose(ours, theirs, rtol=1e-9, atol=1e-12, equal_nan=True)
        for answer in answers
        for ours, theirs in zip(answer, expected, strict=True)
    )


def run_case(program, settings, text, code=None, decisions=None):
    """Whether the answer is right after each edit."""
    backend = choose_backend("cuda", world(), executor("python")).backend
    plan = agree(finish(load_program(program)(world(), **settings), "none", world()), world())
    binder, typist = Binder(plan, backend, world()), Typist(plan.structure, code, decisions)
    outcomes = []
    for edit in edits_in(text):
        typist.type_in(edit)
        outcomes.append(is_right(binder, typist))
    binder.close()
    backend.close()
    return outcomes


cases = json.loads(Path(os.environ["TEXTS"]).read_text())
report({name: run_case(**case) for name, case in cases.items()})
