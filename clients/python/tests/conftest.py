"""These tests need a server with the module at REDIS_URL, which `make test-clients` starts."""

import os
from collections.abc import Iterator

import pytest
from redis import Redis


@pytest.fixture(autouse=True)
def redis() -> Iterator[Redis]:
    """An empty server, but for the empty and enforcing filters `users` and `slugs`."""
    with Redis.from_url(os.environ["REDIS_URL"]) as client:
        client.flushall()
        for name in ("users", "slugs"):
            for command in (f"PBF.RESERVE {name} 1e-9 100", f"PBF.ENFORCE {name}"):
                client.execute_command(*command.split())
        yield client
