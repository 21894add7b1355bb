"""What a record shows: its edits, its recipe and its figures. Read `findings.py` first."""
