"""Programs that could not be right are refused, with the lines at fault."""

import pytest

import dse
from dse.program.builder.recorder import MAX_STATEMENTS
from dse.program.planning.mistakes import MAX_OPS
from dse.program.planning.plan import finish
from tests.program.building import nothing, refused


def test_cycle(p, x, y, z):
    p.kernel("first", nothing, reads=x, writes=y)  # a
    p.kernel("second", nothing, reads=y, writes=z)  # b
    p.order("second", "first")  # c
    with refused(
        "These ops form a cycle, so none of them can start:\n"
        "  first ({a}) before second ({b}): second reads 'y', which first writes\n"
        "  second ({b}) before first ({a}): the program fixes this order at {c}"
    ):
        finish(p)


def test_order_that_would_deadlock_is_a_cycle(p, x, y):
    p.wait(*p.exchange(x, y, to=0, source=0))
    p.order("wait_send", "post_recv")
    with refused("wait_send can block until the peer reaches post_recv"):
        finish(p)


def test_read_before_write(p, x, y, z):
    p.kernel("early", nothing, reads=y, writes=z)  # a
    p.kernel("late", nothing, reads=x, writes=y)
    with refused("early ({a}) reads 'y', but nothing has written it."):
        finish(p)


def test_read_of_a_part_that_was_not_written(p, y, z):
    p.kernel("fill", nothing, writes=y.part("left", slice(2)))
    p.kernel("use", nothing, reads=y.part("right", slice(2, 4)), writes=z)  # a
    with refused("use ({a}) reads 'y[right]', but nothing has written it."):
        finish(p)


def test_read_of_what_only_one_alternative_writes(p, x, y, z):
    for way in p.alternatives("way", ["good", "bad"]):
        p.kernel("fill", nothing, reads=x, writes=y if way == "good" else z)
    p.kernel("use", nothing, updates=y)  # a
    with refused("use ({a}) reads 'y', but nothing has written it."):
        finish(p)


def test_mistake_among_too_many_alternatives_to_list(p, x, y):
    for number in range(30):
        for way in p.alternatives(f"way {number}", ["good", "other"]):
            p.kernel(f"k{number}", nothing, reads=y if (number, way) == (17, "other") else x)  # a
    with refused("k17 ({a}) reads 'y'"):
        finish(p)


def test_broadcast_of_nothing(p, y):
    p.wait(p.broadcast(y))  # a
    with refused("post_bcast ({a}) reads 'y', but nothing has written it."):
        finish(p)


def test_read_of_a_receive_in_flight(p, x, y, z):
    requests = p.exchange(x, y, to=0, source=0)  # a
    p.kernel("use", nothing, reads=y, writes=z)  # b
    p.wait(*requests)
    with refused(
        "use ({b}) reads 'y', but the receive posted at {a} is still in flight.\n"
        "Wait for the receive before this line."
    ):
        finish(p)


def test_write_to_a_send_in_flight(p, x, y):
    requests = p.exchange(x, y, to=0, source=0)  # a
    p.kernel("spoil", nothing, writes=x.part("end", slice(3, 4)))  # b
    p.wait(*requests)
    with refused("spoil ({b}) writes 'x[end]', but the send posted at {a} is still in flight."):
        finish(p)


def test_read_of_an_allreduce_in_flight(p, x, y, z):
    request = p.allreduce(x, y)  # a
    p.copy("use", y, z)  # b
    p.wait(request)
    with refused("use ({b}) reads 'y', but the allreduce posted at {a} is still in flight."):
        finish(p)


def test_post_never_waited_for(p, x, y):
    p.send(x, 0)  # a
    p.wait(p.receive(y, 0))
    with refused("post_send ({a}) is never waited for."):
        finish(p)


def test_post_waited_for_in_one_alternative_only(p, x, y):
    for way in p.alternatives("way", ["sum", "max"]):
        request = p.allreduce(x, y, op=way)  # a
    p.wait(request)
    with refused("post_allreduce ({a}) is never waited for."):
        finish(p)


def test_wait_for_the_post_of_a_rival_alternative(p, x, y):
    requests = []
    with refused("{b}: wait_allreduce waits for post_allreduce ({a}), which belongs to a rival"):
        for _ in p.alternatives("way", [1, 2]):
            requests.append(p.allreduce(x, y))  # a
            p.wait(requests[0])  # b


