"""The application's own functions and memory. Read `function.py` first."""
