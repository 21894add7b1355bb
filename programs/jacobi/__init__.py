"""Jacobi iterations of a 2-D stencil with open boundaries, and their residuals."""

from dse.programs.jacobi.program import jacobi

__all__ = ["jacobi"]
