"""Whether a schedule gives the right answer. Read `checks.py` first, then `checker.py`."""
