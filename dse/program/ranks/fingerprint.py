"""A program's data, code and arguments, in parts that a refused resume can name."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dse.core.digest import digest
from dse.program.buffers import is_fortran, to_numpy
from dse.program.foreign.calls import c_calls
from dse.program.planning.plan import Plan
from dse.program.post import Post
from dse.program.ranks.describe import ARGS, Describer
from dse.program.statements import HostCall, Launch

# Two fingerprints compare only if they agree in this part. Each Python has its own bytecode.
METHOD = "method"
_METHOD = f"3, Python {sys.version_info.major}.{sys.version_info.minor}"


def data_parts(plan: Plan, comm: Any) -> dict[str, str]:
    """Collective. The buffers, and what the transfers move between them."""
    used = [buffer for each in plan.statements for buffer in each.reads + each.writes]
    declared = [each.buffer for each in plan.draft.buffers]
    inputs = (to_numpy(each.initial) for each in declared if each.initial is not None)
    posts = (each.action for each in plan.statements if isinstance(each.action, Post))
    parts = {
        "buffers": digest((each.name, each.shape, each.dtype.str) for each in used),
        "input data": digest(np.ascontiguousarray(each).reshape(-1) for each in inputs),
        "order of the inputs in memory": digest(each.name for each in declared if is_fortran(each)),
        "peers, counts or reductions of the transfers": digest(
            (post.runs, dict(post.counts), post.members, post.root, post.reduction)
            for post in posts
        ),
    }
    return _of_all_ranks(parts | {METHOD: _METHOD}, comm)


def op_parts(plan: Plan, comm: Any) -> dict[str, str]:
    """Collective. What each op is given, and what code it runs."""
    describer = Describer()
    for statement in plan.draft.statements:
        op, action = statement.op.name, statement.action
        if not isinstance(action, Launch | HostCall):
            continue
        parts: dict[str, object] = {ARGS: action.arguments}
        if boxes := [each.box for each in statement.reads + statement.writes if each.box]:
            parts["cells given to "] = boxes
        if isinstance(action, Launch):
            parts["threads of "], parts["block size of "] = action.threads, action.block
            parts["code of "] = list(action.kernels.items())
        else:
            parts["code of "] = action.function
        for kind, value in parts.items():
            describer.add(kind + op, value, user=op)
        for call in c_calls(statement):
            for library, content in call.function.digests.items():
                describer.add(f"library {library}", content, user=op)
    checks = [
        (e.buffer, e.buffer.box, e.reference, e.rtol, e.atol) for e in plan.draft.expectations
    ]
    describer.add("calls of expect()", checks, user="expect()")
    return _of_all_ranks({name: _merged(texts) for name, texts in describer.parts.items()}, comm)


def _of_all_ranks(parts: Mapping[str, str], comm: Any) -> dict[str, str]:
    """On rank 0. The others get nothing."""
    everyone = comm.gather(parts, root=0) or []
    names = dict.fromkeys(name for each in everyone for name in each)
    return {name: _merged([each.get(name, "") for each in everyone]) for name in names}


def _merged(texts: Sequence[str]) -> str:
    return texts[0] if len(set(texts)) == 1 else f"#{digest(texts)}"
