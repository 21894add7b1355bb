"""All that yields recorded trials: run folders and tables. `source.py` opens either."""
