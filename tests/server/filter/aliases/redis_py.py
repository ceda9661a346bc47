"""Runs every typed Bloom helper of redis-py against the server on the given socket."""

import sys
from collections.abc import Callable

import redis


def error_of(call: Callable[[], object]) -> str:
    try:
        call()
    except redis.ResponseError as error:
        return str(error)
    raise AssertionError("the call succeeded")


def check(protocol: int) -> None:
    client = redis.Redis(unix_socket_path=sys.argv[1], protocol=protocol)
    client.flushall()
    bf = client.bf()

    assert bf.reserve("f", 1e-9, 2, expansion=4)
    assert error_of(lambda: bf.reserve("f", 0.01, 10)) == "item exists"
    assert [bf.add("f", "a"), bf.add("f", "a")] == [1, 0]
    assert bf.madd("f", "a", "b", b"\0\xff") == [0, 1, 1]
    assert [bf.exists("f", "a"), bf.exists("f", "z")] == [1, 0]
    assert bf.mexists("f", "b", "z", b"\0\xff") == [1, 0, 1]
    assert [bf.card("f"), bf.card("missing")] == [3, 0]

    assert bf.insert("fixed", ["a", "b"], capacity=2, error=1e-9, noScale=True) == [1, 1]
    assert error_of(lambda: bf.add("fixed", "c")) == "non scaling filter is full"
    assert error_of(lambda: bf.insert("missing", ["a"], noCreate=True)) == "not found"

    info = bf.info("f")
    if isinstance(info, dict):
        capacity, size, layers, items, expansion = info.values()
    else:
        capacity, size, layers = info.capacity, info.size, info.filterNum
        items, expansion = info.insertedNum, info.expansionRate
    assert (capacity, layers, items, expansion) == (10, 2, 3, 4) and size > 0

    cursor, data = bf.scandump("f", 0)
    while cursor != 0:
        bf.loadchunk("copy", cursor, data)
        cursor, data = bf.scandump("f", cursor)
    assert bf.mexists("copy", "a", "b", "z") == [1, 1, 0]


check(protocol=2)
check(protocol=3)
