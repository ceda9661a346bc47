"""How a row becomes the bytes of a cached value."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Row = TypeVar("Row")


@dataclass(frozen=True)
class Codec(Generic[Row]):
    """A pair of functions, such as `Codec(pickle.dumps, pickle.loads)`."""

    encode: Callable[[Row], bytes]
    decode: Callable[[bytes], Row]


JSON: Codec[Any] = Codec(lambda row: json.dumps(row, separators=(",", ":")).encode(), json.loads)
TEXT: Codec[str] = Codec(str.encode, bytes.decode)
BYTES: Codec[bytes] = Codec(bytes, bytes)
