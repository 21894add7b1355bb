"""Living in a batch job: launching, placing the ranks, and stopping in time and as one."""
