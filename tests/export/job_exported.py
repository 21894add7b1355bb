"""Export random schedules of the bundled programs, and run them with hooks of plain CuPy."""

from functools import partial

import cupy

from dse import mpi
from dse.execute.backends.base import Work
from dse.execute.backends.cuda import load
from dse.execute.cuda_source.kernel import Compiler
from dse.execute.transfers import flat
from dse.export import export
from dse.measure.checking.compared import checks_of
from dse.measure.checking.comparison import Start
from dse.program.buffers import Buffer
from dse.program.kernels import CudaSource, bind_function
from dse.program.parameters import Parameter
from dse.program.post import Post
from dse.program.statements import Copy, HostCall, Launch
from tests.execute.cuda.ranks import bench_of, bundled, report, varied_schedules, world
from tests.export.records import record_of

COMPILER = Compiler(int(cupy.cuda.Device().compute_capability))


def hook(statement, memory, decisions):
    """The op on whatever stream is current, as a user would write it."""

    def resolve(argument):
        if isinstance(argument, Buffer):
            return memory.array(argument)
        return decisions.get(argument.name) if isinstance(argument, Parameter) else argument

    action = statement.action
    if isinstance(action, Copy):
        return partial(copy, flat(memory, action.source), flat(memory, action.target))
    arguments = tuple(map(resolve, action.arguments))
    if isinstance(action, HostCall):
        return bind_function(action.function, arguments)
    given = action.kernels[decisions.get(statement.op.name)].cuda
    if not isinstance(given, CudaSource):
        return bind_function(given, arguments)
    work = Work(action.kernels[decisions.get(statement.op.name)], arguments, (), ())
    compiled = COMPILER.kernel(given)
    kernel = load(compiled, {}).get_function(compiled.symbol)
    typed = tuple(each[()] for each in compiled.arguments(work, []))
    return partial(kernel, (2,), (resolve(action.block),), typed)


def copy(source, target):
    def address(array):
        return array.data.ptr if isinstance(array, cupy.ndarray) else array.ctypes.data

    runtime, stream = cupy.cuda.runtime, cupy.cuda.get_current_stream()
    kind = (
        runtime.memcpyHostToDevice
        if isinstance(target, cupy.ndarray)
        else runtime.memcpyDeviceToHost
    )
    runtime.memcpyAsync(address(target), address(source), source.nbytes, kind, stream.ptr)


def transfer(statement, memory, tag):
    post = statement.action
    arrays = [flat(memory, each) for each in statement.reads + statement.writes]
    if statement.op.transfer == "allreduce":
        return (*arrays, getattr(mpi.api(), post.reduction.upper()))
    if statement.op.transfer == "bcast":
        return (*arrays, post.root)
    create = world().Send_init if statement.op.transfer == "send" else world().Recv_init
    # On two ranks a message has one peer.
    return [create(arrays[0], peer, tag) for peer, *_ in post.runs]


def problem_of(source, bench):
    """What is wrong with the answer that the exported module gives."""
    plan, memory, module = bench.plan, bench.memory, {}
    exec(source, module)
    choices = tuple(module["CHOICES"].items())
    statements = plan.active(choices)
    tags = list(dict.fromkeys(each.op.message for each in statements.values()))
    ops, transfers = {}, {}
    for name, each in statements.items():
        if isinstance(each.action, Launch | HostCall | Copy):
            ops[name] = hook(each, memory, module["CHOICES"] | module["PARAMETERS"])
        elif isinstance(each.action, Post):
            transfers[name] = transfer(each, memory, tags.index(each.op.message))
    iteration = module["prepare"](world(), ops, transfers)
    problems = []
    for _ in range(2):
        memory.poison()
        iteration()  # Nothing waits for the device after it.
        start = Start(bench)
        for check in checks_of(plan, choices, choices):
            if mismatch := start.mismatch(start.fetch(check)):
                problems.append(mismatch.words)
    for requests in transfers.values():
        for request in requests if isinstance(requests, list) else ():
            request.Free()
    return "".join(problems)


def run_case(case):
    with bench_of(lambda: bundled(case)) as (bench, space):
        record = record_of(space.structure, varied_schedules(space, 4))
        sources = [export(record, "python", index) for index in range(4)]
        run = partial(problem_of, bench=bench)
        right = [run(source) for source in sources]
        unsynced = run(sources[0].replace(".synchronize()", ""))
        bench.binder.backend.drain()
        return {"problems": right, "without host waits": unsynced}


report({case: run_case(case) for case in ("spmv", "halo", "cg", "pipeline")})
