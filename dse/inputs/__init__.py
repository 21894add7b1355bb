"""Readers for what users hand in: files, and what they type."""
