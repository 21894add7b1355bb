"""Streams and events for the cpu backend, with no Python in them.

A stream is a ring of calls and a thread that makes them. Two counters say how many it has been
given and has done. An event is a value of the first, and to wait for it is to wait for the second.
"""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from dse.compiled import jit, specialise
from dse.execute.native.calls import LIBC, NativeCall, called_back, compiled, enter, memmove
from dse.fatal import OpThread
from dse.program.kernels import Call
from dse.program.layout import Block

# A stream is one array of words. A counter is its value, the least value that a thread is asleep
# for, and then room for a POSIX mutex and a condition.
_WANTED, _MUTEX, _CONDITION, _COUNTER = 1, 8, 16, 24
_GIVEN, _DONE = 0, _COUNTER
_ADDRESS, _STATUS, _CULPRIT, _RING = range(2 * _COUNTER, 2 * _COUNTER + 4)
_SLOTS, _WORD = 4096, ir.IntType(64)
_NOBODY = 2**62
# Waking takes longer than a short kernel, so a waiter gives way this often before it sleeps.
_SPINS = 200

_lock, _unlock, _wake = (
    types.ExternalFunction(f"pthread_{name}", types.int32(types.int64))
    for name in ("mutex_lock", "mutex_unlock", "cond_broadcast")
)
_sleep = types.ExternalFunction("pthread_cond_wait", types.int32(types.int64, types.int64))
_move = types.ExternalFunction("memmove", types.int64(types.int64, types.int64, types.int64))
_give_way = types.ExternalFunction("sched_yield", types.int32())


class Event:
    def __init__(self, words: Any) -> None:
        self._words, self._ticket = words, np.zeros(1, np.int64)
        self.record = compiled(_record, words, self._ticket)
        self.wait = compiled(_wait, words, self._ticket)

    def poll(self, meanwhile: Call) -> Call:
        return compiled(_poll, self._words, self._ticket, _enterable(meanwhile))


class Stream:
    """Its methods that return a `Call` do nothing until that is made."""

    def __init__(self) -> None:
        self._words = words = np.zeros(_RING + 2 * _SLOTS, np.int64)
        words[_ADDRESS] = words.ctypes.data
        for counter in (_GIVEN, _DONE):
            words[counter + _WANTED] = _NOBODY
            LIBC.pthread_mutex_init(words[counter + _MUTEX :].ctypes, None)
            LIBC.pthread_cond_init(words[counter + _CONDITION :].ctypes, None)
        self._calls: WeakValueDictionary[int, NativeCall] = WeakValueDictionary()
        self.idle = compiled(_wait, words, words[_GIVEN : _GIVEN + 1])
        self.close = compiled(_put, words, 0, 0)
        work = specialise(_work, (words,)).entry_point
        self.thread = OpThread(target=work, args=(words,), name="dse-stream", daemon=True)
        self.thread.start()

    def put(self, call: Call, label: str = "") -> Call:
        work = _enterable(call)
        work.label = label
        self._calls[work.entry ^ work.data] = work
        put = compiled(_put, self._words, work)
        put.in_python = work.in_python
        return put

    def copy(self, source: Any, target: Any) -> Call:
        return self.put(memmove(source, target))

    def copy_block(self, source: Any, target: Any, block: Block) -> Call:
        call = compiled(_copy_block, source.ctypes.data, target.ctypes.data, np.array(block))
        call.owners += [source, target]
        return self.put(call)

    def event(self) -> Event:
        return Event(self._words)

    def running(self) -> str:
        """The label of the call in progress. Any thread may ask."""
        done, given = int(self._words[_DONE]), int(self._words[_GIVEN])
        slot = _RING + 2 * (done & (_SLOTS - 1))
        call = self._calls.get(int(self._words[slot] ^ self._words[slot + 1]))
        return call.label if call and done < given else ""

    def take_error(self) -> BaseException | None:
        status, culprit = map(int, self._words[_STATUS : _CULPRIT + 1])
        self._words[_STATUS] = 0
        return self._calls[culprit].error(status) if status else None


