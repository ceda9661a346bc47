"""The cache on an asyncio client."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from typing import Any, Generic, cast

from redis.asyncio import Redis, RedisCluster

from ._codec import JSON, Codec, Row
from ._names import DEFAULT_KEY, Id, Names
from ._steps import (
    REDIS_FAILURES,
    Key,
    Load,
    Params,
    Result,
    Send,
    Sleep,
    Step,
    Steps,
    Table,
    id_argument,
)


class AsyncCache(Generic[Row]):
    """`Cache` for `redis.asyncio`, with the same options, reads and writes."""

    def __init__(
        self,
        redis: Redis | RedisCluster,
        table: str,
        *,
        shards: int = 0,
        key: str = DEFAULT_KEY,
        lower: bool = False,
        codec: Codec[Row] = JSON,
        timeout: float = 1,
        replica: Redis | RedisCluster | None = None,
    ) -> None:
        self.names = Names(table, shards, key, lower)
        self._table = Table(self.names, codec, timeout)
        self._redis: Any = redis
        self._replica = replica

    async def get(self, id: Key, load: Callable[[Key], Awaitable[Row | None]]) -> Row | None:
        """Gives the row, or None if there is none. Raises `TryLater`, or what `load` raises."""
        first: Any = None
        if self._replica is None:  # A hit needs none of the read loop.
            place = self.names.place(id)
            try:
                first = await self._redis.execute_command("GUARD.GET", *place, NEVER_DECODE=True)
            except REDIS_FAILURES as error:
                first = error
            else:
                if first[0] == b"HIT":
                    return self._table.codec.decode(first[1])

        async def load_one(_: object) -> dict[Key, Row | None]:
            return {id: await load(id)}

        steps = self._table.read([id], self._replica is not None, first)
        return (await self._run(steps, load_one)).get(id)

    async def get_many(
        self, ids: Iterable[Key], load: Callable[[list[Key]], Awaitable[Mapping[Key, Row]]]
    ) -> dict[Key, Row]:
        """Gives the rows that exist, in the order asked. `load` gets all the misses at once."""
        return await self._run(self._table.read(ids, self._replica is not None), load)

    def cached(
        self, load: Callable[Params, Awaitable[Row | None]]
    ) -> Callable[Params, Coroutine[Any, Any, Row | None]]:
        """Decorates a function from an id to its row or None, so that it goes through `get`."""
        id_of = id_argument(load)

        @functools.wraps(load)
        async def get(*args: Params.args, **kwargs: Params.kwargs) -> Row | None:
            return await self.get(id_of(*args, **kwargs), lambda _: load(*args, **kwargs))

        return get

    async def insert(self, id: Id, commit: Callable[[], Awaitable[Result]]) -> Result:
        """Call in place of the commit of an INSERT. If `commit` is never called, roll back."""
        await self.announce(id)
        try:
            return await commit()
        finally:  # A commit whose reply was lost has still happened.
            await self.add(id)

    async def announce(self, id: Id) -> None:
        """Puts the id into the filter. Call before an INSERT commits, and roll back on an error."""
        await self._run(self._table.announce(id))

    async def add(self, id: Id) -> None:
        """Puts the id into the filter and drops what is cached. Call after an INSERT's commit."""
        await self._run(self._table.add(id))

    async def invalidate(self, id: Id) -> None:
        """Drops what is cached. Call after an UPDATE or DELETE has committed."""
        await self._run(self._table.invalidate(id))

    async def retire(self, id: Id) -> None:
        """Also takes the id out of the filter. Call only if it is never used again."""
        await self._run(self._table.retire(id))

    async def _run(self, steps: Steps[Result], load: Any = None) -> Result:
        resume: Callable[[Any], Step] = steps.send
        result: Any = None
        while True:
            try:
                step = resume(result)
            except StopIteration as end:
                return cast(Result, end.value)
            try:
                resume, result = steps.send, await self._perform(step, load)
            except BaseException as error:  # noqa: BLE001 (the steps raise it again)
                resume, result = steps.throw, error

    async def _perform(self, step: Step, load: Any) -> Any:
        match step:
            case Load(ids):
                return await load(ids)
            case Sleep(seconds):
                return await asyncio.sleep(seconds)
            case Send(commands, to_replica):
                redis: Any = self._replica if to_replica else self._redis
                try:
                    if len(commands) == 1:
                        return [await redis.execute_command(*commands[0], NEVER_DECODE=True)]
                    pipeline = redis.pipeline(transaction=False)
                    for command in commands:
                        pipeline.execute_command(*command, NEVER_DECODE=True)
                    return await pipeline.execute(raise_on_error=False)
                except REDIS_FAILURES as error:
                    return [error] * len(commands)
