"""Features in a program's own names. Each wording is true of every schedule that it is said of."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import product

from dse.core.schedule import Value
from dse.core.structure import KEPT, WHOLE, Structure
from dse.features.keys import (
    DECISION_KINDS,
    Answer,
    Key,
    Moment,
    accepts,
    can_tie,
    groups_of,
    moments_of,
)
from dse.features.presence import Presence

# A group's moment, said of the earlier and of the later side of "before".
_EARLIER = {"first": "the first {}", "last": "every {}"}
_LATER = {"first": "the first {}", "last": "the last {}"}
_MOST_LISTED = 3
_LATE = "make the host wait for each event only just before the call that needs it"
_EAGER = "issue all that is ready before each wait, and wait for a message only as a last resort"


class Wording:
    """The words for the features of one program."""

    def __init__(self, structure: Structure) -> None:
        self._presence = Presence(structure)
        self._ops, self._groups = structure.ops, groups_of(structure)
        self._on_streams = {op.name for op in structure.ops if op.on_stream}
        self._decisions = {decision.name: decision for decision in structure.decisions}
        self._priorities = {op.priority for op in structure.ops}

    def text(self, key: Key, truth: bool) -> str:
        match key:
            case ("before", *_):
                return self._order(key, truth)
            case ("next", *_):
                first, second = moments_of(key)
                verb = "launch" if self._launched(second) else "call"
                pair = f"{_noun(second, _LATER)} right after {_noun(first, _LATER)}"
                return f"{verb} {pair}" if truth else f"avoid {verb}ing {pair}"
            case ("same_stream", op, other):
                if truth:
                    return f"put {op} and {other} on the same stream"
                proviso = self._if_on_streams(Moment("record", op), Moment("record", other))
                return f"put {op} and {other} on different streams{proviso}"
            case ("shares", group, part, op):
                inside, outside = ("every", "some") if part == "all" else ("some", "every")
                if truth:
                    return f"put {inside} {group} on the stream of {op}"
                proviso = self._if_on_streams(Moment("record", op), Moment("record", group, "last"))
                return f"keep {outside} {group} off the stream of {op}{proviso}"
            case ("alone", op):
                return f"{'put' if truth else 'avoid putting'} {op} on a stream of its own"
            case ("late_waits",):
                return _LATE if truth else "make the host wait for some event earlier than it must"
            case ("eager",):
                return _EAGER if truth else "hold back some op that is ready until after a wait"
            case ("waits", op, waiter):
                return f"{'make' if truth else 'avoid making'} {waiter}'s stream wait for {op}"
            case ("spread", group, count):
                subject = f"put the {_plural(group)} on" if group else "use"
                return f"{subject} {_bound(count, truth, 'stream')}"
            case ("syncs", kind, count):
                waiter = "the host" if kind == "host_wait" else "streams"
                return f"make {waiter} wait for {_bound(count, truth, 'event')}"
        return self._decided([(key, truth)])

    def topic(self, key: Key) -> str:
        """What a feature asks about, with neither answer favoured. Empty for a sync's place."""
        match key:
            case ("same_stream", op, other):
                return f"whether {op} and {other} share a stream"
            case ("shares", group, _, op):
                return f"how many of the {group} ops share a stream with {op}"
            case ("spread", group, _):
                return f"how many streams {f'the {group} ops use' if group else 'are used'}"
            case ("before" | "next", *_) if all(each.kind == "run" for each in moments_of(key)):
                names = sorted(f"the {m.name} ops" if m.rank else m.name for m in moments_of(key))
                return f"the order of {listing(names)}"
            case (kind, name, *_) if kind in DECISION_KINDS:
                if self._is_action(name):
                    return f"whether to {self.settings({name: self._decisions[name].values[-1]})}"
                return f"the value of {name}"
        return ""

    def ops(self, key: Key) -> set[str]:
        """The ops that a feature mentions, with the members of any group."""
        if key[0] in ("before", "next"):
            named = (op for each in moments_of(key) for op in (*self._members(each), each.waiter))
            return set(named) - {""}
        if key[0] in ("same_stream", "alone", "waits"):
            return set(key[1:])
        if key[0] in ("shares", "spread"):
            return {*self._groups.get(key[1], ()), *key[3:]}
        op = self._decisions[key[1]].op if key[0] in DECISION_KINDS else None
        return {op} if op else set()

    def lines(self, conditions: Sequence[Answer]) -> list[str]:
        """Conditions that hold together, merged where one line reads better than several."""
        orders = {answer: pair for answer in conditions if (pair := self._plain_order(*answer))}
        left = dict.fromkeys(conditions)
        lines = []
        while left:
            key, truth = answer = next(iter(left))
            pairs = list(_order_with_stream(left, orders))
            if key[0] in DECISION_KINDS:
                used = [a for a in left if a[0][0] in DECISION_KINDS and a[0][1] == key[1]]
                lines.append(self._decided(used))
            elif own := [pair for pair in pairs if answer in pair]:
                used = list(own[0])
                order, (_, together) = used
                streams = "the same stream" if together else "different streams"
                lines.append(f"{self.text(*order)}, on {streams}")
            elif answer in orders and orders[answer][1].kind == "run":
                first = orders[answer][0]
                taken = {order for order, _ in pairs}
                alike = [a for a in left if a in orders and a not in taken]
                used = [a for a in alike if orders[a][0] == first and orders[a][1].kind == "run"]
                lines.append(self._sequence(first, [orders[a][1] for a in used]))
            else:
                used = [answer]
                lines.append(self.text(key, truth))
            for spent in used:
                del left[spent]
        return lines

    def settings(self, values: Mapping[str, Value]) -> str:
        """The instruction to make some decisions."""
        objects: dict[str, list[str]] = {}
        for name, value in values.items():
            verb, rest = self._instruction(name, value)
            objects.setdefault(verb, []).append(rest)
        return ", and ".join(f"{verb} {listing(each)}" for verb, each in objects.items())

    def _is_action(self, name: str) -> bool:
        """Whether dse named the decision, so that its name and values mean little to the user."""
        decision = self._decisions[name]
        return name in self._priorities or bool(decision.cuts) or decision.of_syncs

    def _instruction(self, name: str, value: Value) -> tuple[str, str]:
        """A verb, and what follows it."""
        decision = self._decisions[name]
        if decision.op:
            return "use", f"the {shown(value)} kernel for {decision.op}"
        if name in self._priorities:
            return "give", f"the stream of {name.removeprefix('priority of ')} {value} priority"
        if decision.cuts and value == WHOLE:
            return "launch", f"{decision.cuts} whole"
        if decision.cuts:
            return "launch", f"the edge rows of {decision.cuts} apart from the rest"
        if decision.of_syncs:
            places = (op.source for op in self._ops if op.source and (name, KEPT) in op.when)
            place = next(places, None)
            return "keep" if value == KEPT else "delete", f"the sync at {place}" if place else name
        return "set", f"{name} to {shown(value)}"

    def _plain_order(self, key: Key, truth: bool) -> tuple[Moment, Moment] | None:
        """The earlier and the later moment, if the answer says that both happen and are apart."""
        if key[0] != "before":
            return None
        first, second = moments_of(key)
        if truth:
            return first, second
        certain = self._presence.certain(first) and self._presence.certain(second)
        return (second, first) if certain and not can_tie(first, second) else None

    def _sequence(self, first: Moment, later: Sequence[Moment], link: str = "before") -> str:
        """One moment ahead of others, which are all of one kind."""
        subject, kind = _noun(first, _EARLIER), later[0].kind
        before_member = any(Moment("run", op) in later for op in self._members(first))
        if before_member and (first.kind, first.rank) == ("run", "last"):
            subject = f"every other {first.name}"
        objects = listing([_noun(moment, _LATER) for moment in later], "and")
        verb = "launch" if self._launched(first) else "call"
        head = {
            "run": f"{verb} {subject}",
            "record": f"record the event for {subject}",
            "host_wait": f"make the host wait for {subject}",
            "stream_wait": f"make {first.waiter}'s stream wait for {subject}",
        }[first.kind]
        state = "launched" if all(map(self._launched, later)) else "called"
        several = len(later) > 1
        tail = {
            "run": f"{objects} {'are' if several else 'is'} {state}",
            "record": f"the event for {objects} is recorded",
            "host_wait": f"{'it' if first.kind == kind else 'the host'} waits for {objects}",
            "stream_wait": f"{later[0].waiter}'s stream waits for {objects}",
        }[kind]
        return f"{head} {link} {objects if first.kind == kind == 'run' else tail}"

    def _decided(self, conditions: Sequence[Answer]) -> str:
        """What some conditions on one decision leave of its values."""
        name = conditions[0][0][1]
        decision = self._decisions[name]

        def allowed(value: Value | None) -> bool:
            return all(accepts(key, value) == truth for key, truth in conditions)

        left = [value for value in decision.values if allowed(value)]
        if not left:
            return f"{name} is unused"
        low, high = decision.values.index(left[0]), decision.values.index(left[-1])
        a_range = decision.ordered and high - low == len(left) - 1
        few_left_out = len(decision.values) - len(left) < _MOST_LISTED
        is_action = self._is_action(name)
        if is_action and len(left) == 1:
            text = self.settings({name: left[0]})
        elif decision.op:
            text = f"{decision.op} uses the {listing(map(shown, left), 'or')} kernel"
        elif not a_range and few_left_out and len(left) > _MOST_LISTED:
            others = (value for value in decision.values if value not in left)
            text = f"{name} is anything but {listing(map(shown, others), 'or')}"
        elif not a_range or len(left) == 1 or isinstance(left[0], str | tuple):
            text = f"{name} is {listing(map(shown, left), 'or')}"
        elif left[-1] == decision.values[-1]:
            text = f"{name} is at least {shown(left[0])}"
        elif left[0] == decision.values[0]:
            text = f"{name} is at most {shown(left[-1])}"
        else:
            text = f"{name} is from {shown(left[0])} to {shown(left[-1])}"
        if allowed(None) and not self._presence.always_made(name):
            text += ", or that choice is unused" if decision.op or is_action else ", or unused"
        return text

    def _order(self, key: Key, truth: bool) -> str:
        first, second = moments_of(key)
        if truth:
            return self._sequence(first, [second])
        text = self._sequence(
            second, [first], "no later than" if can_tie(first, second) else "before"
        )
        doubtful = [moment for moment in (first, second) if not self._presence.certain(moment)]
        if len(doubtful) != 1:
            return f"{text}, if both happen" if doubtful else text
        if doubtful[0].kind == "stream_wait":
            return f"{text}, or never" if doubtful[0] == second else f"{text}, if it does"
        where = "" if doubtful[0].kind == "run" else " on a stream"
        subject = f"any {doubtful[0].name}" if doubtful[0].rank else doubtful[0].name
        return f"{text}, if {subject} runs{where}"

    def _if_on_streams(self, *events: Moment) -> str:
        """Only an op on a stream has an event."""
        return "" if all(map(self._presence.certain, events)) else ", if both run on a stream"

    def _launched(self, moment: Moment) -> bool:
        return not self._on_streams.isdisjoint(self._members(moment))

    def _members(self, moment: Moment) -> list[str]:
        return self._groups.get(moment.name, []) if moment.rank else [moment.name]


def _noun(moment: Moment, forms: dict[str, str]) -> str:
    return forms[moment.rank].format(moment.name) if moment.rank else moment.name


def _bound(count: int, truth: bool, noun: str) -> str:
    """Either answer to "are there at least so many?"."""
    side, limit = ("at least", count) if truth else ("at most", count - 1)
    return f"{side} {limit} {noun}{'' if limit == 1 else 's'}"


def _order_with_stream(
    answers: Collection[Answer], orders: Mapping[Answer, tuple[Moment, Moment]]
) -> Iterator[tuple[Answer, Answer]]:
    """Pairs of answers that give the launch order and the streams of the same two ops."""
    for order, streams in product(answers, repeat=2):
        launches = {Moment("run", op) for op in streams[0][1:]}
        if streams[0][0] == "same_stream" and set(orders.get(order, ())) == launches:
            yield order, streams


def listing(words: Iterable[str], link: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {link} {last}" if others else last


def _plural(group: str) -> str:
    return f"{group} ops" if group.endswith(("s", "x", "y", "h")) else f"{group}s"


def shown(value: Value) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value)
