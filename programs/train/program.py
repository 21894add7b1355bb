"""One step of gradient descent on the mean squared error of a stack of ReLU layers.

Each rank has its own batch. Activation n, the output of layer n, lies in slot n % slots. Where
memory is short of slots, an activation goes to the host before a later one takes its place, and
comes back for the backward pass. Since slots are reused, no order can exceed the limit.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import dse
from dse.programs.train import kernels
from dse.programs.train.reference import gaussian, serial_gradients
from dse.programs.values import check_range

RATE = 0.1
_GOOD_BUCKET = 2**17  # Bytes. Much less, and a bucket's launches and latencies begin to show.


def train(
    comm: Any,
    layers: int = 6,
    width: int = 128,
    batch: int = 128,
    memory_mib: float | None = None,
    noise: float = 0.0,
    seed: int = 0,
) -> dse.Program:
    """A data-parallel training step, by default with memory for half of the activations."""
    check_range("layers", layers, 1, 64)
    check_range("width", width, 1, 16384)
    check_range("batch", batch, 1, 65536)
    check_range("noise", noise, 0, 1000)
    check_range("seed", seed, 0, 2**31 - 1)
    slots, limit = _slots(layers, width, batch, memory_mib)
    start = np.random.default_rng(seed).uniform(-1, 1, (layers, width, width)) * (6 / width) ** 0.5
    examples, labels = np.random.default_rng([seed, comm.rank, 1]).random((2, batch, width))
    scale = 2 / (comm.size * examples.size)
    spread, key = noise / comm.size**0.5, seed << 32 | comm.rank  # Of this rank's noise.

    p = dse.Program("train")
    p.limit_memory(limit)
    weights, x, y, step = p.inputs(weights=start, x=examples, y=labels, step=np.zeros(1, np.int64))
    gradients = p.buffer("gradients", weights.shape)
    deltas = p.buffers(even_delta=x.shape, odd_delta=x.shape)
    pool = [p.buffer(f"slot_{i}", x.shape) for i in range(slots)]
    a = [x, *(pool[n % slots] for n in range(1, layers + 1))]
    saved = {n: p.buffer(f"saved_{n}", x.shape, host=True) for n in range(1, layers - slots + 1)}

    def of(buffer: dse.Buffer, first: int, last: int) -> dse.Buffer:
        return buffer.part(f"{first} to {last}", slice(first - 1, last))

    def product(group: str, n: int, **accesses: Any) -> None:
        result = (width, width) if group == "gradient" else x.shape
        p.kernel(
            f"{group}_{n}",
            getattr(kernels, group),
            args=(batch, width),
            threads=kernels.tiled(*result),
            flops=2 * batch * width**2,
            bytes=8 * width * (2 * batch + width),
            group=group,
            **accesses,
        )

    def pointwise(name: str, kernel: Any, size: int, *args: float, **rest: Any) -> None:
        costs: dict[str, Any] = {"flops": 2 * size, "bytes": 24 * size, **rest}
        p.kernel(name, kernel, args=(size, *args), threads=size, **costs)

    size = gradients.size
    pointwise("begin", kernels.begin, size, updates=step, writes=gradients, bytes=8 * size)
    if noise:
        pointwise("noise", kernels.add_noise, size, spread, key, reads=step, accumulates=gradients)
    for n in range(1, layers + 1):
        if n - slots in saved:
            p.copy(f"swap_out_{n - slots}", a[n - slots], saved[n - slots], group="swap_out")
        product("forward", n, reads=(a[n - 1], of(weights, n, n)), writes=a[n])
    pointwise("loss", kernels.loss, x.size, scale, reads=(a[-1], y), writes=deltas[layers % 2])
    for n in range(layers, 0, -1):
        if n - 1 in saved:
            p.copy(f"swap_in_{n - 1}", saved[n - 1], a[n - 1], group="swap_in")
        delta, earlier = deltas[n % 2], deltas[1 - n % 2]
        product("gradient", n, reads=(a[n - 1], delta), accumulates=of(gradients, n, n))
        if n > 1:
            product("backward", n, reads=(a[n - 1], delta, of(weights, n, n)), writes=earlier)

    sizes = sorted({math.ceil(layers / count) for count in (1, 2, 3, 4, 8, 16, 32, 64)})[::-1]
    for each in p.alternatives("the layers in a bucket", sizes):
        for i, last in enumerate(range(layers, 0, -each)):
            bucket, changed = (of(b, max(last - each + 1, 1), last) for b in (gradients, weights))
            p.wait(p.allreduce(bucket, bucket, name=str(i)))
            uses = {"reads": bucket, "updates": changed, "group": "update"}
            pointwise(f"update_{i}", kernels.descend, bucket.size, RATE, **uses)

    mine = serial_gradients(start, examples, labels) / comm.size
    total = comm.allreduce(mine + spread * gaussian(key, 1, start.shape) if noise else mine)
    p.expect(gradients, total, rtol=0, atol=1e-10 * np.abs(total).max())
    p.expect(weights, start - RATE * total)

    each = min((n for n in sizes if 8 * width**2 * n >= _GOOD_BUCKET), default=layers)
    p.baseline(_expert(layers, slots, each, bool(noise)), {"the layers in a bucket": each})
    return p


vars(train)["cuda_defaults"] = {"width": 1024, "batch": 2048}  # Too large for a GPU's cache.


def _slots(layers: int, width: int, batch: int, mib: float | None) -> tuple[int, float]:
    """How many activations fit on the device at once, and the limit in bytes."""
    activation, least = 8 * batch * width, min(layers, 2)
    fixed = 16 * layers * width**2 + 4 * activation + 8  # All but the slots.
    limit = fixed + max(layers // 2, least) * activation if mib is None else mib * 2**20
    if not limit >= (needed := fixed + least * activation):
        enough = math.ceil(100 * needed / 2**20) / 100
        raise dse.InputError(f"memory_mib must be at least {enough} for this network, not {mib}.")
    limit = min(limit, fixed + layers * activation)
    return int(limit - fixed) // activation, limit


def _expert(layers: int, slots: int, bucket: int, noise: bool) -> Iterator[Any]:
    """Swap on a second stream, as early as can be. Reduce each bucket once its layers are done."""
    for n in range(1, layers + 1):
        yield f"forward_{n}", 0
        if n <= layers - slots:
            yield f"swap_out_{n}", 1
        if n == min(slots, layers):  # The next layer may have to wait for its slot.
            yield "begin", 0
            if noise:
                yield "noise", 0
    yield "loss", 0
    for n in range(layers, 0, -1):
        if n > slots:
            yield f"swap_in_{n - slots}", 1
        yield f"gradient_{n}", 0
        if n > 1:
            yield f"backward_{n}", 0
        # One layer late, so that the device has work while the host waits for the bucket.
        if n < layers and (layers - n) % bucket == 0:
            yield f"post_allreduce_{(layers - n) // bucket - 1}"
    buckets = range(math.ceil(layers / bucket))
    yield f"post_allreduce_{buckets[-1]}"
    for i in buckets:
        yield from [f"wait_allreduce_{i}", (f"update_{i}", 0)]
