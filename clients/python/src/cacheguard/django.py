"""Keeps a cache in step with a Django model."""

from typing import Any

from django.apps import apps
from django.db import connections, transaction
from django.db.models import Model, signals

from ._changes import Change
from ._names import Id
from ._sync import Cache


def track(model: type[Model], cache: Cache[Any], field: str = "pk") -> None:
    """Runs the write paths of `cache`, whose ids are `field`, on each `save()` and `delete()`.

    Call it once, in `AppConfig.ready()`. Proxies and subclasses of `model` are tracked too.
    A row that is loaded inside `atomic()` is not cached: it may be old, or be rolled back.
    """
    if field != "pk":
        model._meta.get_field(field)  # A mistyped name fails here, and not on the first save.
    table = model._meta.concrete_model or model
    remembered = f"_cacheguard_{id(cache)}"

    def stored(row: Model, using: str) -> Id | None:
        # The instance may be out of date, or hold an expression or an unsaved value.
        if row.pk is None or field == "pk":
            pk: Id | None = table._meta.pk.to_python(row.pk)
            return pk
        rows = table._base_manager.using(using).filter(pk=row.pk)
        if transaction.get_connection(using).in_atomic_block:
            rows = rows.select_for_update()
        value: Id | None = rows.values_list(field, flat=True).first()
        return value

    def remember(instance: Model, using: str, **_: object) -> None:
        setattr(instance, remembered, stored(instance, using))

    def changed(old: Id | None, new: Id | None, using: str) -> None:
        change = Change(cache, old, new)
        change.before_commit()
        transaction.on_commit(change.after_commit, using)

    def saved(instance: Model, using: str, created: bool, **_: object) -> None:
        old = vars(instance).pop(remembered, None)
        changed(None if created else old, stored(instance, using), using)

    def deleted(instance: Model, using: str, **_: object) -> None:
        changed(vars(instance).pop(remembered, None), None, using)

    cache.store_only_if(_outside_transactions)
    for sender in apps.get_models():
        if issubclass(sender, table):
            signals.pre_save.connect(remember, sender, weak=False)
            signals.post_save.connect(saved, sender, weak=False)
            signals.pre_delete.connect(remember, sender, weak=False)
            signals.post_delete.connect(deleted, sender, weak=False)


def _outside_transactions() -> bool:
    return not any(sql.in_atomic_block for sql in connections.all(initialized_only=True))