def test_post_waited_for_twice(p, x, y):
    request = p.allreduce(x, y)
    p.wait(request)  # a
    p.wait(request)  # b
    with refused("'wait_allreduce' is used at {a} and again at {b}."):
        finish(p)


def test_wait_for_another_programs_post(p, x):
    other = dse.Program("other")
    other.wait(p.broadcast(x))  # a
    with refused("wait_bcast ({a}) waits for a post of another program."):
        finish(other)


def test_wait_before_the_other_side_is_posted(p, x, y):
    p.wait(p.send(x, 0))  # a
    p.wait(p.receive(y, 0))  # b
    with refused("wait_send ({a}) can block for ever: its peer has yet to reach post_recv ({b})."):
        finish(p)


def test_send_with_no_receive(p, x):
    p.wait(p.send(x, 0, name="east"))  # a
    with refused("post_send_east ({a}) has no receive of the same name."):
        finish(p)


def test_duplicate_op(p, y, z):
    p.kernel("fill", nothing, writes=y)  # a
    p.kernel("fill", nothing, writes=z)  # b
    with refused("The op name 'fill' is used at {a} and again at {b}."):
        finish(p)


def test_duplicate_buffer(p):
    p.buffer("v", 1)  # a
    p.kernel("fill", nothing, writes=p.buffer("v", 2))  # b
    with refused("The buffer name 'v' is used at {a} and again at {b}."):
        finish(p)


def test_op_named_like_a_staging_copy(p, x, y, z):
    p.wait(p.allreduce(x, y))  # a
    p.copy("to_host_allreduce", y, z)  # b
    with refused(
        "to_host_allreduce ({b}) has the name of the copy that stages the transfer at {a}"
    ):
        finish(p, "all")


def test_check_of_a_buffer_that_no_op_writes(p, x, y):
    p.kernel("fill", nothing, writes=y)
    p.expect(x, 1.0)  # a
    with refused("The check at {a} is of 'x', which no op writes."):
        finish(p)


def test_order_of_an_unknown_op(p, y):
    p.kernel("fill", nothing, writes=y)
    p.order("fill", "fil")  # a
    with refused("{a}: There is no op named 'fil'. Did you mean 'fill'?"):
        finish(p)


def test_pin_of_a_host_op(p):
    p.host("log", nothing)
    p.pin("log", stream=0)  # a
    with refused("{a}: log runs on the host, so it has no stream to pin."):
        finish(p)


def test_two_pins(p, y):
    p.kernel("fill", nothing, writes=y)  # a
    p.pin("fill", stream=0)
    p.pin("fill", stream=1)  # b
    with refused("{b}: fill ({a}) has two different pins."):
        finish(p)


def test_pin_from_inside_an_alternative(p, y):
    p.kernel("fill", nothing, writes=y)  # a
    for _ in p.alternatives("way", [1, 2]):
        p.kernel("use", nothing, updates=y)
        p.pin("fill", stream=0)  # b
    with refused("{b}: Pin fill ({a}) outside the alternatives"):
        finish(p)


def test_alternatives_inside_themselves(p):
    with refused("{a}: The alternatives of way are nested inside themselves."):
        for _ in p.alternatives("way", [1, 2]):
            list(p.alternatives("way", [1, 2]))  # a


def test_unused_parameter(p, y):
    p.integer("depth", 1, 4)
    p.kernel("fill", nothing, writes=y)
    with refused("depth is declared, but no op uses it."):
        finish(p)


def test_another_programs_parameter(p, y):
    p.kernel("fill", nothing, writes=y, args=(dse.Program("other").integer("depth", 1, 4),))
    with refused("The parameter depth belongs to another program."):
        finish(p)


@pytest.mark.parametrize("count", [0, MAX_OPS + 1])
def test_too_few_or_too_many_ops(p, count):
    for number in range(count):
        p.host(f"op{number}", nothing)
    with refused(f"test has {count:,} ops, but must have from 1 to 2,000."):
        finish(p)


def test_an_endless_loop_of_ops_is_cut_short(p):
    with refused("{a}: A program may have 20,000 ops over all its alternatives."):
        for _ in range(MAX_STATEMENTS + 1):
            p.host("op", nothing)  # a
