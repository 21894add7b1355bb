"""Run commands within a time limit, and keep all that they leave in one small archive."""

import os
import signal
import subprocess
import time
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOST_ARCHIVE_BYTES = 15 << 20
MOST_LOG_BYTES = 1 << 20
_BYTES_PER_MEMBER = 1024  # More than zip's two headers take.


class Steps:
    """`folder` is scratch. What lies in it is packed anew after every step."""

    def __init__(self, folder, archive, seconds):
        self.folder, self.archive = folder, archive
        self.failed = []
        self._began, self._seconds = time.monotonic(), seconds

    def say(self, text):
        print(text, flush=True)
        with (self.folder / "summary.log").open("a") as summary:
            print(text, file=summary)

    def fail(self, name, cause):
        self.failed.append(name)
        self.say(f"{name}: FAILED ({cause})")

    def run(self, share, **commands):
        """Run (command, environment) pairs at once, for at most this share of the whole time."""
        deadline = min(time.monotonic() + share * self._seconds, self._began + self._seconds)
        started = {}
        try:
            for name, (command, environment) in commands.items():
                started[name] = self._start(name, command, environment)
            for name, process in started.items():
                self._await(name, process, deadline)
        finally:
            for process in started.values():
                _end(process)
            self.pack()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def pack(self):
        """Logs first, and then the smallest files. Those that do not fit are named."""
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        files.sort(key=lambda path: (path.suffix != ".log", path.stat().st_size))
        partial, room, left_out = self.archive.with_suffix(".partial"), MOST_ARCHIVE_BYTES, []
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in files:
                name, content = str(path.relative_to(self.folder)), path.read_bytes()
                if path.suffix == ".log":
                    content = content[-MOST_LOG_BYTES:]
                size = len(zlib.compress(content)) + _BYTES_PER_MEMBER
                if size > room:
                    left_out.append(name)
                    continue
                room -= size
                archive.writestr(name, content)
            if left_out:
                archive.writestr("too-large.txt", "\n".join(left_out))
        partial.replace(self.archive)

    def _start(self, name, command, environment):
        with (self.folder / f"{name}.log").open("w") as log:
            return subprocess.Popen(
                [str(part) for part in command],
                cwd=ROOT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _await(self, name, process, deadline):
        try:
            status = process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            status = "out of time"
        if status:
            self.fail(name, status)
        else:
            self.say(f"{name}: passed, at {time.monotonic() - self._began:.0f} s")
        for line in self.log(name).splitlines()[-25 if status else -1 :]:
            print(f"    {line}", flush=True)


def _end(process):
    """Gently first, since mpirun's ranks may have left its process group."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(5)
