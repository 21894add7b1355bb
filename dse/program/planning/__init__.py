"""From one rank's statements to a checked DAG. Read `plan.py` first."""
