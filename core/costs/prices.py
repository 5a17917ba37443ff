"""Prices model calls at API list prices, by model, date, context size, cache lifetime and service tier."""

import os
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache
from math import prod
from typing import Any, NamedTuple

import msgspec

from tokwatch.core.model.calls import CLIENT_COST, CONTEXT, TIME, CallInfo, Calls, Usage
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.words import DAY, HOUR

_MILLION = 1e6
_BILLION = 1e9
_NEVER = 2**62
_ALL_DAY = (0, 24)
_PUBLIC_HOSTS = r"(?:(?:(?:us|eu|apac|global)\.)?anthropic\.|(?:anthropic|openai|google)/)"
_CLAUDE_FAMILIES = "opus|sonnet|haiku|fable|mythos"
# Factors on all of an entry's rates. "fast" is Claude's fast mode, and OpenAI's priority tier.
MODIFIERS = ("fast", "ultrafast", "flex", "regional")
_TIER_BY_SUFFIX = {"fast": "fast", "priority": "fast", "ultrafast": "ultrafast", "flex": "flex"}

Entry = Mapping[str, Any]


class Rates(NamedTuple):
    """A model's prices, in dollars for one token of each kind."""

    input: float
    output: float
    cache_write: float
    cache_write_1h: float
    cache_read: float


class _PriceRule(NamedTuple):
    before: int
    above: int
    opens: int  # a time of day in UTC, as some makers charge more at peak hours
    lasts: int
    rates: Rates


# The usual ratios to input, for weighing one choice against another on a model with no known price.
USUAL_RATIOS = Rates(input=1, output=5, cache_write=1.25, cache_write_1h=1.25, cache_read=0.1)
_MIDDLING = Rates(*(3 * ratio / _MILLION for ratio in USUAL_RATIOS))


@cache
def model_key(model: str) -> str:
    """Normalises a model's name: `us.anthropic.claude-haiku-4-5-20251001-v1:0` and `Haiku 4.5` give `haiku-4-5`."""
    name = model.lower().strip()
    if name.startswith("arn:") and "anthropic.claude-" not in name:
        return name
    name = re.sub(r"(?<=\d)\.(?=\d)", "-", name.replace(" ", "-").rpartition("claude-")[2])
    if not re.search(_CLAUDE_FAMILIES, name):  # for other makers, `-thinking` or `-v4` makes another model
        return re.sub(r"(-\d{8})?(-v\d+:\d+)?(@[\w.-]*)?(\[1m\])?$", "", name, count=1)
    name = re.sub(r"-latest|[-:]thinking", "", name)
    name = re.sub(r"(-\d{8})?(-v\d+(:\d+)?)?(@[\w.-]*)?(\[1m\])?$", "", name, count=1)
    name = re.sub(r"^(\d(?:-\d)?)-(opus|sonnet|haiku)$", r"\2-\1", name)  # older names put the version first
    return re.sub(r"^([a-z]+-\d+)-0$", r"\1", name)


@cache
def is_claude(model: str) -> bool:
    """Whether the model is Claude, with a known price or not. A Bedrock profile hides its model, and counts as one."""
    return re.search(f"claude|{_CLAUDE_FAMILIES}|^arn:", model.lower()) is not None


def _lookup_names(model: str) -> tuple[str, str, str]:
    """Returns the names to look a price up by, the most exact first: as logged, without its host, without its date."""
    key = model_key(model)
    bare = re.sub(r"^([a-z-]+\.)+", "", key.rpartition("/")[2])
    return key, bare, re.sub(r"-\d{4}-\d\d-\d\d$", "", bare)


def _read_table(name: str) -> Any:
    with open(os.path.join(os.path.dirname(__file__), name), "rb") as file:
        return msgspec.json.decode(file.read())


def by_model(table: Mapping[str, Any]) -> dict[str, list[Entry]]:
    """Maps each model in a price table to its entries. The first entry that fits a call gives its price."""
    return {model: entries for models, entries in table["models"].items() for model in models.split()}


@cache
def is_public_model(model: str) -> bool:
    """Whether a model's name is a public one, so safe to share. `acme/gpt-5` is not: it tells who uses it."""
    name = re.sub(rf"^{_PUBLIC_HOSTS}|(?:[-@]\d{{8}}|-\d{{4}}-\d\d-\d\d)?(?:-v\d:\d)?(?:\[1m\])?$", "", model)
    if re.fullmatch(rf"(?:claude-)?(?:\d[-.]){{0,2}}(?:{_CLAUDE_FAMILIES})(?:[-.]\d){{0,2}}", name):
        return True
    return re.sub(r"(?<=\d)\.(?=\d)", "-", name.lower()) in _other_makers()


@cache
def _other_makers() -> dict[str, list[Entry]]:
    return by_model(_read_table("other_prices.json"))


