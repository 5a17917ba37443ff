"""The optional settings file, over defaults that are good enough to leave alone."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tokwatch.core.errors import UserError
from tokwatch.core.places import settings_file
from tokwatch.core.quantities import Budget, parse_budget, parse_count, parse_dollars, parse_duration, parse_percent
from tokwatch.core.words import MINUTE, SECOND

THEMES = ("terminal", "dark", "light")
DEFAULT_TURNS = 50
_CRITICAL_MULTIPLE = 3
_SWITCH_WORDS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False, "0": False}


class Thresholds(NamedTuple):
    """Zero switches a rule off."""

    turns: int = DEFAULT_TURNS
    turns_critical: int | None = None
    outlier: int = 10
    outlier_tokens: int = 5_000_000
    context: int = 250_000
    loop: int = 8
    stuck: int = 5
    waiting: int = 30 * SECOND
    failed: bool = True
    limit: int = 90  # percent of a window
    stalled: int = 5 * MINUTE
    budget: Budget | None = None
    cache: int = 150_000
    dispatch: bool = True

    @property
    def critical_turns(self) -> int:
        return _CRITICAL_MULTIPLE * self.turns if self.turns_critical is None else self.turns_critical


class Notify(NamedTuple):
    toast: bool = True
    bell: bool = True
    title: bool = True
    desktop: bool = True
    command: tuple[str, ...] = ()


class Guard(NamedTuple):
    turns: int | None = None
    repeat: int = 25
    limit: int = 0
    grace: int = 5
    pause_at: int = 0  # percent of the five-hour window


class Settings(NamedTuple):
    theme: str = THEMES[0]
    history: bool = True
    alerts: Thresholds = Thresholds()
    notify: Notify = Notify()
    guard: Guard = Guard()
    prices: Mapping[str, Mapping[str, float]] = {}

    @property
    def guard_turns(self) -> int:
        if self.guard.turns is not None:
            return self.guard.turns
        return self.alerts.critical_turns or _CRITICAL_MULTIPLE * DEFAULT_TURNS


def load_settings() -> Settings:
    return _load(_settings)


def load_for_hook(flags: list[str]) -> tuple[Settings, str]:
    """The settings under flags such as `--limit 200`, and the first mistake in either, if there is one.

    A mistake leaves the other flags in force, and the file's [guard] table too if that can be read by itself.
    """
    mistakes = []
    try:
        settings = load_settings()
    except UserError as error:
        mistakes.append(str(error))
        settings = Settings(history=False, guard=_guard_alone())
    for flag, value in flag_values(flags).items():
        try:
            given = _table({flag.removeprefix("--"): value}, _GUARD_PARSERS)
            settings = settings._replace(guard=settings.guard._replace(**given))
        except ValueError as error:
            mistakes.append(f"the hook's flag {flag} is ignored ({error})")
    return settings, mistakes[0] if mistakes else ""


def flag_values(words: list[str]) -> dict[str, str]:
    """Each flag with its value, from `--limit 200` or `--limit=200`. The value is empty if there is none."""
    words = [part for word in words for part in word.split("=", 1)]
    return {
        flag: "" if following.startswith("--") else following
        for flag, following in zip(words, [*words[1:], ""], strict=False)
        if flag.startswith("--")
    }


def _guard_alone() -> Guard:
    """The [guard] table of a file with a mistake. It sends no note by default, since the file may have said not to."""
    try:
        guard = _load(
            lambda document: _settings({key: document[key] for key in document if _key(key) == "guard"})
        ).guard
    except UserError:
        guard = Guard()
    return guard._replace(turns=guard.turns or 0)


def _load(parse: Callable[[dict[str, Any]], Settings]) -> Settings:
    path = settings_file()
    if not os.path.lexists(path) and not os.environ.get("TOKWATCH_CONFIG"):
        return Settings()
    import tomllib  # slow to import, and most people have no file

    try:
        with open(path, encoding="utf-8-sig") as file:
            return parse(tomllib.loads(file.read()))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:
        raise UserError(f"{path}: {error}") from error


Parser = Callable[[Any], Any]


def _settings(document: dict[str, Any]) -> Settings:
    count = _or_off(parse_count)
    alerts = dict.fromkeys(Thresholds._fields, count) | {
        "stalled": _or_off(parse_duration),
        "waiting": _or_off(parse_duration),
        "failed": _switch,
        "limit": _or_off(parse_percent),
        "budget": lambda value: _or_off(parse_budget)(value) or None,
        "dispatch": _switch,
    }
    notify: dict[str, Parser] = dict.fromkeys(Notify._fields, _switch)
    sections: dict[str, Parser] = {
        "theme": _theme,
        "history": _switch,
        "alerts": lambda table: Thresholds(**_table(table, alerts)),
        "notify": lambda table: Notify(**_table(table, notify | {"command": _command})),
        "guard": lambda table: Guard(**_table(table, _GUARD_PARSERS)),
        "prices": lambda table: _table(table, dict.fromkeys(map(_key, _as_table(table)), _rates), keep_names=True),
    }
    return Settings(**_table(document, sections))


def _table(table: object, parsers: Mapping[str, Parser], keep_names: bool = False) -> dict[str, Any]:
    values = {}
    for name, value in _as_table(table).items():
        if _key(name) not in parsers:
            raise ValueError(f"unknown setting {name!r}; the settings here are {', '.join(parsers)}")
        try:
            parsed = parsers[_key(name)](value)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
        if parsed is not _DEFAULT:
            values[name if keep_names else _key(name)] = parsed
    return values


_DEFAULT = object()


def _as_table(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{value!r} should be a [table] of settings")
    return value


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _or_off(parse: Parser) -> Parser:
    def parse_or_switch(value: object) -> Any:
        switch = _SWITCH_WORDS.get(str(value).strip().lower())
        return parse(value) if switch is None else _DEFAULT if switch else 0

    return parse_or_switch


_GUARD_PARSERS = dict.fromkeys(Guard._fields, _or_off(parse_count)) | {"pause_at": _or_off(parse_percent)}


def _switch(value: object) -> bool:
    switch = (_SWITCH_WORDS | {"1": True}).get(str(value).strip().lower())
    if switch is None:
        raise ValueError(f"{value!r} should be true or false")
    return switch


def _theme(value: object) -> str:
    if _key(str(value)) not in THEMES:
        raise ValueError(f"{value!r} should be one of {', '.join(THEMES)}")
    return _key(str(value))


def _command(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(word, str) for word in value):
        raise ValueError('should be a list of words, such as ["notify-send", "tokwatch"]; no shell is used')
    return tuple(value)


def _rates(table: object) -> dict[str, float]:
    names = ("input", "output", "cache_write", "cache_write_1h", "cache_read", "fast", "ultrafast", "flex", "regional")
    rates: dict[str, float] = _table(table, dict.fromkeys(names, parse_dollars))
    if missing := [name for name in ("input", "output", "cache_read") if name not in rates]:
        raise ValueError(f"needs {' and '.join(missing)}, in dollars per million tokens")
    return {"cache_write": 1.25 * rates["input"], "cache_write_1h": 2 * rates["input"]} | rates
