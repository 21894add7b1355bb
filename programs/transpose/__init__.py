"""Distributed 2-D FFTs: transform the rows, transpose by alltoall, transform the columns."""

from dse.programs.transpose.program import transpose

__all__ = ["transpose"]
