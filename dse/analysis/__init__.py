"""The figures that reports show. Read `findings.py` first."""
