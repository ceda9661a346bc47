"""What the shared scenario cannot reach: Python's types, the decorator and cancellation."""

import asyncio
import enum
import os
import pickle
from typing import Any
from uuid import UUID

import pytest
from cacheguard import BYTES, AsyncCache, Cache, Names, TryLater
from redis import Redis
from redis.asyncio import Redis as AsyncRedis


def never(_: object) -> Any:
    raise AssertionError("the database was asked")


def test_ids_are_spelled_as_pbf_spells_them() -> None:
    class Plan(str, enum.Enum):  # noqa: UP042 (its str() is not its value)
        FREE = "free"

    names = Names("users")
    uuid = "3f2504e0-4f89-11d3-9a0c-0305e82c3301"
    assert names.place(-7) == ("users", "-7", "users:-7")
    assert names.place(UUID(uuid.upper())) == ("users", uuid, f"users:{uuid}")
    assert names.place(Plan.FREE)[2] == "users:free"


@pytest.mark.parametrize("id", [b"7", 7.0, None, (7,)])
def test_an_id_without_a_sure_spelling_is_refused(redis: Redis, id: Any) -> None:
    with pytest.raises(TypeError, match="an id must be"):
        Cache(redis, "users").get(id, never)


def test_one_string_is_not_taken_for_its_letters(redis: Redis) -> None:
    with pytest.raises(TypeError, match="collection of ids"):
        Cache(redis, "users").get_many("42", never)


@pytest.mark.parametrize(
    "option", [{"shards": -1}, {"shards": 65536}, {"key": "k"}, {"timeout": -1}]
)
def test_a_bad_option_is_named(redis: Redis, option: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match=next(iter(option))):
        Cache(redis, "users", **option)


def test_bytes_survive_a_client_that_decodes() -> None:
    users = Cache(Redis.from_url(os.environ["REDIS_URL"], decode_responses=True), "t", codec=BYTES)
    rows = {1: b"\xff\x00", 2: b""}
    assert users.get_many([1, 2], lambda _: rows) == rows
    assert users.get_many([1, 2], never) == rows
    assert users.get(1, never) == rows[1]


def test_rows_are_matched_by_their_item(redis: Redis) -> None:
    emails: Cache[int] = Cache(redis, "emails", lower=True)
    assert emails.get_many(["ADA", "ada", "x"], lambda _: {"Ada": 0}) == {"ADA": 0, "ada": 0}
    assert emails.get("aDa", never) == 0


def test_a_row_that_cannot_be_encoded_frees_its_key(redis: Redis) -> None:
    rows: Cache[object] = Cache(redis, "t", timeout=30)
    with pytest.raises(TypeError, match="JSON"):
        rows.get(1, lambda _: object())
    assert redis.info("cacheguard")["cacheguard_loads_in_flight"] == 0
    assert rows.get(1, lambda _: "fine") == "fine"


def test_the_decorator_loads_once(redis: Redis) -> None:
    users: Cache[str] = Cache(redis, "t")
    loads = []

    @users.cached
    def find(user_id: int) -> str | None:
        loads.append(user_id)
        return "Ada" if user_id == 1 else None

    assert [find(1), find(user_id=1), find(2), find(2)] == ["Ada", "Ada", None, None]
    assert loads == [1, 2]
    with pytest.raises(TypeError, match="takes only the id"):
        users.cached(lambda tenant, id: "another tenant's row")


def test_a_cancelled_load_frees_its_key(redis: Redis) -> None:
    async def main() -> None:
        async with AsyncRedis.from_url(os.environ["REDIS_URL"]) as client:
            users: AsyncCache[str] = AsyncCache(client, "t", timeout=30)
            began = asyncio.Event()

            @users.cached
            async def find(user_id: int) -> str:
                if not began.is_set():
                    began.set()
                    await asyncio.Future()
                return "Ada"

            first = asyncio.create_task(find(1))
            await began.wait()
            first.cancel()
            with pytest.raises(asyncio.CancelledError):
                await first
            assert redis.info("cacheguard")["cacheguard_loads_in_flight"] == 0
            assert await find(user_id=1) == "Ada"

    asyncio.run(main())


def test_try_later_crosses_processes() -> None:
    error = pickle.loads(pickle.dumps(TryLater("why", 0.5)))
    assert (str(error), error.wait) == ("try again in 0.5 s: why", 0.5)