class Prices:
    def __init__(self, overrides: Mapping[str, Mapping[str, float]] | None = None) -> None:
        table = _read_table("prices.json")
        self.overrides = overrides or {}
        self._search_fee: float = table["web_search"]
        self._entries = by_model(table)
        self._given = {model_key(model): given for model, given in self.overrides.items()}
        for model, given in self.overrides.items():  # OpenCode's users write `openai/gpt-5`, and it logs `gpt-5`
            self._given.setdefault(_lookup_names(model)[1], given)
        self._tariffs: dict[tuple[str, bool, bool, bool], list[_PriceRule]] = {}

    def rates(self, label: CallInfo, time: int, context: int) -> Rates | None:
        tariff = _rule_for(self._rules_of(label), time, context)
        return tariff.rates if tariff else None

    def rates_at(self, calls: Calls, index: int) -> Rates | None:
        return self.rates(calls.label(index), calls.value(index, TIME), calls.value(index, CONTEXT))

    def totals(self, calls: Calls) -> Totals:
        sums = [self._same_label_totals(label, run) for label, run in calls.runs()]
        return sums[0] if len(sums) == 1 else total(sums)

    def each(self, calls: Calls) -> Iterator[Totals]:
        for index in range(len(calls)):
            yield self._priced(1, calls.usage(index), self.rates_at(calls, index))

    def weights(self, calls: Calls) -> Iterator[float]:
        """Yields each call's cost, for apportioning a total. A model with no known price gets a mid-range one."""
        for index in range(len(calls)):
            usage = calls.usage(index)
            rates = self.rates_at(calls, index) or (None if usage.client_cost > 0 else _MIDDLING)
            yield self._priced(1, usage, rates).cost or 0

    def _same_label_totals(self, label: CallInfo, run: Calls) -> Totals:
        tariffs = self._rules_of(label)
        if not tariffs:
            logged = [cost for cost in run.column(CLIENT_COST) if cost > 0]
            unpriced = self._priced(len(run), run.summed(), None)
            return unpriced._replace(unpriced_calls=len(run) - len(logged), client_cost=sum(logged) / _BILLION)
        if len(tariffs) == 1:
            return self._priced(len(run), run.summed(), tariffs[0].rates)
        times, contexts = run.column(TIME), run.column(CONTEXT)
        sizes = (min(contexts), max(contexts))
        tariff, *others = {_rule_for(tariffs, time, size) for time in (min(times), max(times)) for size in sizes}
        if tariff and not others and all(each.lasts == DAY for each in tariffs):
            return self._priced(len(run), run.summed(), tariff.rates)
        each = [self.rates(label, time, size) for time, size in zip(times, contexts, strict=True)]
        parts = {rates: run.where([own == rates for own in each]) for rates in dict.fromkeys(each)}
        return total(self._priced(len(part), part.summed(), rates) for rates, part in parts.items())

    def _priced(self, calls: int, usage: Usage, rates: Rates | None) -> Totals:
        counts = calls, usage.input, usage.cache_write, usage.cache_read, usage.output
        if rates is None and usage.client_cost > 0:
            return Totals(*counts, client_cost=usage.client_cost / _BILLION)
        if rates is None:
            return Totals(*counts, unpriced_calls=calls)
        for_an_hour = usage.cache_write_1h
        return Totals(
            *counts,
            0,
            usage.input * rates.input,
            (usage.cache_write - for_an_hour) * rates.cache_write + for_an_hour * rates.cache_write_1h,
            usage.cache_read * rates.cache_read,
            usage.output * rates.output,
            usage.searches * self._search_fee,
        )

    def _rules_of(self, label: CallInfo) -> list[_PriceRule]:
        key = (label.model, label.fast, label.flex, label.regional)
        if key not in self._tariffs:
            entries = self._entries_of(label.model)
            modifiers = {name for name in ("fast", "flex", "regional") if getattr(label, name)}
            model, _, suffix = label.model.lower().rpartition("-")
            if not entries and (tier := _TIER_BY_SUFFIX.get(suffix)):
                # OpenCode names a tier as a model: `gpt-5.5-fast`. With no factor for that tier, it has no price.
                entries = [entry for entry in self._entries_of(model) if tier in entry]
                modifiers.add(tier)
            self._tariffs[key] = [_price_rule(entry, modifiers) for entry in entries]
        return self._tariffs[key]

    def _entries_of(self, model: str) -> list[Entry]:
        """Returns a model's price entries: the user's override, filled in with built-in modifiers, or the built-in."""
        listed = self._built_in_entries(model)
        for name in _lookup_names(model):
            if name in self._given:
                latest = listed[-1] if listed else {}
                return [{**{each: latest[each] for each in MODIFIERS if each in latest}, **self._given[name]}]
        return listed

    def _built_in_entries(self, model: str) -> list[Entry]:
        names = _lookup_names(model)
        is_in_own_table = is_claude(model) or any(name in self._entries for name in names)
        table = self._entries if is_in_own_table else _other_makers()
        return next((table[name] for name in names if name in table), [])


def _rule_for(tariffs: list[_PriceRule], time: int, context: int) -> _PriceRule | None:
    for tariff in tariffs:
        if time < tariff.before and context > tariff.above and (time - tariff.opens) % DAY < tariff.lasts:
            return tariff
    return None


def _price_rule(entry: Entry, modifiers: set[str]) -> _PriceRule:
    factor = prod(entry.get(name, 1) for name in MODIFIERS if name in modifiers)
    before = (
        int(datetime.fromisoformat(f"{entry['before']}T00:00Z").timestamp()) * 1000 if "before" in entry else _NEVER
    )
    opens, closes = (round(hour * HOUR) for hour in entry.get("hours", _ALL_DAY))
    # Where a maker has no price for a write or a read, those tokens cost what any input does.
    rates = Rates(*(entry.get(name, entry["input"]) * factor / _MILLION for name in Rates._fields))
    return _PriceRule(before, entry.get("above", -1), opens, (closes - opens) % DAY or DAY, rates)
