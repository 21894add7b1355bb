"""Write a run folder so that a death at any moment loses no finished trial."""

import errno
import fcntl
import json
import os
import shutil
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dse.core.journal import Anew, Crash, End, Interrupt, Part
from dse.core.record import Header, Record
from dse.errors import STOPPED, DseError, InputError
from dse.files import holds_users_work, write_atomically
from dse.program.ranks.describe import DATA
from dse.records import codec
from dse.records.differences import WORKING_DATA, comparable, differences
from dse.records.reader import HEADER, JOURNAL, read_folder, read_header, stored_header
from dse.records.suspects import withdraw_suspects

_REPORTS = ("report.txt", "report.json", "report.html")
# Open MPI's ranks outlive a killed mpirun by a few seconds.
_LOCK_PATIENCE = 5.0
# Where files cannot be locked, a journal this fresh with no `end` line has a live writer.
_LEASE_SECONDS = 300.0


class WriteFailedError(DseError):
    """The journal is whole, but cannot grow."""

    status = STOPPED


class Journal:
    """The one writer of a run folder. `append` may be called from any thread."""

    def __init__(self, folder: Path, header: Header) -> None:
        """Create the folder or take it over. A refusal leaves it as it was."""
        self.folder = folder
        self.warnings = list(header.environment.get("warnings", ()))
        self._fingerprint = header.fingerprint
        self._guard = threading.Lock()
        _check_resumable(folder, header)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._file = os.open(folder / JOURNAL, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        except OSError as error:
            raise InputError(
                f"The run folder {folder} cannot be written: {error.strerror}."
            ) from None
        try:
            self._take_over(header)
        except BaseException:
            self.close()
            raise

    @property
    def record(self) -> Record:
        return self.contents.record

    def append(self, *entries: codec.Entry) -> None:
        """Returns once the lines are on disk. If they cannot all be, none is left."""
        lines = [
            json.dumps(codec.entry_to_json(entry), default=_plain, separators=(",", ":"))
            for entry in entries
        ]
        with self._guard:
            self._write("".join(f"{line}\n" for line in lines).encode())
            known = len(self.record.trials)
            for line in lines:
                self.contents.add(line)
            if len(self.record.trials) > known:
                withdraw_suspects(self.record, since=known)

    def note_working_data(self, parts: Mapping[str, str]) -> None:
        """Take the fingerprint's parts as they are after ops have run.

        Those that the ops have changed, such as a work array or a counter, are state and not
        code. What they hold at a launch may be anything, so no resume compares them.
        """
        header = read_header(self.folder)
        changed = {
            name: WORKING_DATA
            for name, now in parts.items()
            if name.startswith(DATA) and self._fingerprint.get(name, now) != now
        }
        if not changed.items() <= header.fingerprint.items():
            self._write_header(replace(header, fingerprint={**header.fingerprint, **changed}))

    def close(self) -> None:
        os.close(self._file)

    def _write_header(self, header: Header) -> None:
        text = json.dumps(codec.header_to_json(header), default=_plain, indent=1)
        with _writing(self.folder / HEADER):
            write_atomically(self.folder / HEADER, text + "\n")

    def _begin_anew(self, header: Header) -> None:
        """Nothing shows that the stored trials ran today's code, so they are all run again."""
        if count := len(self.record.trials):
            kept = self.folder / f"before-part-{self.part + 1}"
            with _writing(kept):
                kept.mkdir(exist_ok=True)
                for name in (HEADER, JOURNAL):
                    shutil.copyfile(self.folder / name, kept / name)
            self.append(Anew(part=self.part))
            self.warnings.append(
                f"Another version of dse or Python made the first {count} trials, so they are "
                f"checked and timed anew. {kept} keeps them as they were."
            )
        self._write_header(header)
        self.record.header = read_header(self.folder)

    def _write(self, data: bytes) -> None:
        with _writing(self.folder / JOURNAL):
            try:
                remaining = memoryview(data)
                while remaining:
                    remaining = remaining[os.write(self._file, remaining) :]
                os.fsync(self._file)
            except OSError:
                os.ftruncate(self._file, self.contents.whole_bytes)
                raise
        self.contents.whole_bytes += len(data)

    def _take_over(self, header: Header) -> None:
        locked = self._lock()
        # Another writer may have created the run while this one waited.
        if not _check_resumable(self.folder, header):
            self._write_header(header)
        self.contents = read_folder(self.folder)
        if not locked and _seems_live(self.record, os.fstat(self._file).st_mtime):
            # Status 75, since a batch script should try again once the lease has run out.
            raise WriteFailedError(
                f"{self._busy()} Its file system has no locks, so a writer counts as dead after "
                f"{_LEASE_SECONDS:.0f} s of silence."
            )
        size = self.contents.whole_bytes
        if size != os.fstat(self._file).st_size:
            os.ftruncate(self._file, size)
        if size and os.pread(self._file, 1, size - 1) != b"\n":
            self._write(b"\n")
        self.part = len(self.record.lines(Part))
        if not comparable(self.record.header, header):
            self._begin_anew(header)

    def _lock(self) -> bool:
        # The system drops the lock when its holder dies, so a dead writer never blocks a resume.
        deadline = time.monotonic() + _LOCK_PATIENCE
        while True:
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if error.errno not in (errno.EAGAIN, errno.EACCES):
                    return False
                if time.monotonic() > deadline:
                    raise self._busy() from None
                time.sleep(0.05)
            else:
                return True

    def _busy(self) -> InputError:
        who = ""
        with suppress(InputError, LookupError):
            last = read_folder(self.folder).record.lines(Part)[-1]
            who = f" (process {last.pid} on {last.host})"
        return InputError(
            f"Another dse{who} is writing to {self.folder}. Wait for it to end, or choose "
            f"another --out."
        )


def _check_resumable(folder: Path, header: Header) -> bool:
    """Whether the folder holds this run already. Raises if it holds anything else."""
    for name in _REPORTS:
        if holds_users_work(folder / name):
            raise InputError(
                f"A run would overwrite {folder / name}, which dse did not write. Move it, or "
                f"choose another --out."
            )
    stored = stored_header(folder)
    if stored and (changes := differences(stored, header)):
        raise InputError(
            f"{folder} holds another run: {'; '.join(changes)}. Repeat the first command to "
            f"resume it, or choose another --out. With `--from {folder}`, a new run starts from "
            f"what this one learnt."
        )
    return stored is not None


def _seems_live(record: Record, modified: float) -> bool:
    parts = record.lines(Part)
    hangs = [line for line in record.lines(Interrupt) if line.hang]
    ended = {line.part for line in (*record.lines(End), *record.lines(Crash), *hangs)}
    if not parts or parts[-1].part in ended or time.time() - modified > _LEASE_SECONDS:
        return False
    return parts[-1].host != socket.gethostname() or Path(f"/proc/{parts[-1].pid}").exists()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"{path} cannot be written ({error.strerror}); the trials so far are safe"
        raise WriteFailedError(cause) from None


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
