"""`cacheguard.django`, on SQLite."""

import os
from collections.abc import Iterator
from typing import Any

import django
import pytest
from cacheguard import Cache
from cacheguard.django import track
from django.conf import settings
from django.db import connection, models, transaction
from django.db.models.functions import Upper
from redis import Redis

settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib.contenttypes"],
)
django.setup()


class User(models.Model):
    slug: Any = models.TextField(null=True)
    name: Any = models.TextField()

    class Meta:
        app_label = "contenttypes"


class Admin(User):
    class Meta:
        app_label = "contenttypes"
        proxy = True


client = Redis.from_url(os.environ["REDIS_URL"])
users: Cache[str] = Cache(client, "users")
slugs: Cache[str] = Cache(client, "slugs")
track(User, users)
track(User, slugs, "slug")
rows = User._default_manager


@users.cached
def by_id(pk: int) -> str | None:
    return rows.filter(pk=pk).values_list("name", flat=True).first()


@slugs.cached
def by_slug(slug: str) -> str | None:
    return rows.filter(slug=slug).values_list("name", flat=True).first()


@pytest.fixture(autouse=True)
def table() -> Iterator[None]:
    with connection.schema_editor() as editor:
        editor.create_model(User)
    yield
    with connection.schema_editor() as editor:
        editor.delete_model(User)


def test_every_write_shows() -> None:
    assert (by_id(1), by_slug("ada")) == (None, None)
    ada = rows.create(slug="ada", name="Ada")
    assert (by_id(1), by_slug("ada")) == ("Ada", "Ada")
    Admin(pk=1, slug="ada", name="Countess").save()
    assert (by_id(1), by_slug("ada")) == ("Countess", "Countess")
    ada.slug = Upper("slug")
    ada.save(update_fields=["slug"])
    assert (by_slug("ada"), by_slug("ADA")) == (None, "Countess")
    rows.all().delete()
    assert (by_id(1), by_slug("ADA")) == (None, None)


def test_the_filter_learns_before_the_commit_and_the_cache_after_it() -> None:
    with transaction.atomic():
        with transaction.atomic():
            ada = rows.create(slug=None, name="Ada")
        # Another connection's reader gets past the filter, and sees no row yet.
        assert Cache(client, "users").get(1, lambda _: None) is None
        assert client.exists("users:1")
    assert by_id(1) == "Ada"
    with transaction.atomic():
        ada.delete()
        assert client.exists("users:1")
    assert by_id(1) is None


def test_a_row_that_is_rolled_back_is_not_cached() -> None:
    ada = rows.create(name="Ada")
    with transaction.atomic():
        ada.name = "never committed"
        ada.save()
        assert by_id(1) == "never committed"
        transaction.set_rollback(True)
    assert by_id(1) == "Ada"
    assert client.get("users:1") == b'"Ada"'


def test_an_insert_that_redis_refuses_is_rolled_back() -> None:
    client.set("users", "not a filter")
    with pytest.raises(Exception, match="WRONGTYPE"), transaction.atomic():
        rows.create(name="Ada")
    assert not rows.exists()


def test_one_failure_after_the_commit_is_logged_and_spares_the_rest(
    caplog: pytest.LogCaptureFixture,
) -> None:
    with transaction.atomic():
        rows.create(slug="ada", name="Ada")
        assert Cache(client, "slugs").get("ada", lambda _: None) is None
        client.set("users", "not a filter")
    assert "{1} may be served stale" in caplog.text
    assert by_slug("ada") == "Ada"
