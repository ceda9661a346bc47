"""A users API over PostgreSQL with cacheguard in front, and `pbf follow` beside it.

Usage: app.py PORT REDIS_URL DATABASE_URL
"""

import contextlib
import json
import math
import sys

import psycopg
import waitress
from cacheguard import BYTES, Cache, TryLater
from flask import Flask, Response, abort, request
from psycopg_pool import ConnectionPool
from redis import Redis, RedisError

THREADS = 8

port, redis_url, database_url = sys.argv[1:]
app = Flask(__name__)
database = ConnectionPool(database_url, max_size=THREADS, timeout=1, open=True)
users = Cache(Redis.from_url(redis_url, socket_timeout=1), "users", codec=BYTES)


@app.get("/users/<int:user_id>")
def read(user_id: int) -> Response:
    def load(user_id: int) -> bytes | None:
        with database.connection() as sql:
            row = sql.execute("SELECT name FROM users WHERE id = %s", [user_id]).fetchone()
        return None if row is None else encode(user_id, row[0])

    # An integer has one spelling: /users/007 and /users/7 share a cache key.
    body = users.get(user_id, load)
    if body is None:
        abort(404)
    return Response(body, mimetype="application/json")


@app.post("/users")
def create() -> Response:
    name = posted_name()
    with database.connection() as sql:  # commits on leaving
        [(user_id,)] = sql.execute("INSERT INTO users (name) VALUES (%s) RETURNING id", [name])
    show_at_once(user_id)
    return Response(encode(user_id, name), 201, mimetype="application/json")


@app.put("/users/<int:user_id>")
def update(user_id: int) -> Response:
    change("UPDATE users SET name = %s WHERE id = %s", posted_name(), user_id)
    show_at_once(user_id)
    return Response(status=204)


@app.delete("/users/<int:user_id>")
def delete(user_id: int) -> Response:
    change("DELETE FROM users WHERE id = %s", user_id)
    show_at_once(user_id)
    return Response(status=204)


@app.errorhandler(TryLater)  # Falling back to the database would hand it the whole flood.
@app.errorhandler(psycopg.OperationalError)
def unavailable(error: Exception) -> Response:
    seconds = math.ceil(error.wait) if isinstance(error, TryLater) else 1
    return Response("try again later\n", 503, {"Retry-After": str(seconds)})


def show_at_once(user_id: int) -> None:
    """Lets a caller read its own write. The follower does the same a moment later in any case."""
    with contextlib.suppress(RedisError):
        users.add(user_id)


def change(statement: str, *values: str | int) -> None:
    with database.connection() as sql:  # commits on leaving
        if sql.execute(statement, values).rowcount == 0:
            abort(404)


def posted_name() -> str:
    name = request.form.get("name", "")
    if not name or not name.isprintable():
        abort(400, "send a printable name as the form field `name`")
    return name


def encode(user_id: int, name: str) -> bytes:
    return json.dumps({"id": user_id, "name": name}).encode()


waitress.serve(app, host="127.0.0.1", port=int(port), threads=THREADS)
