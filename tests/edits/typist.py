"""An engineer who types a report's diffs in. It knows the printed text and its own program.

It shares no code with `dse.edits`.
"""

import re
from collections import defaultdict
from itertools import count, product
from typing import NamedTuple

from dse.core.structure import POLLING
from dse.features.wording import shown

CLOSING = " before the next step"
_FOLD = re.compile(r". \.\.\. (?:that line|those (\d+) lines) (\d+) more times, for (.+) to (.+)")


class PrintedEdit(NamedTuple):
    summary: str
    diff: list
    notes: str


class Act(NamedTuple):
    """What a line of code does. `op` is the post, for any transfer."""

    kind: str
    op: str | None = None
    stream: int | None = None
    event: object = None


def edits_in(text):
    edits = []
    for paragraph in re.findall(r"^  \d\. .*?(?=\n\n|\n?\Z)", text, re.MULTILINE | re.DOTALL):
        summary, diff, notes = [], [], []
        for line in paragraph.splitlines():
            if line.startswith(" " * 11):
                diff[-1] += " " + line.strip()
            elif line.startswith(" " * 7):
                diff.append(line[7:])
            else:
                (notes if diff else summary).append(line[5:])
        edits.append(PrintedEdit(" ".join(summary), diff, " ".join(notes)))
    return edits


def request(op):
    return re.sub(f"(post|wait)_(?={op.transfer})", "", op.name, count=1)


def _words(line):
    return " ".join(line.split())


def _call(line):
    """Without the decisions that a line may state, which one's own code does not spell out."""
    return re.sub(r",? with .*", "", _words(line))


