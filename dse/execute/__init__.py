"""Running a schedule. Read `binding.py` first."""
