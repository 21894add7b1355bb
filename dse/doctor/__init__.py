"""Check a machine and a launch before an allocation is spent on them."""

from dse.doctor.diagnosis import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]