class Typist:
    def __init__(self, structure, code=None, decisions=None):
        """With no `code`, it starts from the program as written, with the fewest syncs."""
        self.structure = structure
        self.decisions = structure.complete(decisions)
        self.code = [_words(line) for line in code] if code else list(self._as_written())
        self.streams = set(re.findall(r"stream \d+", " ".join(self.code))) or {"stream 0"}
        self.events = set(re.findall(r"cudaEventRecord\((.+)\)", "\n".join(self.code)))
        self.urgent = {re.search(r"stream \d+", c)[0] for c in self.code if "high priority" in c}
        sends, receives = (self._messages(transfer) for transfer in ("send", "recv"))
        self.tagged = set() if sends == receives else set(sends)  # The others share one tag.

    @property
    def ops(self):
        return {op.name: op for op in self.structure.active_ops(self.decisions)}

    def tag(self, message):
        messages = list(dict.fromkeys(op.message for op in self.structure.ops))
        return 1 + messages.index(message) if message in self.tagged else 0

    def type_in(self, edit):
        old, self.code = self.code, []
        skipping = False
        for line in self._unfolded(edit.diff):
            mark, text = line[0], _words(line[2:])
            if text == "...":
                skipping = True
            elif mark == "+":
                assert not skipping, f"Nothing says where {text} goes."
                self.code.append(text)
            elif text.endswith(CLOSING) and not old:  # The loop has never had that wait.
                if mark == " " and "End each step" in edit.notes:
                    self.code.append(text)
            else:
                while skipping and _call(old[0]) != _call(text):
                    self.code.append(old.pop(0))
                skipping = False
                assert _call(old.pop(0)) == _call(text), f"The code has no {text} here."
                if mark == " ":
                    self.code.append(text)
        assert skipping or not old, f"The diff does not know of {old}."
        self.code += old
        self._decide()
        self._heed(edit.notes)

    def acts(self):
        """Uses of a stream or an event that no note asked for are errors."""
        for line in self.code:
            for act in self._acts(line, self.ops):
                assert act.stream is None or f"stream {act.stream}" in self.streams, line
                assert act.event is None or act.event in self.events, line
                yield act

    def _as_written(self):
        graph, ops = self.structure.graph(self.decisions), self.ops
        blocking = {group[-1]: group for group in self.structure.blocking_groups(self.decisions)}
        running = set()
        for name, op in ops.items():
            if op.blocking and name not in blocking:
                continue
            needed = {before for each in blocking.get(name, [name]) for before in graph.pred[each]}
            if op.kind == "sync":
                running.clear()
            elif not op.on_stream and running & needed:
                running.clear()
                yield "cudaStreamSynchronize(stream 0)"
            if op.on_stream:
                running.add(name)
            yield from _lines_of(op, [ops[each] for each in blocking.get(name, ())])

    def _messages(self, transfer):
        posts = [self.ops[act.op] for act in self.acts() if act.kind == "start"]
        return [op.message for op in posts if op.transfer == transfer]

    def _unfolded(self, diff):
        lines = []
        for line in diff:
            if not (fold := _FOLD.fullmatch(line)):
                lines.append(line)
                continue
            size, times = int(fold[1] or 1), int(fold[2])
            pattern = [self._member(each) for each in lines[-size:]]
            stride = len({endings[place] for _, endings, place in pattern if endings})
            for turn in range(1, times + 1):
                for text, endings, place in pattern:
                    if endings:
                        last = endings[place + turn * stride]
                        text = text.replace(endings[place], last)
                    lines.append(text)
            assert last.lstrip("_") == fold[4]
        return lines

    def _member(self, line):
        """A line, what the names in its op's group end in, and that op's place among them."""
        names = re.findall(r"[^\s(),]+", line[2:].replace("_done", " "))
        for op in self.structure.ops:
            if op.group and (request(op) if op.transfer else op.piece_of or op.name) in names:
                group = dict.fromkeys(o.name for o in self.structure.ops if o.group == op.group)
                endings = [name.removeprefix(op.group) for name in group]
                if op.name.startswith(op.group):
                    return line, endings, list(group).index(op.name)
        return line, None, None

    def _decide(self):
        """Take what the lines state, and the nearest choices under which the ops are those."""
        made, text = dict(self.decisions), "\n".join(self.code)
        open_choices = {}
        for decision in self.structure.decisions:
            name = re.escape(decision.name)
            for value in decision.values:
                said = re.escape(shown(value))
                kernel = rf"^{re.escape(decision.op or '')}(@\d+)?[ (].*with the {said} kernel"
                if re.search(kernel if decision.op else rf"with {name} = {said}(,|$)", text, re.M):
                    made[decision.name] = value
                    break
            else:
                if decision.kind == "choice" and not decision.op:
                    open_choices[decision.name] = decision.values
        tried = (dict(zip(open_choices, v, strict=True)) for v in product(*open_choices.values()))
        for choices in sorted(tried, key=lambda each: len(each.items() - made.items())):
            self.decisions = self.structure.complete(made | choices)
            if self._issues_every_op():
                break
        else:
            raise AssertionError(f"No alternative has just these ops:\n{text}")
        for op in self.ops.values():
            if op.priority:
                raised = re.search(rf"^{re.escape(_subject(op))} .*at high priority", text, re.M)
                self.decisions[op.priority] = "high" if raised else "normal"
        self.decisions.pop(POLLING, None)

    def _issues_every_op(self):
        ops = self.ops
        try:
            issued = [act for line in self.code for act in self._acts(line, ops) if act.op]
        except LookupError:
            return False
        syncs = sorted(op.source for op in ops.values() if op.kind == "sync")
        kept = sorted(line.partition(" at ")[2] for line in self.code if "cudaDevice" in line)
        return len(issued) + len(kept) == len(ops) and syncs == kept

    def _heed(self, notes):
        for names in re.findall(r"Create ([^.]+?) with cudaStreamNonBlocking", notes):
            self.streams.update(re.findall(r"stream \d+", names))
        for names in re.findall(r"Create ([^.]+?) by cudaStreamCreateWithPriority", notes):
            self.urgent.update(re.findall(r"stream \d+", names))
        for names in re.findall(r"Create ([^.]+?) with the default priority", notes):
            self.urgent.difference_update(re.findall(r"stream \d+", names))
        if found := re.search(r"Create ((?!Create).)+? with cudaEventDisableTiming", notes):
            recorded = re.findall(r"cudaEventRecord\((.+)\)", "\n".join(self.code))
            named = re.findall(r"[^\s,]+", found[0])
            self.events.update(recorded if "new events" in found[0] else named)
        if found := re.search(r"Give (.+?) distinct tags", notes):
            named = re.findall(r"[^\s,]+", found[1])
            sends = (op for op in self.ops.values() if op.transfer == "send")
            self.tagged |= {op.message for op in sends if "all" in named or request(op) in named}
        if found := re.search(r"End each step with (.+?), or the next", notes):
            for wait in re.findall(r"cuda\w+\(.+?\)", found[1]):
                if wait + CLOSING not in self.code:
                    self.code.append(wait + CLOSING)

    @staticmethod
    def _acts(line, ops):
        on = int(found[1]) if (found := re.search(r"stream (\d+)", line)) else None
        posts = {request(op): name for name, op in ops.items() if op.kind == "post"}
        wait = "poll" if line.startswith("while") else "host_wait"
        if line.startswith("cudaDeviceSynchronize"):
            return [Act("synchronize")]
        if re.search(r"cudaStream(Synchronize|Query)", line):
            return [Act(wait, stream=on)]
        if found := re.search(r"cudaEvent(?:Synchronize|Query)\((.+?)\)", line):
            return [Act(wait, event=found[1])]
        if found := re.match(r"cuda(EventRecord|StreamWaitEvent)\((.+)\) on", line):
            return [Act("record" if "Record" in found[1] else "stream_wait", None, on, found[2])]
        if found := re.match(r"(?:MPI_Win_fence\(\), )?MPI_(\w+)\((.+?)\)", line):
            names = [posts[name] for name in found[2].split(", ")]
            starts, waits = ([Act(kind, name) for name in names] for kind in ("start", "complete"))
            if found[1].startswith(("Wait", "Win_")):
                return waits
            return starts if re.match("I|Get|Put", found[1]) else starts + waits
        subjects = {_subject(op): name for name, op in ops.items()}
        return [Act("run", subjects[re.match(r"(.+?) on (stream|the host)", line)[1]], on)]


