"""Encodes stored data as MessagePack, and checks it against its types when it is decoded."""

from array import array
from functools import cache
from typing import Any, TypeVar

import msgspec

from tokwatch.core.model.calls import CallInfo, Calls

Value = TypeVar("Value")


def _encode_calls(calls: object) -> object:
    if not isinstance(calls, Calls):
        raise NotImplementedError
    return calls.rows.tobytes(), calls.labels, calls.ids


def _decode_calls(_: type, stored: Any) -> Calls:
    rows, labels, ids = stored
    return Calls(array("q", rows), [CallInfo(*label) for label in labels], ids)


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_encode_calls)


def storable(name: str) -> str:
    """Escapes whatever in a file's name is not valid UTF-8, so that the name can be stored."""
    return name.encode(errors="backslashreplace").decode()


def encode(value: object) -> bytes:
    return _ENCODER.encode(value)


def decode(content: bytes, shape: type[Value]) -> Value:
    value: Value = _decoder(shape).decode(content)  # type: ignore[arg-type]
    return value


@cache
def _decoder(shape: type) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(shape, dec_hook=_decode_calls)
