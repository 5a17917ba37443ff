"""What a call costs at list price, by its model, date, size, cache lifetime and modifiers."""

import os
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import msgspec

from tokwatch.core.model.calls import CONTEXT, TIME, Calls, Label, Usage
from tokwatch.core.model.totals import Totals, total

_MILLION = 1e6
_NEVER = 2**62


class Rates(NamedTuple):
    """Dollars for one token."""

    input: float
    output: float
    cache_write: float
    cache_write_1h: float
    cache_read: float


class _Tariff(NamedTuple):
    before: int
    above: int
    rates: Rates


# The usual ratios to input, for weighing one choice against another on a model with no known price.
USUAL_RATIOS = Rates(input=1, output=5, cache_write=1.25, cache_write_1h=1.25, cache_read=0.1)
_MIDDLING = Rates(*(3 * ratio / _MILLION for ratio in USUAL_RATIOS))


@cache
def model_key(model: str) -> str:
    """`us.anthropic.claude-haiku-4-5-20251001-v1:0` gives `haiku-4-5`. So does `Haiku 4.5`."""
    name = model.lower().strip()
    if name.startswith("arn:") and "anthropic.claude-" not in name:
        return name
    name = re.sub(r"(?<=\d)\.(?=\d)", "-", name.replace(" ", "-").rpartition("claude-")[2])
    if re.search("opus|sonnet|haiku|fable|mythos", name):  # other makers price a thinking model apart
        name = re.sub(r"-latest|[-:]thinking", "", name)
    name = re.sub(r"(-\d{8})?(-v\d+(:\d+)?)?(@[\w.-]*)?(\[1m\])?$", "", name, count=1)
    name = re.sub(r"^(\d(?:-\d)?)-(opus|sonnet|haiku)$", r"\2-\1", name)  # older names put the version first
    return re.sub(r"^([a-z]+-\d+)-0$", r"\1", name)


class Prices:
    def __init__(self, overrides: Mapping[str, Mapping[str, float]] | None = None) -> None:
        with open(os.path.join(os.path.dirname(__file__), "prices.json"), "rb") as file:
            table = msgspec.json.decode(file.read())
        self.overrides = overrides or {}
        self._search_fee: float = table["web_search"]
        self._entries: dict[str, list[Mapping[str, Any]]] = {
            model: entries for models, entries in table["models"].items() for model in models.split()
        }
        for model, given in self.overrides.items():
            listed = self._entries.get(model_key(model), [{}])[-1]
            modifiers = {name: listed[name] for name in ("fast", "regional") if name in listed}
            self._entries[model_key(model)] = [{**modifiers, **given}]
        self._tariffs: dict[tuple[str, bool, bool], list[_Tariff]] = {}

    def rates(self, label: Label, time: int, context: int) -> Rates | None:
        for before, above, rates in self._tariffs_of(label):
            if time < before and context > above:
                return rates
        return None

    def rates_at(self, calls: Calls, index: int) -> Rates | None:
        return self.rates(calls.label(index), calls.value(index, TIME), calls.value(index, CONTEXT))

    def totals(self, calls: Calls) -> Totals:
        sums = [self._run_totals(label, run) for label, run in calls.runs()]
        return sums[0] if len(sums) == 1 else total(sums)

    def each(self, calls: Calls) -> Iterator[Totals]:
        for index in range(len(calls)):
            yield self._priced(1, calls.usage(index), self.rates_at(calls, index))

    def weights(self, calls: Calls) -> Iterator[float]:
        """Each call's dollars, for sharing something out. A model with no known price weighs as a middling one."""
        for index in range(len(calls)):
            yield self._priced(1, calls.usage(index), self.rates_at(calls, index) or _MIDDLING).cost or 0

    def plain_weights(self, calls: Calls) -> Iterator[float]:
        for index in range(len(calls)):
            yield self._priced(1, calls.usage(index), _MIDDLING).cost or 0

    def _run_totals(self, label: Label, run: Calls) -> Totals:
        tariffs = self._tariffs_of(label)
        if len(tariffs) < 2:
            return self._priced(len(run), run.summed(), tariffs[0].rates if tariffs else None)
        times, contexts = run.column(TIME), run.column(CONTEXT)
        sizes = (min(contexts), max(contexts))
        rates, *others = {self.rates(label, time, size) for time in (min(times), max(times)) for size in sizes}
        if not others:
            return self._priced(len(run), run.summed(), rates)
        each = [self.rates(label, time, size) for time, size in zip(times, contexts, strict=True)]
        parts = {rates: run.where([own is rates for own in each]) for rates in dict.fromkeys(each)}
        return total(self._priced(len(part), part.summed(), rates) for rates, part in parts.items())

    def _priced(self, calls: int, usage: Usage, rates: Rates | None) -> Totals:
        counts = calls, usage.input, usage.cache_write, usage.cache_read, usage.output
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

    def _tariffs_of(self, label: Label) -> list[_Tariff]:
        key = (label.model, label.fast, label.regional)
        if key not in self._tariffs:
            self._tariffs[key] = [_tariff(entry, label) for entry in self._entries.get(model_key(label.model), ())]
        return self._tariffs[key]


def _tariff(entry: Mapping[str, Any], label: Label) -> _Tariff:
    factor = (entry.get("fast", 1) if label.fast else 1) * (entry.get("regional", 1) if label.regional else 1)
    before = (
        int(datetime.fromisoformat(f"{entry['before']}T00:00Z").timestamp() * 1000) if "before" in entry else _NEVER
    )
    return _Tariff(before, entry.get("above", -1), Rates(*(entry[name] * factor / _MILLION for name in Rates._fields)))
