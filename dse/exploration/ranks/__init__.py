"""How the ranks of a live run share the work. Read `roles.py` first."""
