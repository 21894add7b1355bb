"""A data-parallel training step of a small network, under a memory limit."""

from dse.programs.train.program import train

__all__ = ["train"]
