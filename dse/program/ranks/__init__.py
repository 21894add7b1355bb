"""All ranks' plans side by side, with or without MPI. Read `agreement.py` first."""
