"""What the builder's tests share."""

import inspect
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

import dse
from dse.program.planning.plan import finish


def nothing(*arguments):
    pass


def refused(message):
    """Expect a ProgramError that holds `message`.

    In it, {a} stands for the file and number of the test's line that ends in the comment `# a`.
    """
    code = inspect.currentframe().f_back.f_code
    lines, first = inspect.getsourcelines(code)
    places = {
        marker[1]: f"{Path(code.co_filename).name}:{number}"
        for number, line in enumerate(lines, first)
        if (marker := re.search(r"# (\w)$", line))
    }
    return _raising(message.format(**places))


@contextmanager
def _raising(message):
    with pytest.raises(dse.ProgramError) as caught:
        yield
    assert message in str(caught.value)


def reasons(program, choices=(), staging="none"):
    """Each edge's reason, by the names of its ops."""
    graph = finish(program, staging).structure.graph(choices)
    return {(before, after): reason for before, after, reason in graph.edges(data="reason")}


def names(ops):
    return [op.name for op in ops]
