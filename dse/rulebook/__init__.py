"""The rules that a record shows. Read `learning.py` first."""
