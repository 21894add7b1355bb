"""The ops that take one window of the file, in every way on offer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import dse
from dse.programs.pipeline.kernels import HOST_SIFT, REDUCE, SIFT, TRANSFORM, transform
from dse.programs.pipeline.source import WORD, WORDS_PER_KIB, Source

DEGREE = 4
_LANES = 4096  # A chunk is reduced to this many sums, by a thread each.
_BEFORE, _AFTER = "before the copy", "after the copy"


class _Slot(NamedTuple):
    """The memory that one chunk passes through. Smaller chunks use the start of it."""

    host_words: dse.Buffer
    host_kept: dse.Buffer
    host_values: dse.Buffer
    words: dse.Buffer
    kept: dse.Buffer
    values: dse.Buffer
    sums: dse.Buffer


def _cut(buffer: dse.Buffer, end: int, start: int = 0) -> dse.Buffer:
    return buffer.part(f"{start or ''}:{end}", slice(start, end))


@dataclass(frozen=True)
class Window:
    source: Source
    words: range  # This rank's, in the first iteration.
    stride: int
    cold: bool
    keep: float  # A word passes the filter if its scaled size is at most this.
    room: float  # The share of a chunk that its compacted form has room for.

    def add_to(
        self, p: dse.Program, coefficients: dse.Buffer, chunk_kib: Sequence[int], host_share: bool
    ) -> dse.Buffer:
        """Returns the running sum."""
        cursor = p.input("cursor", np.array([self.words.start], np.int64), host=True)
        running = p.input("running sum", np.zeros(1), host=True)
        slots = [self._slot(p, index, chunk_kib[0] * WORDS_PER_KIB) for index in range(2)]
        all_sums = p.buffer("chunk sums", (chunk_kib[0] * 2 // chunk_kib[-1], _LANES), host=True)
        on_device = p.buffer("device coefficients", DEGREE)
        p.workspace(*slots[0], *slots[1], all_sums)  # What they end with depends on the chunks.

        def add_chunk(
            index: int, size: int, slot: _Slot, place: str, when: str, share: float
        ) -> None:
            def op(group: str, flops: int, traffic: int, count: int) -> dict[str, Any]:
                costs = {"flops": flops * count, "bytes": traffic * count}
                return {"name": f"{group}_{index}", "group": group, **costs}

            def copy(group: str, origin: dse.Buffer, target: dse.Buffer) -> dse.Buffer:
                p.copy(f"{group}_{index}", origin, target, group=group)
                return target

            def on_host(group: str, words: dse.Buffer, room: int) -> dse.Buffer:
                kept = _cut(slot.host_kept, room)
                p.host(
                    function=HOST_SIFT,
                    reads=(coefficients, words),
                    accumulates=running,
                    writes=kept,
                    args=(words.size, room, 1, DEGREE, self.keep),
                    **op(group, 1 if room else 2 * DEGREE, WORD, words.size + room),
                )
                return kept

            words, spilled = _cut(slot.host_words, size), 0
            p.host(
                function=self._read,
                reads=cursor,
                writes=words,
                args=(index * size,),
                **op("read", 0, 2 * WORD, size),
            )
            if share:
                words = _cut(slot.host_words, round(size * (1 - share)))
                on_host("host_sum", _cut(slot.host_words, size, words.size), 0)
            room = math.ceil(words.size * self.room)
            if when == _BEFORE:
                words = on_host("host_compact", words, room)
            if place == "host":
                values = _cut(slot.host_values, room)
                p.host(
                    function=transform,
                    reads=(coefficients, words),
                    writes=values,
                    args=(room, DEGREE),
                    **op("host_transform", 2 * DEGREE, 2 * WORD, room),
                )
                copy("copy_in", values, _cut(slot.values, room))
            else:
                words = copy("copy_in", words, _cut(slot.words, words.size))
                if when == _AFTER:
                    kept, spilled = _cut(slot.kept, room), _LANES
                    p.kernel(
                        kernel=SIFT,
                        reads=(on_device, words),
                        writes=(_cut(slot.values, room + spilled, room), kept),
                        args=(words.size, room, _LANES, DEGREE, self.keep),
                        **op("compact", 1, WORD, words.size + room),
                    )
                    words = kept
                p.kernel(
                    kernel=TRANSFORM,
                    reads=(on_device, words),
                    writes=_cut(slot.values, room),
                    args=(room, DEGREE),
                    **op("transform", 2 * DEGREE, 2 * WORD, room),
                )
            p.kernel(
                kernel=REDUCE,
                reads=_cut(slot.values, room + spilled),
                writes=slot.sums,
                args=(room + spilled, _LANES),
                **op("reduce", 1, WORD, room + spilled),
            )
            copy("copy_back", slot.sums, all_sums.part(str(index), slice(index, index + 1)))

        def compactions(place: str) -> Any:
            if self.keep == 1:
                return ["never"]
            return [_BEFORE] if place == "host" else p.alternatives("compaction", [_AFTER, _BEFORE])

        def shares() -> Any:
            return p.alternatives("the host's share", [0.0, 0.25, 0.5]) if host_share else [0.0]

        for kib in p.alternatives("chunk size in KiB", chunk_kib):
            size = kib * WORDS_PER_KIB
            count = len(self.words) // size
            for place in p.alternatives("the place of the transform", ["device", "host"]):
                if place == "device":
                    p.copy("copy_coefficients", coefficients, on_device)
                for buffers in p.alternatives("the number of buffers", [1, 2]):
                    for when, share in ((w, s) for w in compactions(place) for s in shares()):
                        for index in range(count):
                            add_chunk(index, size, slots[index % buffers], place, when, share)
            sums = _cut(all_sums, count)
            p.host(
                "add_up",
                self._add_up,
                reads=sums,
                updates=(running, cursor),
                flops=sums.size,
                bytes=sums.nbytes,
            )
        return running

    def _slot(self, p: dse.Program, index: int, size: int) -> _Slot:
        return _Slot(
            p.buffer(f"host_words_{index}", size, np.int64, host=True),
            p.buffer(f"host_kept_{index}", size, np.int64, host=True),
            p.buffer(f"host_values_{index}", size, host=True),
            p.buffer(f"words_{index}", size, np.int64),
            p.buffer(f"kept_{index}", size, np.int64),
            p.buffer(f"values_{index}", size + _LANES if self.keep < 1 else size),
            p.buffer(f"sums_{index}", _LANES),
        )

    def _read(self, cursor: Any, words: Any, offset: int) -> None:
        self.source.read(int(cursor[0]) + offset, words)

    def _add_up(self, sums: Any, running: Any, cursor: Any) -> None:
        running[0] += sums.sum()
        if self.cold:
            self.source.forget(int(cursor[0]), len(self.words))
        cursor[0] += self.stride
