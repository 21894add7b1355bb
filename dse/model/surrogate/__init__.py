"""The statistical learner, which corrects the timeline. Read `forecast.py` first."""
