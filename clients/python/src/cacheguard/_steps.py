"""The read loop and the write paths, without I/O.

Each is a generator that yields what it needs done and is sent the result, so that the blocking
cache and the asyncio one run the same code.
"""

import inspect
import logging
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

from redis.exceptions import ClusterError, RedisClusterException, RedisError, TryAgainError

from ._codec import Codec, Row
from ._names import Id, Names, Place

Key = TypeVar("Key", bound=Id)
Result = TypeVar("Result")
Params = ParamSpec("Params")
Command = tuple[str | bytes, ...]
Answer = tuple[bytes, Any]
"""A word and its payload. A failure is a SHED whose payload is the error."""

REDIS_FAILURES = (RedisError, RedisClusterException, OSError)
MOVING_WAIT_MS = 20
FAILURE_WAIT = 1.0

log = logging.getLogger("cacheguard")


class TryLater(Exception):
    """Nothing is known about the row. Answer 503, never 404, and do not query the database.

    `wait` is in seconds. If Redis failed, its error is the `__cause__`.
    """

    def __init__(self, why: str, wait: float) -> None:
        super().__init__(why, wait)
        self.wait = wait

    def __str__(self) -> str:
        return f"try again in {self.wait:g} s: {self.args[0]}"


@dataclass
class Send:
    """Pipeline these. The result has a reply or an exception for each."""

    commands: list[Command]
    to_replica: bool = False


@dataclass
class Load:
    """Call the application's loader. The result maps ids to rows."""

    ids: list[Any]


@dataclass
class Sleep:
    seconds: float


Step = Send | Load | Sleep
Steps = Generator[Step, Any, Result]


def is_moving(reply: object) -> bool:
    # The cluster client retries TRYAGAIN for a while, and then raises a bare ClusterError.
    return isinstance(reply, TryAgainError) or type(reply) is ClusterError


def refuses_writes(reply: object) -> bool:
    return isinstance(reply, RedisError) and str(reply).startswith(("MISCONF", "NOREPLICAS"))


def as_answer(reply: Answer | Exception) -> Answer:
    if not isinstance(reply, Exception):
        return reply
    return (b"BUSY", MOVING_WAIT_MS) if is_moving(reply) else (b"SHED", reply)


def by_filter(places: Iterable[Place]) -> list[list[Place]]:
    groups: dict[str, list[Place]] = {}
    for place in places:
        groups.setdefault(place[0], []).append(place)
    return list(groups.values())


def question(group: list[Place]) -> Command:
    if len(group) == 1:
        return ("GUARD.GET", *group[0])
    return ("GUARD.MGET", group[0][0], *(name for place in group for name in place[1:]))


def id_argument(load: Callable[..., object]) -> Callable[..., Any]:
    """A function that takes what `load` takes, by position or by name, and gives the id."""
    signature = inspect.signature(load)
    if len(signature.parameters) != 1:
        raise TypeError(f"a cached function takes only the id, and this one takes {signature}")
    [name] = signature.parameters

    def pick(*args: object, **kwargs: object) -> object:
        if len(args) == 1 and not kwargs:
            return args[0]
        return signature.bind(*args, **kwargs).arguments[name]

    return pick


