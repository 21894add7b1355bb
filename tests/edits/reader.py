"""Does what an edit says, knowing only its words and the program. It shares no code with dse's."""

import re

import networkx as nx

_SHIFT = re.compile(
    r"(?P<looped>in each iteration, )?move (?P<what>.+?)(?P<along>, with what [^,]+,)? "
    r"(?P<way>up to just before|down to just after) (?P<where>.+?)( \(.+?\))?"
    r"(, and (?P<also>put .+))?"
)


class Reader:
    def __init__(self, structure, schedule, early=()):
        self.structure, self.decisions = structure, schedule.decisions
        self.order, self.early = list(schedule.order), set(early)
        self.streams = {s.op: s.stream for s in schedule.steps if s.op and s.stream is not None}

    @property
    def launches(self):
        names = list(dict.fromkeys(self.streams[op] for op in self.order if op in self.streams))
        return [
            (op, names.index(self.streams[op]) if op in self.streams else None) for op in self.order
        ]

    @property
    def graph(self):
        return self.structure.graph(self.decisions)

    def apply(self, edit):
        for text in re.split(r"; (?:at [^,]+, )?", edit.removeprefix("redo the syncs: ")):
            if text.startswith("move each"):
                self._hug(text.split()[2], "up to" in text)
            elif found := _SHIFT.fullmatch(text):
                self._shift(found)
            elif found := re.fullmatch(r"put (.+) on (?:\w+ new stream|the stream of (.+))", text):
                stream = self.streams[found[2]] if found[2] else object()
                self.streams |= dict.fromkeys(self._named(found[1]), stream)
            elif found := re.fullmatch(r"deal the (.+) ops out over the first (\d+) (.+)", text):
                self._deal(self._named(found[1]), int(found[2]), "follow" in found[3])
            elif found := re.fullmatch(
                r"record (?:every event|the event for (.+?)) (right|just).+", text
            ):
                every = (op.name for op in self.structure.ops if op.on_stream)
                ops = set(self._named(found[1]) if found[1] else every)
                self.early = self.early | ops if found[2] == "right" else self.early - ops
            else:
                self._decide(text)
        return self

    def _named(self, words, iteration=None):
        nouns = re.split(
            ", | and ", re.sub("^(every( later| earlier)?|each|the first|the last) ", "", words)
        )
        ops = {op.name: op for op in self.structure.active_ops(self.decisions)}

        def meant(op):
            names = {op.name, op.name.split("@")[0], op.group, f"{op.kind} op of {op.source}"}
            return names & set(nouns) and iteration in (None, op.iteration)

        found = [name for name in self.order if meant(ops[name])]
        assert found, words
        return found

    def _shift(self, found):
        up = found["way"].startswith("up")
        turns = range(self.structure.iterations(self.decisions)) if found["looped"] else [None]
        for turn in turns:
            ops, others = set(self._named(found["what"], turn)), self._named(found["where"], turn)
            if found["along"]:
                tied = nx.ancestors if up else nx.descendants
                ops = ops.union(*(tied(self.graph, op) for op in ops))
            order = self.order if up else self.order[::-1]
            place = order.index(others[0 if up else -1])
            order[place:] = sorted(order[place:], key=lambda op: op not in ops)
            self.order = order if up else order[::-1]
        if found["also"]:
            self.apply(found["also"])

    def _hug(self, noun, up):
        for op in self._named(noun)[:: -1 if up else 1]:
            if tied := list(self.graph.pred[op] if up else self.graph.succ[op]):
                self.order.remove(op)
                places = [self.order.index(other) for other in tied]
                self.order.insert(max(places) + 1 if up else min(places), op)

    def _deal(self, ops, count, with_followers):
        self.streams = {op: stream for op, stream in self.launches if stream is not None}
        dealt = {op: turn % count for turn, op in enumerate(ops)}
        for op in self.order if with_followers else ():
            earlier = [other for other in self.order if other in dealt and op in self.graph[other]]
            if earlier and op in self.streams:
                dealt.setdefault(op, dealt[earlier[-1]])
        self.streams |= dealt

    def _decide(self, text):
        made = dict(self.decisions)
        for decision in self.structure.decisions:
            for value in decision.values:
                said = {True: "on", False: "off"}[value] if isinstance(value, bool) else value
                phrases = (
                    f"the {said} kernel for {decision.op}",
                    f"{decision.name} to {said}",
                    f"the stream of {decision.name.removeprefix('priority of ')} {said} priority",
                )
                if any(re.search(rf" {re.escape(each)}(,| and|$)", text) for each in phrases):
                    made[decision.name] = value
        assert made != self.decisions, text
        self.decisions = self.structure.complete(made)
        ops = self.structure.active_ops(self.decisions)
        self.order = [name for name in self.order if name in {op.name for op in ops}]
        self.streams = {op.name: self.streams.get(op.name, 0) for op in ops if op.on_stream}
        for place, op in enumerate(ops):
            if op.name not in self.order:
                self.order.insert(place and self.order.index(ops[place - 1].name) + 1, op.name)
