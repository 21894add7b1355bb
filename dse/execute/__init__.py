"""Running a schedule. Read `instructions.py` first, then `binding.py`."""
