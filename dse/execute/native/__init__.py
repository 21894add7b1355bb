"""The native executor. Read `calls.py` first. It needs no compiler, only Numba and its LLVM."""
