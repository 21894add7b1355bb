"""A platform: the times and rates that the timeline model needs, for any program."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dse.core.schedule import Value
from dse.core.structure import Op
from dse.model.timeline.tasks import Quantity

DEFAULTS = {
    # Medians of public profiles of two C++ codes on real GPUs: see docs/simulator.md.
    "launch": 3.7e-6,
    "start_delay": 1.8e-6,
    "record": 1.1e-6,
    "stream_wait": 1.0e-6,
    "host_lag": 2.1e-6,
    "least_kernel": 1.7e-6,
    "fairness": 0.0,  # In those profiles, kernels that each fill the GPU queue up.
    # The rest are round figures of the right size for a data-centre GPU and its network.
    "overhead": 1e-6,
    "stream_lag": 1e-6,
    "host_wait": 1e-6,
    "call": 1e-6,
    "latency": 3e-6,
    "progress": 1e-6,
    "lag": 1e-6,
    "jitter": 1e-6,
    "unknown_work": 6e-6,
    "flop_rate": 1e13,
    "memory_bandwidth": 1e12,
    "host_flop_rate": 2e10,
    "host_bandwidth": 2e10,
    "copy_bandwidth": 2e10,
    "network_bandwidth": 2e10,
    "transfer_share": 0.0,
    "noise": 0.005,
    "program_bytes": 0.0,  # Of the program that the ops' times are for. It changes no time.
}
OP_KEYS = ("seconds", "launch", "share", "lag", "latency", "transfer", "transfer_share", "progress")
# In place of a time, a multiple of the estimate: rivals of one name may differ in size.
FACTORS = {"seconds": "seconds_factor", "transfer": "transfer_factor"}
FRACTIONS = ("share", "transfer_share", "fairness")


@dataclass(frozen=True)
class Platform:
    """`ops` is keyed by op or group, then as `OP_KEYS`; `scales` by op, decision and value."""

    description: str = "a generic GPU node, with round figures that were not measured"
    settings: Mapping[str, float] = field(default_factory=dict)  # Where they are not `DEFAULTS`.
    ops: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    scales: Mapping[str, Mapping[str, Mapping[str, float]]] = field(default_factory=dict)
    program: str | None = None  # If given, `ops` and `scales` are for this program alone.

    def __getitem__(self, key: str) -> float:
        return self.settings.get(key, DEFAULTS[key])

    def value(self, quantity: Quantity) -> float:
        role, op, decisions = quantity
        if op is None:
            return 0.0 if role == "nothing" else self[role]
        # What is stated of a kernel holds for its pieces, but for their share of its time.
        name = op.piece_of or op.name
        group = (op.group or name).removesuffix(".edges")
        stated = {**self.ops.get(group, {}), **self.ops.get(name, {})}
        if op.piece_of and "seconds" in stated:
            least = min(self["least_kernel"], stated["seconds"])
            stated["seconds"] = least + op.portion * (stated["seconds"] - least)
        if op.piece_of:
            stated |= self.ops.get(op.name, {})
        value = stated.get(role)
        if value is None:
            value = self._estimate(role, op) * stated.get(FACTORS.get(role, ""), 1.0)
        for decision, setting in decisions:
            tables = (self.scales.get(each, {}).get(decision) for each in (name, group))
            value *= next(filter(None, tables), {}).get(spelling(setting), 1.0)
        return value

    def to_json(self) -> dict[str, Any]:
        """In the form of a platform file."""
        ops: dict[str, dict[str, Any]] = {name: dict(entry) for name, entry in self.ops.items()}
        for name, tables in self.scales.items():
            ops.setdefault(name, {})["scale"] = {key: dict(table) for key, table in tables.items()}
        program = {} if self.program is None else {"program": self.program}
        return {"description": self.description, **program, **self.settings, "ops": ops}

    def _estimate(self, role: str, op: Op) -> float:
        if role == "seconds":
            if op.transfer is None:
                return self._work(op)
            return self["call"] + (self["latency"] if op.transfer_kind.fenced else 0)
        if role == "latency" and op.transfer is not None:
            return op.transfer_kind.trips * self["latency"]
        if role == "transfer":
            if op.bytes is None:
                return self["unknown_work"]
            passes = op.transfer_kind.passes if op.transfer else 1
            return passes * op.bytes / self["network_bandwidth"]
        if role == "share":
            if op.kind != "kernel" and not op.within_device:
                return self["transfer_share"]
            # A kernel that is mostly start-up leaves most of the GPU to others.
            return 1 - self["least_kernel"] / max(self._work(op), self["least_kernel"], 1e-30)
        return self[role]

    def _work(self, op: Op) -> float:
        least = self["least_kernel"] if op.on_stream else self["call"]
        size = op.touched if op.bytes is None else op.bytes
        if op.flops is None and size is None:
            return least + (self["unknown_work"] if op.on_stream else 0)
        if op.within_device:  # It reads and writes each byte.
            return least + 2 * (size or 0) / self["memory_bandwidth"]
        flop_rate, bandwidth = {
            "kernel": ("flop_rate", "memory_bandwidth"),
            "copy": ("flop_rate", "copy_bandwidth"),
        }.get(op.kind, ("host_flop_rate", "host_bandwidth"))
        return least + max((op.flops or 0) / self[flop_rate], (size or 0) / self[bandwidth])


def spelling(value: Value) -> str:
    """A decision's value as a key of a platform file."""
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