class Table(Generic[Row]):
    def __init__(self, names: Names, codec: Codec[Row], timeout: float) -> None:
        if not timeout >= 0:
            raise ValueError(f"timeout must be 0 or more seconds, not {timeout!r}")
        self.names, self.codec, self.timeout = names, codec, timeout
        self.may_store: Callable[[], bool] = lambda: True

    def read(self, ids: Iterable[Key], replica: bool, first: Any = None) -> Steps[dict[Key, Row]]:
        """`first` is the reply to a GUARD.GET that the caller has sent for its only id."""
        if isinstance(ids, str):
            raise TypeError("get_many takes a collection of ids, not one str")
        places = {id: self.names.place(id) for id in ids}
        id_at = {place: id for id, place in places.items()}
        began, waited_ms = time.monotonic(), None
        values = (yield from self._peek(id_at, to_replica=True)) if replica else {}
        rows = {place: self.codec.decode(value) for place, value in values.items()}
        pending = [place for place in id_at if place not in rows]
        while pending:
            answers = yield from self._ask(pending, first, waited_ms)
            first = None
            tokens = {place: token for place, (word, token) in answers.items() if word == b"MISS"}
            if tokens:  # Before all else, since others wait for these.
                rows |= yield from self._fill(tokens, id_at)
            waits = {}
            for place, (word, payload) in answers.items():
                if word == b"HIT":
                    rows[place] = self.codec.decode(payload)
                elif word == b"BUSY":
                    waits[place] = payload / 1000
                elif isinstance(payload, Exception):
                    raise TryLater(f"Redis failed: {payload}", FAILURE_WAIT) from payload
                elif word not in (b"MISS", b"NULL", b"BLOCKED", b"INVALID"):
                    raise TryLater("the guard refused a load", payload / 1000)
            if pending := list(waits):
                wait, left = min(waits.values()), began + self.timeout - time.monotonic()
                if left <= 0:
                    raise TryLater("another load or a slot move is under way", wait)
                yield Sleep(min(wait, left))
                waited_ms = int((time.monotonic() - began) * 1000)
        return {id: rows[place] for id, place in places.items() if place in rows}

    def write(self, *commands: Command) -> Steps[None]:
        deadline = time.monotonic() + self.timeout
        for command in commands:
            [reply] = yield Send([command])
            while is_moving(reply) and time.monotonic() < deadline:
                yield Sleep(MOVING_WAIT_MS / 1000)
                [reply] = yield Send([command])
            if isinstance(reply, Exception):
                raise reply

    def announce(self, id: Id) -> Steps[None]:
        return self.write(("PBF.ADD", *self.names.place(id)[:2]))

    def add(self, id: Id) -> Steps[None]:
        return self.write(("GUARD.ADD", *self.names.place(id)))

    def invalidate(self, id: Id) -> Steps[None]:
        return self.write(("DEL", self.names.place(id)[2]))

    def retire(self, id: Id) -> Steps[None]:
        filter, item, key = self.names.place(id)
        return self.write(("DEL", key), ("PBF.DEL", filter, item))

    def _ask(
        self, places: list[Place], first: Any, waited_ms: int | None
    ) -> Steps[dict[Place, Answer]]:
        groups = by_filter(places) if waited_ms is None else [[place] for place in places]
        waited = () if waited_ms is None else ("WAITED", str(waited_ms))
        replies = [first] if first else (yield Send([question(group) + waited for group in groups]))
        answers: dict[Place, Answer] = {}
        for group, reply in zip(groups, replies, strict=True):
            for_all = len(group) == 1 or isinstance(reply, Exception)
            each = [reply] * len(group) if for_all else reply
            answers.update(zip(group, map(as_answer, each), strict=True))
        refused = [place for place, (_, payload) in answers.items() if refuses_writes(payload)]
        values = yield from self._peek(refused, to_replica=False)
        return answers | {place: (b"HIT", value) for place, value in values.items()}

    def _peek(self, places: Iterable[Place], to_replica: bool) -> Steps[dict[Place, bytes]]:
        """The values that plain MGET finds."""
        if not (groups := by_filter(places)):
            return {}
        commands: list[Command] = [("MGET", *(place[2] for place in group)) for group in groups]
        replies = yield Send(commands, to_replica)
        return {
            place: value
            for group, reply in zip(groups, replies, strict=True)
            if not isinstance(reply, Exception)
            for place, value in zip(group, reply, strict=True)
            if value is not None
        }

    def _fill(
        self, tokens: dict[Place, bytes], id_at: Mapping[Place, Id]
    ) -> Steps[dict[Place, Row]]:
        try:
            loaded = yield Load([id_at[place] for place in tokens])
            found = {self.names.place(id): row for id, row in loaded.items() if row is not None}
            rows = {place: found[place] for place in tokens if place in found}
            reports = [self._ending(*load, rows.get(load[0])) for load in tokens.items()]
        except GeneratorExit:
            raise
        except BaseException as error:
            yield from report([("GUARD.FAIL", *place, token) for place, token in tokens.items()])
            # A key that was only being refreshed still holds its value.
            kept = tokens if isinstance(error, Exception) else ()
            values = yield from self._peek(kept, to_replica=False)
            if len(values) < len(tokens):
                raise
            log.warning("serving cached rows, since their refresh failed: %r", error)
            return {place: self.codec.decode(value) for place, value in values.items()}
        yield from report(reports)
        return rows

    def _ending(self, place: Place, token: bytes, row: Row | None) -> Command:
        if not self.may_store():
            return ("GUARD.FAIL", *place, token, "RELEASE")
        if row is None:
            return ("GUARD.NULL", *place, token)
        return ("GUARD.SET", *place, token, self.codec.encode(row))


def report(commands: list[Command]) -> Steps[None]:
    # A report that is lost costs one lease period, so it must not fail the read.
    replies = yield Send(commands)
    if lost := [reply for reply in replies if isinstance(reply, Exception)]:
        log.warning("could not report %d of %d loads: %s", len(lost), len(replies), lost[0])
