"""Tell a matrix file's form from its first bytes, and find the matrix in an archive.

Members are read as streams. Nothing is ever unpacked to disk.
"""

import io
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, cast

from scipy.sparse import csr_array

from dse.errors import InputError
from dse.files import PathLike
from dse.inputs import files
from dse.matrices.market import parse_market
from dse.matrices.npz import parse_npz
from dse.matrices.others import parse_other

MAX_MEMBERS = 10_000
_TAR_MAGIC = slice(257, 262)


def parse_matrix(path: PathLike) -> csr_array:
    with files.open_input(path) as file:
        if file.peek(4).startswith(b"PK"):
            return _parse_zip(file, path)
        content = files.unpacked(file, path)
        if not _is_tar(content.peek(tarfile.BLOCKSIZE)):
            return _parse_plain(content, path)
        # The first pass also reaches the packing's checksum, which comes last.
        name = _choose([name for name, _ in _tar_matrices(content, path)], path)
        file.seek(0)
        content = files.unpacked(file, path)
        members = _tar_matrices(content, path)
        stream = next(stream for each, stream in members if each == name)
        member = io.BufferedReader(files.Unpacked(stream, content, path))
        return _parse_plain(member, f"{path} ({files.excerpt(name)})")


def _parse_plain(content: files.Stream, path: PathLike) -> csr_array:
    matrix = parse_other(content, path)
    return parse_market(content, path) if matrix is None else matrix


def _is_tar(start: bytes) -> bool:
    return start[_TAR_MAGIC] == b"ustar" and b"\0" in start


def _is_matrix(name: str) -> bool:
    # macOS adds a "._" file beside each member.
    member = PurePosixPath(name)
    return member.suffix.lower() in (".mtx", ".mm", ".rb") and not member.name.startswith("._")


def _is_main(name: str) -> bool:
    """SuiteSparse keeps the matrix as NAME/NAME.mtx, beside right-hand sides and the like."""
    member = PurePosixPath(name)
    return member.stem == member.parent.name


def _choose(names: Sequence[str], path: PathLike) -> str:
    stem = Path(path).name.partition(".")[0]
    namesakes = [name for name in names if PurePosixPath(name).stem == stem]
    for candidates in (list(filter(_is_main, names)), namesakes, names):
        if len(candidates) == 1:
            return candidates[0]
    if not names:
        raise InputError(f"The archive {path} holds no .mtx file.")
    raise InputError(
        f"The archive {path} holds several matrices ({', '.join(map(files.excerpt, names[:5]))}), "
        "and none is named after it. Unpack it and give one of them."
    )


class _Ending:
    """Raises at the stream's end, where tarfile would skip on for as long as a header says."""

    def __init__(self, content: files.Stream) -> None:
        self._content = content

    def read(self, size: int) -> bytes:
        if data := self._content.read(size):
            return data
        raise EOFError("the archive ends early")


def _tar_matrices(content: files.Stream, path: PathLike) -> Iterator[tuple[str, IO[bytes]]]:
    """Each member that may be a matrix. Its stream lasts until the next is asked for."""
    with tarfile.open(fileobj=cast(IO[bytes], _Ending(content)), mode="r|") as archive:
        for count, member in enumerate(archive):
            if count >= MAX_MEMBERS:
                raise InputError(f"{path} has more members than the limit of {MAX_MEMBERS:,}.")
            if member.isfile() and _is_matrix(member.name):
                yield member.name, cast(IO[bytes], archive.extractfile(member))
    while content.read(1 << 20):
        pass


def _parse_zip(file: files.Stream, path: PathLike) -> csr_array:
    packed = file.seek(0, io.SEEK_END)
    try:
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
            files.check_unpacked_size(path, size, packed)
            # zipfile bounds what one read unpacks for these two methods only.
            methods = {member.compress_type for member in archive.infolist()}
            if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise NotImplementedError("it is packed by a method other than deflate")
            names = archive.namelist()
            if any(name.endswith(".npy") for name in names):
                return parse_npz(archive, file, path)
            name = _choose(list(filter(_is_matrix, names)), path)
            with io.BufferedReader(cast(io.RawIOBase, archive.open(name))) as member:
                return _parse_plain(member, f"{path} ({files.excerpt(name)})")
    except (RuntimeError, UnicodeDecodeError) as error:  # Such as for a missing password.
        raise InputError(f"{path} cannot be unpacked: {error}.") from None
