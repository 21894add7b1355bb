"""Whether a schedule's answer is right, and its DAG is whole. Read `checker.py` first."""
