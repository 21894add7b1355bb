"""The calls that users describe a program with. Read `program.py` first."""
