"""Gathering rows of a table that is spread over the ranks, as for embeddings."""

from dse.programs.lookup.program import lookup

__all__ = ["lookup"]
