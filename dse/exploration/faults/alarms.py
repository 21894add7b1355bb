"""How a rank's bad news reaches rank 0: as a file in the run folder.

A thread that listened through MPI would move the program's messages along while they are timed.
"""

import json
import shutil
from contextlib import suppress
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
    def __init__(self, run: Path, world: mpi.Comm) -> None:
        """Collective. Rank 0 must hold the run folder, and its path is the one that counts."""
        self.rank, self.ranks = world.Get_rank(), world.Get_size()
        self._folder = run.absolute() / ".alarms"
        if self.rank == 0:
            self.close()  # A job that was killed leaves its alarms behind.
            with suppress(OSError):
                self._folder.mkdir()
        self._folder = world.bcast(self._folder)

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

    def close(self) -> None:
        if self.rank == 0:
            shutil.rmtree(self._folder, ignore_errors=True)
