"""JSON from another program, decoded into typed structs. Any field may be missing, or of the wrong type."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta, Raw, inspect

from tokwatch.core.words import DAY

Shape = TypeVar("Shape")

Count = Annotated[int, Meta(ge=0, lt=2**48)]  # far above any real figure, and sums of them still fit in 64 bits
ABSENT = Raw(b"")
REFUSALS = (ValueError, RecursionError)  # msgspec's errors, and bad UTF-8, are ValueErrors
MOST_CONTAINERS = 1_000_000  # objects and arrays in a record, each of which takes far more memory than text

_LATEST_TIME = 200 * 365 * DAY
_MOST_FAILED_ATTEMPTS = 200  # each can scan the rest of the line
_UNUSABLE = object()


class Decoder(Generic[Shape]):
    """Decodes JSON into one type: strictly where it fits, and otherwise by dropping the fields that do not."""

    def __init__(self, shape: type[Shape], record_keys: tuple[str, ...] = (), unused: tuple[bytes, ...] = ()) -> None:
        """When a damaged line is salvaged, an object counts as a record if it has a `type` and one of `record_keys`.

        A line that starts with one of the `unused` prefixes is not decoded, only checked for damage.
        """
        self.strictly, self.unused = msgspec.json.Decoder(shape).decode, unused
        self._shape, self._record_keys = shape, record_keys

    @cached_property
    def _type(self) -> inspect.Type:
        return inspect.type_info(self._shape)

    def one(self, content: bytes | str | Raw) -> Shape | None:
        """Decodes one value, or returns None if nothing of the wanted type is there."""
        try:
            return self.strictly(content) if content else None
        except REFUSALS:
            return next(iter(self.leniently(content.encode() if isinstance(content, str) else bytes(content))[0]), None)

    def leniently(self, line: bytes) -> tuple[list[Shape], bool]:
        """Decodes a line that failed strict decoding, dropping bad fields. Returns (records, is damaged)."""
        import orjson  # slow to import, and seldom needed

        if is_too_complex(line):
            return [], True
        try:
            values, damaged = [orjson.loads(line)], False
        except orjson.JSONDecodeError:
            values, damaged = salvage_records(line, self._record_keys)
        fitting = (_coerced_to_type(value, self._type) for value in values)
        return [self.strictly(msgspec.json.encode(value)) for value in fitting if value is not _UNUSABLE], damaged


def is_list(content: Raw) -> bool:
    return bytes(memoryview(content)[:1]) == b"["


def is_too_complex(line: bytes) -> bool:
    # In a long text with few brackets, `replace` is ten times as fast as `count`.
    return len(line) > MOST_CONTAINERS and len(line) - len(line.replace(b"{", b"").replace(b"[", b"")) > MOST_CONTAINERS


def time_of(timestamp: str | None) -> int:
    """Converts an ISO time to milliseconds. It returns zero for one that is missing or implausible."""
    try:
        moment = datetime.fromisoformat(timestamp or "")
    except ValueError:
        return 0
    time = int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000 + 0.5)
    return time if DAY < time < _LATEST_TIME else 0


def version_numbers(client_version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", client_version)[:3]))


def salvage_records(line: bytes, record_keys: tuple[str, ...]) -> tuple[list[Any], bool]:
    """Returns the complete records that can be recovered from a line of invalid JSON, and whether it counts as damaged.

    A byte order mark, a lone surrogate or a NaN does not count. Padding, a cut-off record or two on a line does.
    """
    import json

    content = line.decode("utf-8-sig", errors="replace").strip()
    if not content or content.startswith("//"):
        return [], False
    decoder = json.JSONDecoder(strict=False)
    with suppress(*REFUSALS):
        return [_without_surrogates(decoder.decode(content))], False
    object_start = re.compile(r'\{\s*"')
    records: list[Any] = []
    position = failures = 0
    while failures < _MOST_FAILED_ATTEMPTS and (found := object_start.search(content, position)):
        try:
            value, position = decoder.raw_decode(content, found.start())
            if "type" in value and not value.keys().isdisjoint(record_keys):
                records.append(_without_surrogates(value))
        except REFUSALS:
            position, failures = found.end(), failures + 1
    return records, True


def _without_surrogates(value: object) -> object:
    import json

    return json.loads(re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False)))


def _coerced_to_type(value: object, wanted: inspect.Type) -> object:
    """Returns as much of the value as fits the wanted type, or _UNUSABLE if nothing does."""
    match wanted, value:
        case inspect.UnionType(types=options), _:
            return next(
                (fit for option in options if (fit := _coerced_to_type(value, option)) is not _UNUSABLE), _UNUSABLE
            )
        case inspect.StructType(fields=fields), dict():
            named = ((field.encode_name, field.type) for field in fields if field.encode_name in value)
            return {name: fit for name, kind in named if (fit := _coerced_to_type(value[name], kind)) is not _UNUSABLE}
        case inspect.DictType(value_type=kind), dict():
            return {name: fit for name, item in value.items() if (fit := _coerced_to_type(item, kind)) is not _UNUSABLE}
        case inspect.ListType(item_type=kind), list():
            return [fit for item in value if (fit := _coerced_to_type(item, kind)) is not _UNUSABLE]
        case inspect.IntType(ge=least, lt=limit), int() | float() | str() if not isinstance(value, bool):
            with suppress(ValueError, OverflowError):  # some gateways quote their numbers
                if (-(2**63) if least is None else least) <= int(value) < (limit or 2**63):
                    return int(value)
        case inspect.FloatType(), int() | float() if not isinstance(value, bool) and abs(value) < 2**63:
            return value
        case inspect.FloatType(), str():
            with suppress(ValueError):
                return _coerced_to_type(float(value), wanted)
        case (inspect.StrType(), str()) | (inspect.BoolType(), bool()) | (inspect.NoneType(), None):
            return value
        case inspect.RawType() | inspect.AnyType(), _:
            import orjson

            with suppress(orjson.JSONEncodeError):  # nested deeper than it writes, or a number beyond 64 bits
                return Raw(orjson.dumps(value))
    return _UNUSABLE
