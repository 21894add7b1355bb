"""Check a machine and a launch before an allocation is spent on them."""

from dse.doctor.diagnosis import diagnose

__all__ = ["diagnose"]
