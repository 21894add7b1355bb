"""Slow and plain answers to what the space and the checker work out cleverly."""

from collections import defaultdict

from dse.space.checker import violations


def can_race(structure, schedule):
    """Try every interleaving of the host and the streams, as CUDA would allow them."""
    steps = schedule.steps
    needs = defaultdict(set)
    position = {step.op: index for index, step in enumerate(steps) if step.op}
    for edge in structure.active_edges(schedule.choices):
        needs[position[edge.after]].add(position[edge.before])
    awaited, latest = {}, {}
    for index, step in enumerate(steps):
        if step.kind == "record":
            latest[step.event] = index
        elif step.kind != "run":
            awaited[index] = latest[step.event]

    start = (0, frozenset())
    states, todo = {start}, [start]
    while todo:
        issued, done = todo.pop()
        if issued == len(steps) and not done >= set(position.values()):
            return True
        heads = {}
        for index in range(issued):
            if index not in done:
                heads.setdefault(steps[index].stream, index)
        moves = [(index, issued) for index in heads.values()]
        following = []
        if issued < len(steps) and steps[issued].stream is None:
            moves.append((issued, issued + 1))
        elif issued < len(steps):
            following.append((issued + 1, done))
        for index, then_issued in moves:
            if index in awaited and awaited[index] not in done:
                continue
            if not needs[index] <= done:
                return True
            following.append((then_issued, done | {index}))
        todo += [state for state in following if state not in states]
        states.update(following)
    return False


def hangs(structure, schedule, ranks=3):
    """Run one order on a ring of ranks, where a send completes only once it is received."""
    ops = {op.name: op for op in structure.active_ops(schedule.choices)}
    queues = [[ops[name] for name in schedule.order] for _ in range(ranks)]
    posted = set()

    def advance(rank):
        if not queues[rank]:
            return False
        op = queues[rank][0]
        if op.kind == "wait":
            sender = rank if op.transfer == "send" else (rank - 1) % ranks
            ends = {(sender, op.message, "send"), ((sender + 1) % ranks, op.message, "recv")}
            if not ends <= posted:
                return False
        if op.kind == "post":
            posted.add((rank, op.message, op.transfer))
        queues[rank].pop(0)
        return True

    while any(advance(rank) for rank in range(ranks)):
        pass
    return any(queues)


def removable_syncs(structure, schedule):
    """The indices of the sync steps without any one of which the schedule is still safe."""
    steps = schedule.steps
    return [
        index
        for index, step in enumerate(steps)
        if step.kind != "run"
        and not violations(structure, schedule._replace(steps=steps[:index] + steps[index + 1 :]))
    ]
