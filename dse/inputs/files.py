"""Files as users have them: packed or plain, with any line ends. Text is UTF-8."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeAlias

from dse.errors import InputError
from dse.files import PathLike, expanded

Stream: TypeAlias = "io.BufferedReader[Any]"

MAX_LINE_BYTES = 1 << 20
MAX_TEXT_BYTES = 16 << 20
_FIRST_BYTES = 8  # Later NULs may be the padding of a file whose writer died.
MAX_UNPACKED_BYTES = 1 << 40
# Past the allowance, a file that grows more than this when unpacked is taken to have no end.
MAX_PACKING_RATIO = 200
PACKING_ALLOWANCE_BYTES = 16 << 20

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)


@contextmanager
def open_input(path: PathLike) -> Iterator[Stream]:
    """Open a file, and explain whatever goes wrong in reading or unpacking it."""
    try:
        with expanded(path).open("rb") as file:
            yield file
    except FileNotFoundError:
        raise InputError(f"The file {path} does not exist.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder, but a file is needed.") from None
    except MemoryError:
        raise InputError(f"{path} needs more memory than this process can get.") from None
    except (OSError, *_DAMAGE) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"{path} cannot be read: {cause}.") from None
        raise InputError(f"{path} is damaged or cut short: {error}.") from None


def check_unpacked_size(path: PathLike, unpacked: int, packed: int) -> None:
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB."
        )
    if unpacked > max(PACKING_ALLOWANCE_BYTES, MAX_PACKING_RATIO * packed):
        raise InputError(
            f"{path} unpacks to more than {MAX_PACKING_RATIO} times its size, which is the limit. "
            "If the file is sound, unpack it and give the plain file."
        )


class Unpacked(io.RawIOBase):
    """The content of a packed file, which ends in an error once it grows past the limits."""

    def __init__(self, content: IO[bytes], file: IO[bytes], path: PathLike) -> None:
        self._content, self._file, self._path = content, file, path
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._content.read(len(buffer))
        self._size += len(data)
        packed = self._file.tell() if self._file.seekable() else self._size
        check_unpacked_size(self._path, self._size, packed)
        buffer[: len(data)] = data
        return len(data)


def unpacked(file: Stream, path: PathLike) -> Stream:
    """The file's content. Its first bytes tell how it is packed, since names often lie."""
    start = file.peek(8)
    for magic, unpacker in _UNPACKERS.items():
        if start.startswith(magic):
            # Unpacking past the allowance at once shows an endless file before any slow parsing.
            ahead = PACKING_ALLOWANCE_BYTES + MAX_LINE_BYTES
            return io.BufferedReader(Unpacked(unpacker(file), file, path), ahead)
    return file


def line_blocks(stream: Stream, path: PathLike, longest: int = MAX_LINE_BYTES) -> Iterator[str]:
    """The text as blocks of whole lines, each ended by LF, but for the last. Closes the stream."""
    if b"\0" in stream.peek()[:_FIRST_BYTES]:
        raise InputError(f"{path} is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
    # A comment may be in any encoding, so a stray byte is replaced and not refused.
    with io.TextIOWrapper(stream, "utf-8-sig", errors="replace") as text:
        while block := text.read(MAX_LINE_BYTES):
            if len(rest := text.readline(longest + 1)) > longest:
                raise InputError(
                    f"{path} has a line longer than the limit of {longest >> 20} MiB, "
                    "so it is not a text file of the kind needed."
                )
            yield block + rest


def whole_text(stream: Stream, path: PathLike, limit: int, longest: int = MAX_LINE_BYTES) -> str:
    blocks, size = [], 0
    for block in line_blocks(stream, path, longest):
        blocks.append(block)
        size += len(block)
        if size > limit:
            raise InputError(f"{path} holds more text than the limit of {limit >> 20} MiB.")
    return "".join(blocks)


def read_text(path: PathLike) -> str:
    """A small text file, with LF line ends."""
    with open_input(path) as file:
        return whole_text(file, path, MAX_TEXT_BYTES, longest=MAX_TEXT_BYTES)


def excerpt(text: str) -> str:
    """Users' text, quoted and short enough for a message."""
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def line_error(path: PathLike, line: int, cause: str) -> InputError:
    return InputError(f"{path}, line {line}: {cause}")
