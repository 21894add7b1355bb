"""Schedules as vectors of named yes/no features. Read `keys.py` first, then `embedding.py`."""

from dse.features.embedding import Embedding, embed
from dse.features.evaluation import evaluate
from dse.features.keys import Key
from dse.features.wording import Wording

__all__ = ["Embedding", "Key", "Wording", "embed", "evaluate"]
