"""Predict a schedule's time: by simulating its timeline, and by learning what that misses."""
