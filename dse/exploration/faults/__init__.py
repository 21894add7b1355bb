"""Hangs and crashes: noticed by `watchdog.py`, noted by `last_words.py`, met by `recovery.py`."""
