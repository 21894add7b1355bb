"""Keep compiled sources on disk, since nvcc takes seconds over each."""

import base64
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dse.execute.cuda_source.unit import Compiled
from dse.files import write_atomically

_MAX_BYTES = 256 * 2**20  # Past this, what was used longest ago is deleted.


def load(key: str) -> Compiled | None:
    with suppress(OSError, RuntimeError, ValueError, TypeError, KeyError):
        path = _folder() / f"{key}.json"
        entry = json.loads(path.read_bytes())
        if entry.pop("versions") == _versions(entry["read"]):
            path.touch()
            return Compiled(**entry | {"image": base64.b64decode(entry["image"])})
    return None


def store(key: str, compiled: Compiled) -> None:
    with suppress(OSError, RuntimeError):  # A run needs no cache, so it may have no home.
        entry = compiled._asdict() | {"image": base64.b64encode(compiled.image).decode()}
        entry["versions"] = _versions(compiled.read)
        _folder().mkdir(parents=True, exist_ok=True)
        write_atomically(_folder() / f"{key}.json", json.dumps(entry))
        room = _MAX_BYTES
        for path in sorted(_folder().glob("*.json"), key=os.path.getmtime, reverse=True):
            room -= path.stat().st_size
            if room < 0:
                path.unlink()


def _versions(files: Iterable[str]) -> list[int]:
    return [Path(each).stat().st_mtime_ns for each in files]


def _folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("DSE_CACHE") or Path(caches, "dse"), "kernels")
