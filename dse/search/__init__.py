"""Strategies that choose which schedule to time next. Read `base.py` first."""

from importlib import import_module

from dse.errors import match_name
from dse.search.base import Strategy, Task

# Imported late, because several need scikit-learn, SciPy or Numba.
_CLASSES = {
    "guided": ("guided", "GuidedSearch"),
    "mcts-coverage": ("mcts", "CoverageSearch"),
    "mcts-fastest": ("mcts", "FastestSearch"),
    "random": ("random_exhaustive", "RandomSearch"),
    "exhaustive": ("random_exhaustive", "ExhaustiveSearch"),
    "bayes": ("bayes", "BayesSearch"),
    "genetic": ("genetic", "GeneticSearch"),
    "nelder-mead": ("nelder_mead", "NelderMeadSearch"),
}
STRATEGIES = tuple(_CLASSES)
DEFAULT = "guided"

__all__ = ["DEFAULT", "STRATEGIES", "Strategy", "Task", "create"]


def create(name: str, task: Task) -> Strategy:
    """The strategy with this name, in any letter case and with - or _."""
    module, attribute = _CLASSES[match_name("strategy", name, STRATEGIES)]
    strategy: Strategy = getattr(import_module(f"{__name__}.{module}"), attribute)(task)
    return strategy
