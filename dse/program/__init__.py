"""Describing a program.

`builder/` takes it down as the plain data of `statements.py`, `planning/` turns that into one
rank's checked DAG, and `ranks/` makes one program of all the ranks' plans.
"""
