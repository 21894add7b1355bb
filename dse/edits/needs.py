"""What an edit needs that its lines do not show. Each is said once, by the first edit to need it.

dse times every schedule with a tag for each message, non-blocking streams and pinned memory. The
user's code may have got by without them so far.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from dse.edits.listing import CLOSING, Listing, request_name
from dse.features.wording import listing

_MOST_NAMED = 4
_HOST_OPS = ("host", "start", "complete", "blocking")
_HOST_WAITS = ("host_wait", "poll", "drain", "synchronize")


def needs(chain: Sequence[Listing]) -> Iterator[list[str]]:
    """The sentences for each edit, from one listing to the next."""
    said: set[str] = set()
    for number, (before, after) in enumerate(pairwise(chain), 1):
        earlier = chain[:number]
        sentences = [
            *_streams(earlier, after),
            *_arguments(before, after),
            *_resources(earlier, after),
            *_tags(before, after),
            *_collectives(before, after),
        ]
        # Unchanged lines may be hidden, and this is the one that the user may lack.
        if number == 1 and closing(before) and closing(after) and relies_on_closing(before):
            waits = listing(closing(after))
            sentences.append(f"End each step with {waits}, or the next one can overtake it.")
        yield [sentence for sentence in sentences if sentence not in said]
        said.update(sentences)


def closing(step: Listing) -> list[str]:
    return [call.text for call in step.calls if call.remark == CLOSING]


def relies_on_closing(step: Listing) -> bool:
    """Whether the next step could overtake this one, were it not to end by waiting.

    A loop may swap its buffers between steps, so any op is taken to depend on any earlier one.
    """
    on_host = (call.kind for call in step.calls if call.kind in _HOST_OPS + _HOST_WAITS)
    return len(step.streams) > 1 or next(on_host, None) in _HOST_OPS


def _streams(earlier: Sequence[Listing], after: Listing) -> Iterator[str]:
    def named(numbers: set[int]) -> str:
        return listing([f"stream {number}" for number in sorted(numbers)])

    new = after.streams.difference(*(step.streams for step in earlier))
    if new and len(after.streams) > 1:
        # A blocking stream takes turns with the default one; any other may overtake the set-up.
        yield f"Create {named(new)} with cudaStreamNonBlocking. Sync the device after set-up."
        if any(call.kind == "synchronize" for call in after.calls):
            yield "Each sync that is listed as cudaDeviceSynchronize must cover every stream."
    if raised := after.urgent - earlier[-1].urgent:
        yield (
            f"Create {named(raised)} by cudaStreamCreateWithPriority, non-blocking and with "
            f"priority -1. The default stream will not do."
        )
    if lowered := (earlier[-1].urgent & after.streams) - after.urgent:
        yield f"Create {named(lowered)} with the default priority."


def _arguments(before: Listing, after: Listing) -> Iterator[str]:
    if {op.piece_of for op in after.ops if op.piece_of} - {op.piece_of for op in before.ops}:
        yield "The rows are rank 0's. Other ranks cut as many from each end of their own."
    if any(op.value_for for op in after.ops):
        yield (
            "At each value_for_KERNEL, copy the number that the kernel takes by value into a "
            "variable of its own, and pass that at the launch."
        )


def _resources(earlier: Sequence[Listing], after: Listing) -> Iterator[str]:
    known = {call.event for step in earlier for call in step.calls}
    if new := [call.event for call in after.calls if call.event and call.event not in known]:
        names = _some(new, f"the {len(new)} new events")
        yield f"Create {names} with cudaEventDisableTiming."
    # The first listing is the user's code, which may have got by with pageable memory.
    pinned = {name for step in earlier[1:] for name in _overlapped_copies(step)}
    if new := [name for name in _overlapped_copies(after) if name not in pinned]:
        names = _some(new, "every copy")
        yield f"Use cudaMemcpyAsync and pinned host memory (cudaMallocHost) for {names}."


def _overlapped_copies(step: Listing) -> Iterator[str]:
    """Those to or from the host that it does not wait for at once."""
    for call, following in pairwise(step.calls):
        awaited = following.kind == "synchronize" or (
            following.kind in _HOST_WAITS and following.op == call.op
        )
        if call.kind == "copy" and not call.op.within_device and not awaited:
            yield call.op.name


def _tags(before: Listing, after: Listing) -> Iterator[str]:
    """Any two messages may go to one peer, on some count of ranks."""

    def posted(step: Listing, transfer: str) -> list[str | None]:
        return [op.message for op in step.ops if (op.kind, op.transfer) == ("post", transfer)]

    old_sends, old_receives = posted(before, "send"), posted(before, "recv")
    sends, receives = posted(after, "send"), posted(after, "recv")
    if (old_sends, old_receives) == (sends, receives):
        return
    reordered = _reordered(old_sends, sends) | _reordered(old_receives, receives)
    reordered |= _reordered(sends, receives)
    ops = (op for op in after.ops if op.transfer == "send" and op.message in reordered)
    if names := sorted(request_name(op) for op in ops if op.kind == "post"):
        yield (
            f"Give {_some(names, 'all sends')} distinct tags, and their receives too: the posts "
            f"change order, and messages with one tag and peer are matched in order."
        )


def _reordered(one: Sequence[str | None], other: Sequence[str | None]) -> set[str | None]:
    """The stretch of their common items outside which the two orders agree."""
    common = set(one) & set(other)
    one, other = ([item for item in each if item in common] for each in (one, other))
    places = [n for n, (a, b) in enumerate(zip(one, other, strict=True)) if a != b]
    return set(one[places[0] : places[-1] + 1]) if places else set()


def _collectives(before: Listing, after: Listing) -> Iterator[str]:
    def made_by_all(step: Listing) -> Iterator[str]:
        for kind, text, _, op, _ in step.calls:
            if kind in ("start", "complete", "blocking"):
                transfer = op.transfer_kind
                if transfer.fenced or (transfer.family == "collective" and kind != "complete"):
                    yield text

    if (calls := list(made_by_all(after))) and calls != list(made_by_all(before)):
        yield (
            "Make this edit on every rank: all must call the collectives in this order, and a "
            "blocking one does not match a non-blocking one."
        )
    if sum(op.kind == "post" and op.transfer_kind.family == "one-sided" for op in after.ops) > 1:
        yield "Each get and put needs a window of its own, so that its wait completes no other."


def _some(names: Sequence[str], all_of_them: str) -> str:
    return listing(names) if len(names) <= _MOST_NAMED else all_of_them
