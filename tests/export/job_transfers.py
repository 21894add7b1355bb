"""An exported module moves the right data, given what its comments ask for."""

import sys
from unittest.mock import MagicMock

import numpy as np

import dse
from dse import mpi
from dse.export import export
from dse.program.planning.plan import finish
from dse.program.ranks.agreement import agree
from tests.execute.transfers import schedule_of
from tests.export.records import drawn, record_of

sys.modules["cupy"] = MagicMock()
world = mpi.api().COMM_WORLD
me, other = world.rank, 1 - world.rank
alone = world.Split(0 if me else mpi.api().UNDEFINED)
arrays = {name: np.arange(3.0) + 10 * me for name in ("x", "inbox", "joined", "got", "total")}

p = dse.Program("kinds")
x, inbox, joined, got, total = p.inputs(**arrays)
p.wait(p.gatherv(x.part("own", slice(me + 1)), joined, [1, 2], root=1), p.barrier())
p.wait(p.get(x, got, other), p.put(x, inbox, other), p.allreduce(total, total, comm=alone))
module = {}
exec(export(drawn(agree(finish(p, "none", world), world).structure), "python", 0), module)

exposed, open_to_puts = (mpi.api().Win.Create(arrays[name], comm=world) for name in ("x", "inbox"))
exposed.Lock_all()
transfers = {
    "post_gatherv": (arrays["x"][: me + 1], [arrays["joined"], [1, 2]], 1),
    "post_barrier": (),
    "post_get": (exposed, [(arrays["got"], other)]),
    "post_put": (open_to_puts, [(arrays["x"], other)]),
    "post_allreduce": (alone, mpi.api().IN_PLACE, arrays["total"], mpi.api().SUM),
}
module["prepare"](world, {}, transfers)()
exposed.Unlock_all()
exposed.Free()
open_to_puts.Free()
assert arrays["joined"].tolist() == [[0, 1, 2], [0, 10, 11]][me]
assert arrays["got"].tolist() == arrays["inbox"].tolist() == [10 * other + n for n in range(3)]
assert arrays["total"].tolist() == arrays["x"].tolist()

p = dse.Program("as written")
x, got, total = p.inputs(x=arrays["x"], got=np.zeros(3), total=np.zeros(3))
p.allow_polling()
request = p.barrier()
p.copy("work", x, total)
p.synchronize()
p.wait(request)
p.exchange(x, got, to=other, source=other, blocking=True)
p.allreduce(got, total, blocking=True)
structure = agree(finish(p, "none", world), world).structure
exec(export(record_of(structure, [schedule_of(structure)]), "python", 0), module)

runtime = sys.modules["cupy"].cuda.runtime
runtime.eventQuery.side_effect = [600, 600, 0]
comm = MagicMock(wraps=world)
got, total = np.zeros((2, 3))
transfers = {
    "post_barrier": (),
    "post_send": (arrays["x"], other, 5),
    "post_recv": (got, other, 5),
    "post_allreduce": (got, total, mpi.api().SUM),
}
iteration = module["prepare"](comm, {"work": lambda: None}, transfers)
runtime.deviceSynchronize.reset_mock()
iteration()
made = [name for name, *_ in comm.method_calls]
assert made == ["Ibarrier", "Iprobe", "Iprobe", "Sendrecv", "Allreduce"]
assert runtime.deviceSynchronize.call_count == 1
assert total.tolist() == [10, 12, 14]
