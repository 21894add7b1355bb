"""What to do about a record: its rules, and the decisions that matter. Read `rulebook.py` first."""
