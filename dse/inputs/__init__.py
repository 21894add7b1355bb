"""Readers for what users hand in: matrices, and what they type."""
