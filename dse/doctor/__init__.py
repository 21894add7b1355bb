"""Check a machine and a launch before an allocation is spent on them."""
