"""What each op is given and what code it runs, in parts that a refused resume can name."""

import sys
from collections.abc import Sequence
from typing import Any

from dse.core.digest import digest
from dse.program.buffers import is_fortran
from dse.program.foreign.calls import c_calls
from dse.program.planning.plan import Plan
from dse.program.ranks.describe import ARGS, Describer
from dse.program.statements import HostCall, Launch

# Two fingerprints compare only if they agree in this part. Each Python has its own bytecode.
METHOD = "method"
_METHOD = f"2, Python {sys.version_info.major}.{sys.version_info.minor}"


def op_parts(plan: Plan, comm: Any) -> dict[str, str]:
    """Collective. Rank 0 gets the parts of all ranks."""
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
    by_columns = [each.buffer.name for each in plan.draft.buffers if is_fortran(each.buffer)]
    describer.add("order of the inputs in memory", by_columns, user="input()")
    mine = {name: _merged(texts) for name, texts in describer.parts.items()}
    everyone = comm.gather(mine | {METHOD: _METHOD}, root=0) or []
    names = dict.fromkeys(name for each in everyone for name in each)
    return {name: _merged([each.get(name, "") for each in everyone]) for name in names}


def _merged(texts: Sequence[str]) -> str:
    return texts[0] if len(set(texts)) == 1 else f"#{digest(texts)}"
