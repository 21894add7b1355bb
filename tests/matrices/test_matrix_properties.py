"""Seeded random files, read back whole and after damage. ROUNDS can be raised for a long run."""

import io
import random
import re
import zipfile

import numpy as np
import pytest
from scipy import sparse

from dse.errors import InputError
from dse.inputs import files
from dse.matrices import read_matrix
from dse.matrices.plain_lines import are_plain
from tests.inputs.samples import BANNER, SAVED_AS, mutate, tar, write, zipped

ROUNDS = 120
CONTAINERS = [
    *SAVED_AS.values(),
    lambda text: tar({"m/m.mtx": text}, "w"),
    lambda text: zipped({"m.mtx": text}),
]
SPELLINGS = [
    repr,
    "{:+.17e}".format,
    lambda value: f"{value:.17E}".replace("E", "D"),
    lambda value: f"{value:.5f}".replace(".", ","),
]


def random_matrix(rng):
    """A Matrix Market text and the dense matrix that it means."""
    layout = rng.choice(["coordinate", "array"])
    field = rng.choice(["real", "integer", "complex"] + ["pattern"] * (layout == "coordinate"))
    symmetry = rng.choice(["general", "symmetric", "skew-symmetric", "hermitian"])
    height = rng.randint(1, 12)
    width = rng.randint(1, 12) if symmetry == "general" else height
    gap = {"general": -width, "skew-symmetric": 1}.get(symmetry, 0)
    places = [(i, j) for j in range(width) for i in range(height) if i - j >= gap]
    if layout == "coordinate":
        places = rng.choices(places, k=rng.randint(0, len(places))) if places else []
        places.sort(key=rng.choice([tuple, hash]))
    spell, blank = rng.choice(SPELLINGS), rng.choice([" ", "\t", "   "])
    dense, lines = np.zeros((height, width), complex), []
    for i, j in places:
        x, y = rng.choice([0, rng.randint(-9999, 9999)]), rng.randint(-99, 99)
        value, words = {
            "pattern": (1, []),
            "integer": (x, [str(x)]),
            "real": (x / 16, [spell(x / 16)]),
            "complex": (complex(x / 16, y), [spell(x / 16), spell(float(y))]),
        }[field]
        dense[i, j] += value
        if i != j and symmetry != "general":
            mirrors = {"skew-symmetric": -value, "hermitian": np.conj(value)}
            dense[j, i] += mirrors.get(symmetry, value)
        lines.append(blank.join([str(i + 1), str(j + 1)] * (layout == "coordinate") + words))
    size = f"{height} {width}" + f" {len(places)}" * (layout == "coordinate")
    top = f"%%MatrixMarket matrix {layout} {field} {symmetry}"
    return "\n".join([top, "% note", size, *lines, ""]), dense


@pytest.fixture
def small_blocks(monkeypatch):
    """So that small files cross the borders of blocks."""
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 151)


def test_random_matrices_read_back(tmp_path, small_blocks):
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        text, dense = random_matrix(rng)
        matrix = read_matrix(write(tmp_path, rng.choice(CONTAINERS)(text)))
        assert np.array_equal(matrix.toarray(), dense), seed
        assert matrix.has_canonical_format


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("fault", ["1 1 x", "3 1 1"])
def test_line_numbers_hold_across_blocks(tmp_path, small_blocks, ending, fault):
    lines = [BANNER.strip(), "2 2 301", *["1 1 1", "% c", "", "2 2 inf", "1 2 1D0"] * 100, fault]
    with pytest.raises(InputError, match="line 503:"):
        read_matrix(write(tmp_path, ending.join(lines)))


def check_result_or_clear_error(path):
    try:
        matrix = read_matrix(path)
    except InputError as error:
        assert path.name in str(error)
        return None
    matrix.check_format(full_check=True)
    return matrix


def test_damaged_matrices_give_a_result_or_a_clear_error(tmp_path):
    refused = []
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        text, _ = random_matrix(rng)
        for content in [text.encode(), rng.choice(CONTAINERS)(text)] * 3:
            path = write(tmp_path, mutate(content, rng))
            refused.append(check_result_or_clear_error(path) is None)
    assert 0 < sum(refused) < len(refused)


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_damaged_npz_gives_a_result_or_a_clear_error(tmp_path):
    refused = []
    for seed in range(ROUNDS):
        rng, content = random.Random(seed), io.BytesIO()
        layout = rng.choice(["csr", "csc", "coo", "bsr", "dia"])
        sparse.save_npz(content, sparse.csr_array(np.tri(6, 4)).asformat(layout))
        with zipfile.ZipFile(content) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        whole = zipped(members)
        # Damage inside a member, under a right checksum, reaches NumPy and SciPy.
        name = rng.choice(sorted(members))
        start = rng.choice([0, 128])
        members[name] = members[name][:start] + mutate(members[name][start:], rng)
        for damaged in (mutate(whole, rng), zipped(members)):
            refused.append(check_result_or_clear_error(write(tmp_path, damaged)) is None)
    assert 0 < sum(refused) < len(refused)


def test_a_damaged_body_is_never_read_otherwise_than_python_reads_it(tmp_path):
    compared = 0
    for seed in range(ROUNDS * 4):
        body = mutate(b"1 2 -1.25e+01\n13 1 4\n2 12 .5E-1\n", random.Random(seed))
        matrix = check_result_or_clear_error(write(tmp_path, f"{BANNER}20 20 3\n".encode() + body))
        if matrix is not None and body.isascii():
            text = re.sub(r"%[^\r\n]*|\x1a", " ", body.decode().lower())
            text = re.sub(r"(\.\d+)([-+]\d{3})", r"\1e\2", text.replace(",", ".").replace("d", "e"))
            i, j, values = np.reshape([float(word) for word in text.split()], (3, 3)).T
            expected = sparse.coo_array((values, (i.astype(int) - 1, j.astype(int) - 1)), (20, 20))
            assert np.array_equal(matrix.toarray(), expected.toarray(), equal_nan=True), body
            compared += 1
    assert compared > ROUNDS / 4


def test_the_screen_agrees_with_a_regular_expression():
    grammar = {"index": r"\d+", "integer": r"-?\d+", "real": r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"}
    samples = {
        "index": ["7", "123456"],
        "integer": ["-31"],
        "real": ["-1.5e-03", ".5", "2.", "3E4"],
    }
    verdicts = []
    for seed in range(ROUNDS * 8):
        rng = random.Random(seed)
        columns = rng.choices(sorted(grammar), k=rng.randint(1, 4))
        lines = [" ".join(rng.choice(samples[column]) for column in columns) for _ in range(12)]
        block = mutate("\n".join(lines).encode(), rng) + b"\n"
        line = re.compile(f" *({' +'.join(grammar[column] for column in columns)})? *".encode())
        found = block.replace(b"\t", b" ").split(b"\n")[:-1]
        verdicts.append(all(map(line.fullmatch, found)))
        assert are_plain(block, columns) == verdicts[-1], block
    assert 0.2 < np.mean(verdicts) < 0.8
