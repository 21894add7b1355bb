"""The blocks of a copy move just the cells that NumPy would."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dse.program.buffers import Buffer, view, whole
from dse.program.layout import blocks_of, first_cell


@st.composite
def views(draw, shape):
    """Of this shape, with some cells around it on each axis."""
    margins = [draw(st.tuples(st.integers(0, 2), st.integers(0, 2))) for _ in shape]
    outer = tuple(n + sum(margin) for n, margin in zip(shape, margins, strict=True))
    index = tuple(slice(low, low + n) for n, (low, _) in zip(shape, margins, strict=True))
    return Buffer("grid", outer, np.dtype("i2")).part("inside", index)


@given(st.data(), st.lists(st.integers(1, 3), min_size=1, max_size=4))
def test_blocks_copy_the_first_cells_of_any_view(data, shape):
    source, target = data.draw(views(shape)), data.draw(views(shape))
    if data.draw(st.booleans()):
        source = Buffer("packed", (source.size,), source.dtype)
    count = data.draw(st.integers(0, source.size))
    values = np.arange(1, whole(source).size + 1, dtype="i2").reshape(whole(source).shape)
    found, wanted = np.zeros((2, *whole(target).shape), "i2")
    view(target, wanted).flat[:count] = view(source, values).flat[:count]
    read = values.reshape(-1)[first_cell(source) :].view(np.uint8)
    written = found.reshape(-1)[first_cell(target) :].view(np.uint8)
    for block in blocks_of(source, target, [(0, count)]):
        assert block.source_slab_pitch % block.source_pitch == 0
        assert block.target_slab_pitch % block.target_pitch == 0
        for slab, row in np.ndindex(block.depth, block.height):
            a = block.source_offset + slab * block.source_slab_pitch + row * block.source_pitch
            b = block.target_offset + slab * block.target_slab_pitch + row * block.target_pitch
            written[b : b + block.width] = read[a : a + block.width]
    assert np.array_equal(found, wanted)


def test_a_face_of_a_cube_is_one_call():
    face = Buffer("cube", (66, 66, 66), np.dtype(float)).part("east", np.s_[1:65, 1:65, 64:65])
    [block] = blocks_of(face, Buffer("packed", (4096,), face.dtype), [(0, 4096)])
    assert (block.width, block.height, block.depth) == (8, 64, 64)
