"""`cacheguard.sqlalchemy`, on SQLite."""

import os
from pathlib import Path

import pytest
from cacheguard import Cache
from cacheguard.sqlalchemy import track
from redis import Redis
from sqlalchemy import create_engine, func, select
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker


class Base(DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "users"
    id: Mapped[int] = mapped_column(primary_key=True)
    slug: Mapped[str | None]
    name: Mapped[str]


client = Redis.from_url(os.environ["REDIS_URL"])
users: Cache[str] = Cache(client, "users")
slugs: Cache[str] = Cache(client, "slugs")
track(User.id, users)
track(User.slug, slugs)
Session = sessionmaker()


@users.cached
def by_id(user_id: int) -> str | None:
    with Session() as session:
        return session.scalar(select(User.name).where(User.id == user_id))


@slugs.cached
def by_slug(slug: str) -> str | None:
    with Session() as session:
        return session.scalar(select(User.name).where(User.slug == slug))


@pytest.fixture(autouse=True)
def database(tmp_path: Path) -> None:
    engine = create_engine(f"sqlite:///{tmp_path}/db")
    Base.metadata.create_all(engine)
    Session.configure(bind=engine)


def test_every_write_shows() -> None:
    assert (by_id(1), by_slug("ada")) == (None, None)
    with Session() as session:
        session.add(ada := User(slug="ada", name="Ada"))
        session.commit()
        assert (by_id(1), by_slug("ada")) == ("Ada", "Ada")
        ada.name = "Countess"
        session.commit()
        assert (by_id(1), by_slug("ada")) == ("Countess", "Countess")
        ada.id, ada.slug = 2, func.upper(User.slug)
        session.commit()
        assert (by_id(1), by_slug("ada")) == (None, None)
        assert (by_id(2), by_slug("ADA")) == ("Countess", "Countess")
        session.delete(ada)
        session.commit()
        assert (by_id(2), by_slug("ADA")) == (None, None)


def test_what_is_cached_before_the_outermost_commit_is_dropped() -> None:
    with Session.begin() as session:
        session.add(User(name="Ada"))
        session.flush()
        with session.begin_nested():
            session.add(User(name="Grace"))
        assert (by_id(1), by_id(2)) == (None, None)
        assert client.exists("users:1", "users:2") == 2
    assert (by_id(1), by_id(2)) == ("Ada", "Grace")


def test_an_insert_that_redis_refuses_is_rolled_back() -> None:
    client.set("users", "not a filter")
    with pytest.raises(Exception, match="WRONGTYPE"), Session.begin() as session:
        session.add(User(name="Ada"))
    with Session() as session:
        assert session.get(User, 1) is None
