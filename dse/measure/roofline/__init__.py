"""The machine's limits and each op's time alone. Read `machine.py` first."""
