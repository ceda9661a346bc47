"""The item, the filter and the cache key of an id."""

import zlib
from uuid import UUID

Id = int | str | UUID
Place = tuple[str, str, str]
"""The filter, the item and the key, as every guard command takes them."""

DEFAULT_KEY = "{filter}:{item}"


def shard_of(item: str, shards: int) -> int:
    """The shard that `item` belongs to, as the module and `pbf` compute it."""
    return zlib.crc32(item.encode()) % shards


class Names:
    """Spells the ids of one table as `pbf` does."""

    def __init__(
        self, table: str, shards: int = 0, key: str = DEFAULT_KEY, lower: bool = False
    ) -> None:
        if not table:
            raise ValueError("table must not be empty")
        if not isinstance(shards, int) or not 0 <= shards <= 65535:
            raise ValueError(f"shards must be a whole number from 0 to 65535, not {shards!r}")
        if "{item}" not in key:
            raise ValueError(f"key must contain {{item}}, and {key!r} does not")
        self._lower, self._shards = lower, shards
        self._filters = [f"{{{table}:{shard}}}" for shard in range(shards)] or [table]
        self._around_item = [
            [part.replace("{filter}", name) for part in key.split("{item}")]
            for name in self._filters
        ]

    def item(self, id: Id) -> str:
        if isinstance(id, str):
            return id.lower() if self._lower else id
        if isinstance(id, int):
            return f"{id:d}"
        if isinstance(id, UUID):
            return str(id)
        # str(b"7") and str(7.0) are not in the filter, so their rows would be "not found".
        raise TypeError(f"an id must be an int, a str or a UUID, not {type(id).__name__}")

    def place(self, id: Id) -> Place:
        """The filter, the item and the cache key of `id`."""
        item = self.item(id)
        shard = shard_of(item, self._shards) if self._shards else 0
        return self._filters[shard], item, item.join(self._around_item[shard])
