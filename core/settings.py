"""Loads the optional settings file, and the hook's flags.

To add a setting, add a field to `Thresholds` or `Guard`. A `bool` is parsed as on/off, an `int` as a count, and others
by the parser in `Annotated`. A `Guard` field whose `Annotated` also has a metavar and a help text becomes a flag too.
"""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, get_type_hints

from tokwatch.core.errors import UserError
from tokwatch.core.places import settings_file
from tokwatch.core.quantities import Budget, parse_budget, parse_count, parse_dollars, parse_duration, parse_percent
from tokwatch.core.words import MINUTE, SECOND

THEMES = ("terminal", "dark", "light")
DEFAULT_TURNS = 50
_CRITICAL_MULTIPLE = 3
_DEFAULT = object()  # what a parser returns to leave a setting at its default
_SWITCH_WORDS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False, "0": False}

Parser = Callable[[Any], Any]


class Thresholds(NamedTuple):
    """The [alerts] table: the figure at which each rule raises its alert. Zero switches a rule off."""

    turns: int = DEFAULT_TURNS
    turns_critical: int | None = None
    outlier: int = 10
    outlier_tokens: int = 5_000_000
    context: int = 250_000
    loop: int = 8
    stuck: int = 5
    polling: int = 20
    rebuilding: int = 3
    compacting: int = 3
    swarm: int = 20
    respawning: int = 10
    unattended: Annotated[float, parse_dollars] = 25
    runaway: Annotated[float, parse_dollars] = 3  # below this cost, the six rules above give only hints
    waiting: Annotated[int, parse_duration] = 30 * SECOND
    failed: bool = True
    limit: Annotated[int, parse_percent] = 90  # percent of a window
    stalled: Annotated[int, parse_duration] = 5 * MINUTE
    budget: Annotated[Budget | None, parse_budget] = None
    cache: int = 150_000
    dispatch: bool = True

    @property
    def critical_turns(self) -> int:
        return _CRITICAL_MULTIPLE * self.turns if self.turns_critical is None else self.turns_critical


class Notify(NamedTuple):
    """The [notify] table: the ways in which an alert is announced."""

    toast: bool = True
    bell: bool = True
    title: bool = True
    desktop: bool = True
    command: tuple[str, ...] = ()


class Guard(NamedTuple):
    """The [guard] table, which the hook's flags override."""

    turns: Annotated[
        int | None, parse_count, "N", "send the first note at this turn (default: the critical line, 150)"
    ] = None
    repeat: Annotated[int, parse_count, "N", "turns between notes (default: 25)"] = 25
    limit: Annotated[
        int, parse_count, "N", "send a last note at this turn, and deny tools after the grace (default: never)"
    ] = 0
    grace: Annotated[int, parse_count, "N", "turns for saving work once the limit is reached (default: 5)"] = 5
    pause_at: Annotated[
        int,
        parse_percent,
        "PERCENT",
        "past this much of the 5-hour limit, ask subagents to wrap up and ask you before a new one starts",
    ] = 0
    brake: Annotated[
        float, parse_dollars, "DOLLARS", "hold a runaway that has cost this much (default: 10); 0 is off"
    ] = 10
    budget: Annotated[Budget | None, parse_budget] = None  # no flag: `--budget` only alerts
    advise: bool = True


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


def guard_flags() -> dict[str, tuple[Parser, str, str]]:
    """Maps each of the guard's command-line flags, such as `--pause-at`, to its parser, metavar and help text."""
    hints = get_type_hints(Guard, include_extras=True)
    return {
        f"--{name.replace('_', '-')}": hint.__metadata__
        for name, hint in hints.items()
        if len(getattr(hint, "__metadata__", ())) > 1
    }


def load_for_hook(flags: list[str]) -> tuple[Settings, str]:
    """Returns the settings with flags such as `--limit 200` applied, and the first error in the file or flags, or "".

    An error leaves the other flags in force, and the file's [guard] table too if that can be read by itself.
    The brake needs `--brake`, which shows that the user agreed at `install`; the file or TOKWATCH_BRAKE can veto it.
    """
    mistakes = []
    try:
        settings = load_settings()
    except UserError as error:
        mistakes.append(str(error))
        settings = Settings(history=False, guard=_fallback_guard())
    is_allowed = settings.guard.brake and "--brake" in flag_values(flags)
    is_allowed = is_allowed and _SWITCH_WORDS.get(os.environ.get("TOKWATCH_BRAKE", "").strip().lower(), True)
    for flag, value in flag_values(flags).items():
        try:
            given = _parse_table({flag.removeprefix("--"): value}, _parsers_of(Guard))
            settings = settings._replace(guard=settings.guard._replace(**given))
        except ValueError as error:
            mistakes.append(f"the hook's flag {flag} is ignored ({error})")
            is_allowed = is_allowed and flag != "--brake"
    if not is_allowed:
        settings = settings._replace(guard=settings.guard._replace(brake=0, budget=None))
    return settings, mistakes[0] if mistakes else ""


