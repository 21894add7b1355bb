"""Small files in the forms that users have, and a way to damage them."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import tarfile
import zipfile

BANNER = "%%MatrixMarket matrix coordinate real general\n"

# Each turns a text with LF line ends into a file's bytes.
SAVED_AS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "cr cr lf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "no last newline": lambda text: text.rstrip("\n").encode() + b" ",
    "gzip": lambda text: gzip.compress(text.encode(), mtime=0),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
}


def tar(members, mode="w:gz"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text, method)
    return content.getvalue()


def write(folder, content, name="données de test"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def table_row(steps, seconds=5e-05, index=0):
    times = [f"{seconds * factor:.6g}" for factor in (0.99, 1, 1.01, 1.02, 1.03, 0.01)]
    fields = [json.dumps(step, separators=(",", ":"), ensure_ascii=False) for step in steps]
    return "|".join([str(index), *times, *fields]) + "\n"


def mutate(content, rng):
    """Cut, drop, repeat, replace or insert some bytes. `rng` is a `random.Random`."""
    scraps = [*(bytes([byte]) for byte in b'0159 \n\r\t.,-+eD%|{}":\0\xff'), b"9" * 25, b"nan"]
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([1, 1, 1, 3, 20])
        head, middle, tail = content[:start], content[start:end], content[end:]
        content = rng.choice(
            [
                head,
                head + tail,
                head + middle * 2 + tail,
                head + rng.choice(scraps) + content[start + 1 :],
                head + rng.randbytes(1) + content[start + 1 :],
                head + rng.choice(scraps) + middle + tail,
            ]
        )
    return content
