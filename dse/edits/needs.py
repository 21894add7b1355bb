"""What an edit needs that its lines do not show. Each is said once, by the first edit to need it.

dse times every schedule with a tag for each message, non-blocking streams and pinned memory. The
user's code may have got by without them so far.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from dse.core.structure import Op, Structure
from dse.edits.listing import Call, Listing, request_name
from dse.features.wording import listing

_MOST_NAMED = 4
_HOST_OPS = ("host", "start", "complete", "blocking")
_HOST_WAITS = ("host_wait", "poll", "drain", "synchronize")


def needs(structure: Structure, chain: Sequence[Listing]) -> Iterator[tuple[str, ...]]:
    """The sentences for each edit, from one listing to the next."""
    said: set[str] = set()
    for number, (before, after) in enumerate(pairwise(chain), 1):
        sentences = [
            *_streams(structure, chain[:number], after),
            *_rows(before, after),
            *_values(after),
            *_events(chain[:number], after),
            *_pinned_memory(chain[1:number], after),
            *_tags(structure, before, after),
            *_collectives(before, after),
        ]
        # Unchanged lines may be hidden, and this is the one that the user may lack.
        if number == 1 and before.closing and after.closing and relies_on_closing(before):
            waits = listing([call.text for call in after.closing])
            sentences.append(f"End each step with {waits}, or the next one can overtake it.")
        yield tuple(sentence for sentence in sentences if sentence not in said)
        said.update(sentences)


def relies_on_closing(step: Listing) -> bool:
    """Whether the next step could overtake this one, were it not to end by waiting.

    A loop may swap its buffers between steps, so any op is taken to depend on any earlier one.
    """
    if len(step.streams) > 1:
        return True
    kinds = (call.kind for call in step.calls)
    return next((kind for kind in kinds if kind in _HOST_OPS + _HOST_WAITS), None) in _HOST_OPS


def _streams(structure: Structure, earlier: Sequence[Listing], after: Listing) -> Iterator[str]:
    def urgent(step: Listing) -> set[int]:
        return {step.streams[stream] for stream in structure.urgent_streams(step.schedule)}

    def named(numbers: set[int]) -> str:
        return listing([f"stream {number}" for number in sorted(numbers)])

    known = {number for step in earlier for number in step.streams.values()}
    used = set(after.streams.values())
    if (new := used - known) and len(used) > 1:
        # A blocking stream takes turns with the default one; any other may overtake the set-up.
        yield f"Create {named(new)} with cudaStreamNonBlocking. Sync the device after set-up."
        if any(call.kind == "synchronize" for call in after.calls):
            yield "Each sync that is listed as cudaDeviceSynchronize must cover every stream."
    if raised := urgent(after) - urgent(earlier[-1]):
        yield (
            f"Create {named(raised)} by cudaStreamCreateWithPriority, non-blocking and with "
            f"priority -1. The default stream will not do."
        )
    if lowered := (urgent(earlier[-1]) & used) - urgent(after):
        yield f"Create {named(lowered)} with the default priority."


def _rows(before: Listing, after: Listing) -> Iterator[str]:
    old, new = ({call.op.piece_of for call in step.calls} for step in (before, after))
    if new - old - {None}:
        yield "The rows are rank 0's. Other ranks cut as many from each end of their own."


def _values(after: Listing) -> Iterator[str]:
    if any(call.kind == "host" and call.op.value_for for call in after.calls):
        yield (
            "At each value_for_KERNEL, copy the number that the kernel takes by value into a "
            "variable of its own, and pass that at the launch."
        )


def _events(earlier: Sequence[Listing], after: Listing) -> Iterator[str]:
    known = {call.event for step in earlier for call in step.calls}
    if new := [call.event for call in after.calls if call.event and call.event not in known]:
        names = _some(new, f"the {len(new)} new events")
        yield f"Create {names} with cudaEventDisableTiming."


def _pinned_memory(edited: Sequence[Listing], after: Listing) -> Iterator[str]:
    known = {name for step in edited for name in _overlapped_copies(step)}
    if new := [name for name in _overlapped_copies(after) if name not in known]:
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


def _tags(structure: Structure, before: Listing, after: Listing) -> Iterator[str]:
    """Any two messages may go to one peer, on some count of ranks."""

    def posts(step: Listing, transfer: str) -> dict[str, Op]:
        ops = {op.name: op for op in structure.active_ops(step.schedule.choices)}
        found = (ops[name] for name in step.schedule.order)
        return {
            op.message or "": op for op in found if op.kind == "post" and op.transfer == transfer
        }

    old_sends, old_receives = list(posts(before, "send")), list(posts(before, "recv"))
    sends, receives = posts(after, "send"), list(posts(after, "recv"))
    if (old_sends, old_receives) == (list(sends), receives):
        return
    reordered = {
        *_reordered(old_sends, list(sends)),
        *_reordered(old_receives, receives),
        *_reordered(list(sends), receives),
    }
    if names := sorted(request_name(op) for message, op in sends.items() if message in reordered):
        yield (
            f"Give {_some(names, 'all sends')} distinct tags, and their receives too: the posts "
            f"change order, and messages with one tag and peer are matched in order."
        )


def _collectives(before: Listing, after: Listing) -> Iterator[str]:
    def collective(call: Call) -> bool:
        if call.kind not in ("start", "complete", "blocking"):
            return False
        transfer = call.op.transfer_kind
        return transfer.fenced or (transfer.family == "collective" and call.kind != "complete")

    old, new = ([call for call in step.calls if collective(call)] for step in (before, after))
    if [call.text for call in old] != [call.text for call in new] and new:
        yield (
            "Make this edit on every rank: all must call the collectives in this order, and a "
            "blocking one does not match a non-blocking one."
        )
    windows = {call.op.message for call in after.calls if _is_one_sided(call)}
    if len(windows) > 1:
        yield "Each get and put needs a window of its own, so that its wait completes no other."


def _is_one_sided(call: Call) -> bool:
    return call.kind == "start" and call.op.transfer_kind.family == "one-sided"


def _reordered(one: Sequence[str], other: Sequence[str]) -> list[str]:
    """The stretch of their common items outside which the two orders agree."""
    common = set(one) & set(other)
    one, other = ([item for item in each if item in common] for each in (one, other))
    places = [n for n, (a, b) in enumerate(zip(one, other, strict=True)) if a != b]
    return list(one[places[0] : places[-1] + 1]) if places else []


def _some(names: Sequence[str], all_of_them: str) -> str:
    return listing(names) if len(names) <= _MOST_NAMED else all_of_them