def _enterable(call: Call) -> NativeCall:
    """What the executor has left as Python stays so, even if it is a Numba function."""
    return call if isinstance(call, NativeCall) else called_back(call)


@intrinsic  # type: ignore[untyped-decorator]
def _load(_: Any, address: Any) -> Any:
    def generate(_: Any, build: Any, __: Any, arguments: Any) -> Any:
        word = build.inttoptr(arguments[0], _WORD.as_pointer())
        return build.load_atomic(word, "seq_cst", 8)

    return types.int64(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _store(_: Any, address: Any, value: Any) -> Any:
    def generate(_: Any, build: Any, __: Any, arguments: Any) -> Any:
        word = build.inttoptr(arguments[0], _WORD.as_pointer())
        return build.atomic_rmw("xchg", word, arguments[1], "seq_cst")

    return types.int64(types.int64, types.int64), generate


@register_jitable  # type: ignore[untyped-decorator]
def _reach(words: Any, counter: int, value: int) -> None:
    base = words[_ADDRESS] + 8 * counter
    for _ in range(_SPINS):
        if _load(base) >= value:
            return
        _give_way()
    _lock(base + 8 * _MUTEX)
    while True:
        # Each side writes its own word and then reads the other's, so one of them sees both.
        _store(base + 8 * _WANTED, min(value, _load(base + 8 * _WANTED)))
        if _load(base) >= value:
            break
        _sleep(base + 8 * _CONDITION, base + 8 * _MUTEX)
    _unlock(base + 8 * _MUTEX)


@register_jitable  # type: ignore[untyped-decorator]
def _advance(words: Any, counter: int) -> None:
    """Only one thread does this to a counter."""
    base, value = words[_ADDRESS] + 8 * counter, words[counter] + 1
    _store(base, value)
    if value >= _load(base + 8 * _WANTED):
        _lock(base + 8 * _MUTEX)
        _store(base + 8 * _WANTED, _NOBODY)
        _unlock(base + 8 * _MUTEX)
        _wake(base + 8 * _CONDITION)


@jit
def _put(words: Any, entry: int, data: int) -> None:
    _reach(words, _DONE, words[_GIVEN] - _SLOTS + 1)
    slot = _RING + 2 * (words[_GIVEN] & (_SLOTS - 1))
    words[slot], words[slot + 1] = entry, data
    _advance(words, _GIVEN)


@jit
def _record(words: Any, ticket: Any) -> None:
    ticket[0] = words[_GIVEN]


@jit
def _wait(words: Any, ticket: Any) -> None:
    _reach(words, _DONE, ticket[0])


@jit
def _poll(words: Any, ticket: Any, entry: int, data: int) -> None:
    while _load(words[_ADDRESS] + 8 * _DONE) < ticket[0]:
        enter(entry, data)
        _give_way()


@jit
def _copy_block(source: int, target: int, block: Any) -> None:
    source_offset, target_offset, width, height, depth = block[:5]
    source_pitch, target_pitch, source_slab_pitch, target_slab_pitch = block[5:]
    for slab in range(depth):
        ours = source + source_offset + slab * source_slab_pitch
        theirs = target + target_offset + slab * target_slab_pitch
        for row in range(height):
            _move(theirs + row * target_pitch, ours + row * source_pitch, width)


@jit
def _work(words: Any) -> None:
    while True:
        _reach(words, _GIVEN, words[_DONE] + 1)
        slot = _RING + 2 * (words[_DONE] & (_SLOTS - 1))
        entry, data = words[slot], words[slot + 1]
        if not entry:
            return
        status = enter(entry, data)
        # Later work still runs, or whoever waits for this stream would hang.
        if status and not words[_STATUS]:
            words[_STATUS], words[_CULPRIT] = status, entry ^ data
        _advance(words, _DONE)
