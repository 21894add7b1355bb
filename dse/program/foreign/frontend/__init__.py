"""Read C++ with libclang. Only `process.py` is for the rest of dse; `worker.py` answers it."""
