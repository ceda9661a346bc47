"""Keeps a cache in step with a SQLAlchemy model."""

from typing import Any

from sqlalchemy import Connection, event, inspect, select
from sqlalchemy.orm import InstanceState, InstrumentedAttribute, Mapper, Session, SessionTransaction

from ._changes import Change
from ._names import Id
from ._sync import Cache

CHANGES = "cacheguard.changes"


def track(attribute: InstrumentedAttribute[Any], cache: Cache[Any]) -> None:
    """Runs the write paths of `cache`, whose ids are `attribute`, for each row that is flushed.

    Call it once: `track(User.id, users)`. Subclasses of the model are tracked too.
    """
    model: Mapper[Any] = inspect(attribute.class_, raiseerr=True)
    is_primary = [model.get_property_by_column(c).key for c in model.primary_key] == [attribute.key]
    remembered = object()

    def stored(sql: Connection, primary_key: Any) -> Id | None:
        # The instance may be expired or out of date, or hold an expression.
        matches = (a == b for a, b in zip(model.primary_key, primary_key, strict=True))
        query = select(attribute).where(*matches).with_for_update()
        value: Id | None = primary_key[0] if is_primary else sql.scalar(query)
        return value

    def remember(_: object, sql: Connection, row: InstanceState[Any]) -> None:
        row.info[remembered] = stored(sql, row.identity)

    def changed(row: InstanceState[Any], new: Id | None) -> None:
        change = Change(cache, row.info.pop(remembered, None), new)
        change.before_commit()
        assert row.session is not None
        row.session.info.setdefault(CHANGES, []).append(change)

    def saved(_: object, sql: Connection, row: InstanceState[Any]) -> None:
        changed(row, stored(sql, model.primary_key_from_instance(row.obj())))

    def deleted(_: object, sql: Connection, row: InstanceState[Any]) -> None:
        changed(row, None)

    event.listen(model, "after_insert", saved, raw=True, propagate=True)
    event.listen(model, "before_update", remember, raw=True, propagate=True)
    event.listen(model, "after_update", saved, raw=True, propagate=True)
    event.listen(model, "before_delete", remember, raw=True, propagate=True)
    event.listen(model, "after_delete", deleted, raw=True, propagate=True)


# Not after_commit, which also fires for a savepoint, and not for a commit whose reply was lost.
@event.listens_for(Session, "after_transaction_end")
def _apply_changes(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is None:
        for change in session.info.pop(CHANGES, ()):
            change.after_commit()
