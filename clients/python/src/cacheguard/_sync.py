"""The cache on a blocking client."""

import functools
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, cast

from redis import Redis, RedisCluster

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


class Cache(Generic[Row]):
    """The cached rows of one table. Threads may share it.

    Args:
        redis: A client of the primary, with or without `decode_responses`.
        table: The filter's name, as given to `pbf`.
        shards: The number of shards, or 0.
        key: The cache key, with `{item}` and perhaps `{filter}`.
        lower: Whether ids are lower-cased, as by `:lower` in `pbf`.
        codec: How rows are stored.
        timeout: Seconds to wait for another loader, or for a slot to move.
        replica: A client that is asked for hits first. It may lag behind an invalidation.
    """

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

    def get(self, id: Key, load: Callable[[Key], Row | None]) -> Row | None:
        """Gives the row, or None if there is none. Raises `TryLater`, or what `load` raises.

        `load` queries the SQL primary, outside any transaction that is already open.
        """
        first: Any = None
        if self._replica is None:  # A hit needs none of the read loop.
            place = self.names.place(id)
            try:
                first = self._redis.execute_command("GUARD.GET", *place, NEVER_DECODE=True)
            except REDIS_FAILURES as error:
                first = error
            else:
                if first[0] == b"HIT":
                    return self._table.codec.decode(first[1])
        steps = self._table.read([id], self._replica is not None, first)
        return self._run(steps, lambda _: {id: load(id)}).get(id)

    def get_many(
        self, ids: Iterable[Key], load: Callable[[list[Key]], Mapping[Key, Row]]
    ) -> dict[Key, Row]:
        """Gives the rows that exist, in the order asked. `load` gets all the misses at once."""
        return self._run(self._table.read(ids, self._replica is not None), load)

    def cached(self, load: Callable[Params, Row | None]) -> Callable[Params, Row | None]:
        """Decorates a function from an id to its row or None, so that it goes through `get`."""
        id_of = id_argument(load)

        @functools.wraps(load)
        def get(*args: Params.args, **kwargs: Params.kwargs) -> Row | None:
            return self.get(id_of(*args, **kwargs), lambda _: load(*args, **kwargs))

        return get

    def store_only_if(self, condition: Callable[[], bool]) -> None:
        """From now on, what a load finds is cached only if `condition()` holds right after it."""
        self._table.may_store = condition

    def insert(self, id: Id, commit: Callable[[], Result]) -> Result:
        """Call in place of the commit of an INSERT. If `commit` is never called, roll back."""
        self.announce(id)
        try:
            return commit()
        finally:  # A commit whose reply was lost has still happened.
            self.add(id)

    def announce(self, id: Id) -> None:
        """Puts the id into the filter. Call before an INSERT commits, and roll back on an error."""
        self._run(self._table.announce(id))

    def add(self, id: Id) -> None:
        """Puts the id into the filter and drops what is cached. Call after an INSERT's commit."""
        self._run(self._table.add(id))

    def invalidate(self, id: Id) -> None:
        """Drops what is cached. Call after an UPDATE or DELETE has committed."""
        self._run(self._table.invalidate(id))

    def retire(self, id: Id) -> None:
        """Also takes the id out of the filter. Call only if it is never used again."""
        self._run(self._table.retire(id))

    def _run(self, steps: Steps[Result], load: Any = None) -> Result:
        resume: Callable[[Any], Step] = steps.send
        result: Any = None
        while True:
            try:
                step = resume(result)
            except StopIteration as end:
                return cast(Result, end.value)
            try:
                resume, result = steps.send, self._perform(step, load)
            except BaseException as error:  # noqa: BLE001 (the steps raise it again)
                resume, result = steps.throw, error

    def _perform(self, step: Step, load: Any) -> Any:
        match step:
            case Load(ids):
                return load(ids)
            case Sleep(seconds):
                return time.sleep(seconds)
            case Send(commands, to_replica):
                redis: Any = self._replica if to_replica else self._redis
                try:
                    if len(commands) == 1:
                        return [redis.execute_command(*commands[0], NEVER_DECODE=True)]
                    pipeline = redis.pipeline(transaction=False)
                    for command in commands:
                        pipeline.execute_command(*command, NEVER_DECODE=True)
                    return pipeline.execute(raise_on_error=False)
                except REDIS_FAILURES as error:
                    return [error] * len(commands)
