"""Programs built as `dse space` builds them."""

from dse.exploration.building import build_without_mpi
from dse.exploration.options import Options


def plan_without_mpi(function, ranks, settings, staging="none"):
    """Rank 0's plan, and the digests of all ranks."""
    built = build_without_mpi(Options(function, settings, staging=staging), ranks)
    return built.plan, built.digests


def structure_of(function, ranks, settings):
    return plan_without_mpi(function, ranks, settings)[0].structure
