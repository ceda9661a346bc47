"""Reads and writes one table through cacheguard, with redis-py."""

import logging
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from redis import Redis, RedisError


class TryLater(Exception):
    """Nothing is known about the row. Answer 503, never 404."""

    def __init__(self, wait_ms: int) -> None:
        super().__init__(f"try again in {wait_ms} ms")
        self.wait_ms = wait_ms


def shard_of(item: str, shards: int) -> int:
    """The shard that `item` belongs to, as the module and `pbf` compute it."""
    return zlib.crc32(item.encode()) % shards


@dataclass(frozen=True)
class GuardedCache:
    """Rows are cached at `table:id`, or at `{table:shard}:id` when `shards` is not 0."""

    redis: Redis  # without decode_responses
    table: str
    shards: int = 0

    def read(self, item: str, load: Callable[[], bytes | None], timeout: float = 1) -> bytes | None:
        """Gives the row, or None if it does not exist. `load` queries the SQL primary."""
        deadline = time.monotonic() + timeout
        while True:
            word, payload = self._guard("GET", item)
            if word == b"HIT":
                return bytes(payload)
            if word in (b"NULL", b"BLOCKED", b"INVALID"):
                return None
            if word == b"MISS":
                return self._fill(item, payload, load)
            left = deadline - time.monotonic()
            if word != b"BUSY" or left <= 0:  # SHED, or BUSY for too long
                raise TryLater(payload)
            time.sleep(min(payload / 1000, left))

    def insert(self, item: str, commit: Callable[[], object]) -> None:
        """Call between INSERT and COMMIT. If `commit` is never called, roll back."""
        self._send("PBF.ADD", self._filter(item), item)
        try:
            commit()
        finally:  # A commit whose reply was lost has still happened.
            self._guard("ADD", item)

    def invalidate(self, item: str) -> None:
        """Call after an UPDATE or DELETE has committed."""
        self.redis.delete(self._key(item))

    def retire(self, item: str) -> None:
        """Call after a DELETE has committed, if the id is never used again."""
        self.invalidate(item)
        self._send("PBF.DEL", self._filter(item), item)

    def _fill(self, item: str, token: bytes, load: Callable[[], bytes | None]) -> bytes | None:
        try:
            row = load()
        except Exception:
            self._report("FAIL", item, token)
            raise
        if row is None:
            self._report("NULL", item, token)
        else:
            self._report("SET", item, token, row)
        return row

    def _report(self, verb: str, item: str, *args: bytes) -> None:
        # A report that is lost costs one lease period, so it must not fail the read.
        try:
            self._guard(verb, item, *args)
        except RedisError as error:
            logging.getLogger(__name__).warning("GUARD.%s: %s", verb, error)

    def _filter(self, item: str) -> str:
        return f"{{{self.table}:{shard_of(item, self.shards)}}}" if self.shards else self.table

    def _key(self, item: str) -> str:
        return f"{self._filter(item)}:{item}"

    def _guard(self, verb: str, item: str, *args: bytes) -> Any:
        return self._send(f"GUARD.{verb}", self._filter(item), item, self._key(item), *args)

    def _send(self, *args: str | bytes) -> Any:
        return self.redis.execute_command(*args)  # type: ignore[no-untyped-call]
