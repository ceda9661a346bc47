"""Reads and writes through the cacheguard Redis module, on redis-py."""

from ._asyncio import AsyncCache
from ._codec import BYTES, JSON, TEXT, Codec
from ._names import Id, Names, shard_of
from ._steps import TryLater
from ._sync import Cache

__all__ = [
    "BYTES",
    "JSON",
    "TEXT",
    "AsyncCache",
    "Cache",
    "Codec",
    "Id",
    "Names",
    "TryLater",
    "shard_of",
]
