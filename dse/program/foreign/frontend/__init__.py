"""Read C++ with libclang, in the process that `process.py` starts. Read `prototypes.py` first."""