def flag_values(words: list[str]) -> dict[str, str]:
    """Maps each flag to its value, from `--limit 200` or `--limit=200`. The value is empty if there is none."""
    words = [part for word in words for part in word.split("=", 1)]
    return {
        flag: "" if following.startswith("--") else following
        for flag, following in zip(words, [*words[1:], ""], strict=False)
        if flag.startswith("--")
    }


def _fallback_guard() -> Guard:
    """Reads just [guard] from a faulty settings file. Default-on features are off, as the file may disable them."""
    try:
        guard = load_settings(only_table="guard").guard
    except UserError:
        guard = Guard()
    return guard._replace(turns=guard.turns or 0, brake=0, advise=False)


def load_settings(only_table: str = "") -> Settings:
    path = settings_file()
    if not os.path.lexists(path) and not os.environ.get("TOKWATCH_CONFIG"):
        return Settings()
    import tomllib  # slow to import, and most people have no file

    try:
        with open(path, encoding="utf-8-sig") as file:
            document = tomllib.loads(file.read())
        return _parse_settings({key: value for key, value in document.items() if only_table in ("", _key(key))})
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:
        raise UserError(f"{path}: {error}") from error


def _parse_settings(document: dict[str, Any]) -> Settings:
    sections: dict[str, Parser] = {
        "theme": _parse_theme,
        "history": _parse_switch,
        "alerts": lambda table: Thresholds(**_parse_table(table, _parsers_of(Thresholds))),
        "notify": lambda table: Notify(**_parse_table(table, _parsers_of(Notify) | {"command": _parse_command})),
        "guard": lambda table: Guard(**_parse_table(table, _parsers_of(Guard))),
        "prices": lambda table: _parse_table(
            table, dict.fromkeys(map(_key, _as_table(table)), _parse_rates), keep_names=True
        ),
    }
    return Settings(**_parse_table(document, sections))


def _parse_table(table: object, parsers: Mapping[str, Parser], keep_names: bool = False) -> dict[str, Any]:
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


def _as_table(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{value!r} should be a [table] of settings")
    return value


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _parsers_of(table: type) -> dict[str, Parser]:
    """Returns the parser of each setting in a table, going by its annotation."""
    return {
        name: _parse_switch if hint is bool else _accepting_on_off(getattr(hint, "__metadata__", [parse_count])[0])
        for name, hint in get_type_hints(table, include_extras=True).items()
    }


def _accepting_on_off(parse: Parser) -> Parser:
    """Extends a parser to take "off", which gives zero or no budget, and "on", which keeps the default."""

    def parse_or_switch(value: object) -> Any:
        switch = _SWITCH_WORDS.get(str(value).strip().lower())
        if switch is None:
            return parse(value)
        off = None if parse is parse_budget else 0
        return _DEFAULT if switch else off

    return parse_or_switch


def _parse_switch(value: object) -> bool:
    switch = (_SWITCH_WORDS | {"1": True}).get(str(value).strip().lower())
    if switch is None:
        raise ValueError(f"{value!r} should be true or false")
    return switch


def _parse_theme(value: object) -> str:
    if _key(str(value)) not in THEMES:
        raise ValueError(f"{value!r} should be one of {', '.join(THEMES)}")
    return _key(str(value))


def _parse_command(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(word, str) for word in value):
        raise ValueError('should be a list of words, such as ["notify-send", "tokwatch"]; no shell is used')
    return tuple(value)


def _parse_rates(table: object) -> dict[str, float]:
    names = ("input", "output", "cache_write", "cache_write_1h", "cache_read", "fast", "ultrafast", "flex", "regional")
    rates: dict[str, float] = _parse_table(table, dict.fromkeys(names, parse_dollars))
    if missing := [name for name in ("input", "output", "cache_read") if name not in rates]:
        raise ValueError(f"needs {' and '.join(missing)}, in dollars per million tokens")
    return {"cache_write": 1.25 * rates["input"], "cache_write_1h": 2 * rates["input"]} | rates
