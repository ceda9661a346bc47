"""Puts the library under the shared scenario; see clients/README.md."""

import asyncio
import functools
import os
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import redis
import redis.asyncio
from cacheguard import TEXT, AsyncCache, Cache, Names, TryLater, shard_of

client, protocol, topology, port, table, shards, replica_port = sys.argv[1:]
is_async = client == "redis-py-asyncio"
loop = asyncio.new_event_loop()
answers: dict[str, SimpleQueue[list[str]]] = {}


def connect(port: str) -> Any:
    package: Any = redis.asyncio if is_async else redis
    options = {"protocol": int(protocol), "socket_timeout": 30, "decode_responses": protocol == "3"}
    if topology == "sentinel":
        return package.Sentinel([("127.0.0.1", int(port))], **options).master_for("mymaster")
    kind = package.RedisCluster if topology == "cluster" else package.Redis
    return kind(host="127.0.0.1", port=int(port), **options)


primary = connect(port)
replica = connect(replica_port) if replica_port != "0" else None


@functools.cache
def cache_for(ms: str) -> Any:
    kind: Any = AsyncCache if is_async else Cache
    timeout = int(ms) / 1000
    return kind(primary, table, shards=int(shards), codec=TEXT, timeout=timeout, replica=replica)


def say(*words: str) -> None:
    os.write(1, f"{' '.join(words)}\n".encode())


def ask(call: str, *question: str) -> dict[str, str]:
    say(call, *question)
    word, *rows = answers[call].get()
    if word == "fail":
        raise OSError("the database is down")
    return dict(row.split("=", 1) for row in rows)


def perform(method: Callable[..., Any], argument: object, *callbacks: Callable[..., Any]) -> Any:
    if not is_async:
        return method(argument, *callbacks)
    awaitables = (functools.partial(asyncio.to_thread, callback) for callback in callbacks)
    return asyncio.run_coroutine_threadsafe(method(argument, *awaitables), loop).result()


def repeat(count: int, once: Callable[[], Any]) -> None:
    async def repeat_async(_: None) -> None:
        for _turn in range(count):
            await once()

    if is_async:
        perform(repeat_async, None)
    else:
        for _turn in range(count):
            once()


def run(call: str, verb: str, option: str, *ids: str) -> list[str]:
    match verb:
        case "shard":
            return [str(shard_of(ids[0], int(option)))]
        case "key":
            return [Names(table, int(shards), option, lower=True).place(ids[0])[2]]
        case "get":
            row = perform(cache_for(option).get, ids[0], lambda id: ask(call, "load", id).get(id))
            return ["found"] if row is None else ["found", f"{ids[0]}={row}"]
        case "get_many":
            rows = perform(cache_for(option).get_many, ids, lambda ids: ask(call, "load", *ids))
            return ["found", *(f"{id}={row}" for id, row in rows.items())]
        case "insert":
            perform(cache_for(option).insert, ids[0], lambda: ask(call, "commit"))
        case "hits":
            repeat(int(option), functools.partial(cache_for("1000").get, ids[0], None))
        case "gets":
            repeat(int(option), functools.partial(primary.get, ids[0]))
        case _:
            perform(getattr(cache_for(option), verb), ids[0])
    return ["done"]


def serve(call: str, *words: str) -> None:
    try:
        say(call, *run(call, *words))
    except Exception as error:  # noqa: BLE001 (the scenario judges it)
        say(call, "later" if isinstance(error, TryLater) else "error", *str(error).split())


threading.Thread(target=loop.run_forever, daemon=True).start()
for line in sys.stdin.buffer:
    call, *words = line.decode().removesuffix("\n").split(" ")
    if call in answers:
        answers[call].put(words)
    else:
        answers[call] = SimpleQueue()
        threading.Thread(target=serve, args=(call, *words), daemon=True).start()
os._exit(0)  # A load may still be waiting for its answer.
