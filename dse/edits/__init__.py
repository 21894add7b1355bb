"""Changes that a person would make to a schedule in one go. Read `moves.py` first."""
