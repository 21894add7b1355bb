"""How a rank's bad news reaches rank 0: as a file in the run folder.

A thread that listened through MPI would move the program's messages along while they are timed.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dse import mpi
from dse.files import write_atomically


class Alarm(NamedTuple):
    kind: str  # hang, crash, or late (told to stop, but stuck)
    rank: int
    text: str
    in_step: bool = False
    listing: str = ""  # Of the schedule that was running.
    stop_reason: str = ""


class AlarmBox:
    def __init__(self, folder: Path, rank: int, ranks: int) -> None:
        self.rank, self.ranks = rank, ranks
        self._folder = folder

    def post(self, alarm: Alarm) -> None:
        # Where rank 0 cannot be told, as with no shared file system, this rank ends the job itself.
        with suppress(OSError):
            write_atomically(self._folder / f"{alarm.rank}.json", json.dumps(alarm))

    def read(self) -> list[Alarm]:
        """The earliest first."""
        try:
            files = sorted(self._folder.glob("*.json"), key=lambda file: file.stat().st_mtime_ns)
            return [Alarm(*json.loads(file.read_bytes())) for file in files]
        except OSError:
            return []

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


@contextmanager
def alarm_box(run: Path, world: mpi.Comm) -> Iterator[AlarmBox]:
    """Collective. Rank 0 must hold the run folder, and its path is the one that counts."""
    folder = run.absolute() / ".alarms"
    if world.Get_rank() == 0:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            folder.mkdir()
    box = AlarmBox(world.bcast(folder), world.Get_rank(), world.Get_size())
    try:
        yield box
    finally:
        if box.rank == 0:
            box.remove()
