"""Puts the example under the shared scenario; see tests/examples/clients.rs."""

import sys

from guarded_cache import GuardedCache, TryLater, shard_of
from redis import Redis


def ask(question: str) -> bytes | None:
    print(question, flush=True)
    answer = input()
    if answer == "fail":
        raise OSError("the database is down")
    return None if answer == "none" else answer.encode()


def run(cache: GuardedCache, verb: str, item: str, number: int) -> str:
    match verb:
        case "read":
            row = cache.read(item, lambda: ask("load"), number / 1000)
            return "absent" if row is None else f"found {row.decode()}"
        case "shard":
            return str(shard_of(item, number))
        case "insert":
            cache.insert(item, lambda: ask("commit"))
        case "invalidate":
            cache.invalidate(item)
        case "retire":
            cache.retire(item)
    return "done"


def main() -> None:
    port, protocol, shards = map(int, sys.argv[1:])
    cache = GuardedCache(Redis("127.0.0.1", port, protocol=protocol), "users", shards)
    for line in sys.stdin:
        verb, item, number = line.split(" ")
        try:
            outcome = run(cache, verb, item, int(number))
        except TryLater:
            outcome = "later"
        except Exception as error:  # noqa: BLE001 (the scenario judges it)
            outcome = f"error {error}"
        print(outcome, flush=True)


main()
