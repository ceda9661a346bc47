"""What a change to one row means for a cache, for the ORM hooks."""

import logging
from dataclasses import dataclass
from typing import Any

from ._names import Id
from ._steps import REDIS_FAILURES
from ._sync import Cache


@dataclass(frozen=True)
class Change:
    """The row's id before and after. None stands for no row, or for NULL in the column."""

    cache: Cache[Any]
    old: Id | None
    new: Id | None

    def before_commit(self) -> None:
        if self.new is not None and self.new != self.old:
            self.cache.announce(self.new)

    def after_commit(self) -> None:
        # An error would hide that the commit succeeded, and skip the transaction's other rows.
        try:
            if self.old is not None:
                self.cache.invalidate(self.old)
            if self.new is not None and self.new != self.old:
                self.cache.add(self.new)
        except REDIS_FAILURES:
            logging.getLogger("cacheguard").exception(
                "%r may be served stale until it expires", {self.old, self.new} - {None}
            )