def _subject(op):
    if op.rows:
        return f"{op.piece_of or op.name}(rows {op.rows[0]}:{op.rows[1]})"
    return f"cudaMemcpyAsync({op.name})" if op.kind == "copy" else op.name


def _lines_of(op, blocking):
    if op.blocking == "Sendrecv":
        yield f"MPI_Sendrecv({request(blocking[0])}, {request(blocking[1])})"
    elif blocking:
        yield from (
            f"MPI_{each.blocking}({request(each)})" for each in blocking if each.kind == "wait"
        )
    elif op.kind == "sync":
        yield f"cudaDeviceSynchronize() at {op.source}"
    elif not op.transfer:
        yield f"{_subject(op)} on {'stream 0' if op.on_stream else 'the host'}"
    elif op.transfer in ("get", "put"):
        opening = f"MPI_Win_fence(), MPI_{op.transfer.title()}"
        yield f"{opening if op.kind == 'post' else 'MPI_Win_fence'}({request(op)})"
    elif op.transfer == "passive_get":
        yield f"MPI_{'Get' if op.kind == 'post' else 'Win_flush_all'}({request(op)})"
    else:
        yield f"MPI_{'I' + op.transfer if op.kind == 'post' else 'Wait'}({request(op)})"


def effects(acts):
    """Each op in order, with its stream and what is complete for it and for the host; then the end.

    Two steps with equal effects overlap the same work, whatever their events are called.
    """
    done, events, streams = defaultdict(frozenset), {}, defaultdict(count().__next__)
    found, polled = [], False
    for kind, op, stream, event in acts:
        if kind == "record":
            events[event] = done[stream] | done[None]
        elif kind == "stream_wait":
            done[stream] |= events[event]
        elif kind in ("host_wait", "poll"):
            done[None] |= done[stream] if event is None else events[event]
            polled = polled or kind == "poll"
        elif kind == "synchronize":
            done[None] = frozenset().union(*done.values())
        else:
            lane = None if stream is None else streams[stream]
            found.append((kind, op, lane, done[stream] | done[None], done[None], polled))
            done[stream] |= {(kind, op)}
            polled = False
    return [*found, done[None]]
