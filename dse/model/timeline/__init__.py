"""The simulator. Read `tasks.py`, `engine.py`, then `fit.py`."""
