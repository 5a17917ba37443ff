"""Refreshes tokwatch's prices from Pydantic's genai-prices, and Qwen's, which that lacks, from LiteLLM's table.

    uv run --with genai-prices --with litellm python tests/update_prices.py [--accept MODEL ...]

other_prices.json is written anew. prices.json, which holds Claude's, gains the models that it lacks. Where it
disagrees with genai-prices, both are shown and ours stays, unless --accept names the model.
"""

import argparse
import json
import re
from datetime import UTC, date, datetime, timedelta
from importlib.metadata import distribution
from pathlib import Path

from tokwatch.core.costs.prices import MODIFIERS, Rates, by_model, model_key

FOLDER = Path(__file__).parent.parent / "core" / "costs"
# A maker's own models only: several also resell those of others.
MAKERS = {
    "openai": r"gpt-[4-9]|gpt-[12]\d|o\d|codex",
    "google": "gemini",
    "x-ai": "grok",
    "deepseek": "deepseek",
    "moonshotai": "kimi",
    "zai": "glm",
    "minimax": "minimax",
    "mistral": "mistral|codestral|devstral|magistral|ministral",
    "meta": "muse",
}
NOT_FOR_CODING = (
    "audio|realtime|transcribe|tts|image|embed|ocr|voice|live|search|robotics|banana|healthcare|-law|[:]|ft-"
)
FIELDS = {name: f"{name}_mtok" for name in Rates._fields}
LITELLM_TABLE = "litellm/model_prices_and_context_window_backup.json"
LITELLM_FIELDS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_write": "cache_creation_input_token_cost",
    "cache_read": "cache_read_input_token_cost",
}
SERVICE_TIERS = {"priority": "fast", "fast": "fast", "ultrafast": "ultrafast", "flex": "flex"}  # theirs to ours


def tiers_of(price):
    """One entry for each size of context, the largest first. Empty for a price of zero, which is no price."""
    given = {name: value for name, field in FIELDS.items() if (value := vars(price).get(field)) is not None}
    starts = {tier.start for value in given.values() for tier in getattr(value, "tiers", ())}
    entries = []
    for start in sorted({0, *starts}, reverse=True):
        rates = {name: rate for name, value in given.items() if (rate := rate_from(value, start))}
        if "input" not in rates or "output" not in rates:
            return []
        entries.append({"above": start, **rates} if start else rates)
    return entries


def rate_from(value, start):
    if not hasattr(value, "tiers"):
        return float(value)
    return float([value.base, *(tier.price for tier in value.tiers if tier.start <= start)][-1])


def entries_of(model, today):
    """Its standard prices, each with the factors of its service tiers. A change of factor ends an entry."""
    standard = standard_entries_of(model)
    if not standard:
        return []
    changes = service_factors(model, standard, today)
    factors = {tier: factor for _, tier, factor in reversed(changes)}  # the first one known stands for earlier days too
    ended = []
    for day, tier, factor in changes:
        if factor != factors[tier]:
            ended += [{**entry, "before": min(entry.get("before", day), day), **factors} for entry in standard]
            standard = [entry for entry in standard if entry.get("before", "9999") > day]
            factors[tier] = factor
    return ended + [{**entry, **factors} for entry in standard]


def service_factors(model, standard, today):
    """From which day, which tier, and its price over the standard one; oldest first."""
    changes = []
    for variant in model.price_variants or ():
        tier = SERVICE_TIERS.get(variant.when.get("service_tier") or variant.when.get("speed"))
        if tier and (entries := tiers_of(variant.prices)):
            day = variant.constraint.start_date.isoformat() if hasattr(variant.constraint, "start_date") else ""
            changes.append((day, tier, round(entries[-1]["input"] / entry_for(standard, day or today, 1)["input"], 4)))
    return sorted(changes)


def standard_entries_of(model):
    """genai-prices says when a price begins, and we say when it ends. Peak hours belong to the price before them."""
    if not isinstance(model.prices, list):
        return tiers_of(model.prices)
    ended, current = [], []
    for conditional in model.prices:
        tiers, when = tiers_of(conditional.prices), conditional.constraint
        if hasattr(when, "start_time"):
            hours = [time.hour + time.minute / 60 for time in (when.start_time, when.end_time)]
            current = [{"hours": hours, **entry} for entry in tiers] + current
            continue
        if when is not None and tiers != current:
            ended += [{"before": when.start_date.isoformat(), **entry} for entry in current]
        current = tiers
    return ended + current if current else []


def spellings(clause):
    """The whole names in a rule. Its prefixes and patterns would also match models that are yet to come."""
    for inner in (*getattr(clause, "or_", ()), *getattr(clause, "and_", ())):
        yield from spellings(inner)
    for kind in ("equals", "starts_with", "contains"):
        if name := getattr(clause, kind, ""):
            yield name


def other_makers(providers, today):
    models, seen = {}, set()
    for maker, own in MAKERS.items():
        listed = providers[maker].models
        for model in listed:
            keys = []
            for name in (model.id, *spellings(model.match)):
                key = model_key(name)
                # A name with "latest" moves on to a newer model.
                is_wanted = re.match(own, key) and not re.search(f"{NOT_FOR_CODING}|latest|/|[-.]$", key)
                if is_wanted and key not in seen and next((m for m in listed if m.is_match(name)), None) is model:
                    seen.add(key)
                    keys.append(key)
            if keys and (entries := entries_of(model, today)):
                models[" ".join(keys)] = entries
    return models


def qwen(table):
    """At the international prices of Alibaba's own API, DashScope."""
    models = {}
    for name, model in table.items():
        if not name.startswith("dashscope/qwen") or model.get("mode") != "chat" or re.search("latest|omni|-vl", name):
            continue
        entries = []
        for tier in model.get("tiered_pricing", [model]):
            rates = {ours: round(tier[field] * 1e6, 6) for ours, field in LITELLM_FIELDS.items() if tier.get(field)}
            start, _ = tier.get("range", (0, None))
            entries.append({"above": int(start), **rates} if start else rates)
        if all("input" in entry and "output" in entry for entry in entries):
            models[model_key(name.removeprefix("dashscope/"))] = sorted(entries, key=lambda e: -e.get("above", 0))
    return models


def credit(package, address):
    licence = " ".join(package.read_text("licenses/LICENSE").split())
    return {"name": package.name, "version": package.version, "address": address, "licence": licence}


def entry_for(entries, day, context):
    return next(entry for entry in entries if day < entry.get("before", "9999") and context > entry.get("above", 0))


def disagreements(ours, theirs, today):
    """Compares the two today and on the last day of each older price, at each size of context."""
    both = [*ours, *theirs]
    ends = {date.fromisoformat(entry["before"]) for entry in both if "before" in entry}
    for day in sorted({today, *((end - timedelta(days=1)).isoformat() for end in ends)}):
        for above in sorted({entry.get("above", 0) for entry in both}):
            our, their = entry_for(ours, day, above + 1), entry_for(theirs, day, above + 1)
            differing = [
                f"{name} {our.get(name, 1):g} here, {their[name]:g} there"
                for name in (*FIELDS, *MODIFIERS)
                if name in their and their[name] != our.get(name)
            ]
            if differing:
                yield f"on {day}{f' above {above:,} tokens' if above else ''}: {'; '.join(differing)}"


def accepted(ours, theirs, today):
    """Their present price from today on. Older calls keep ours, and the modifiers carry over."""
    modifiers = {name: ours[-1][name] for name in MODIFIERS if name in ours[-1]}
    past = [{**entry, "before": min(entry.get("before", today), today)} for entry in ours]
    return past + [{**modifiers, **entry} for entry in theirs if entry.get("before", "9999") > today]


def refresh_claude(table, listed, today, accept=()):
    """Changes the table, and yields what a person should look at."""
    ours = by_model(table)
    for key, theirs in listed.items():
        theirs = [{"cache_write_1h": 2 * entry["input"], **entry} for entry in theirs]
        if key not in ours:
            table["models"][key] = theirs
            yield f"{key}: added; set its regional factor by hand"
            continue
        yield from (f"{key} {difference}" for difference in disagreements(ours[key], theirs, today))
        if key in accept:
            others = {" ".join(n for n in names.split() if n != key): own for names, own in table["models"].items()}
            table["models"] = {names: own for names, own in others.items() if names}
            table["models"][key] = accepted(ours[key], theirs, today)
    if lacking := [key for key in ours if key not in listed]:
        yield f"not in genai-prices, and kept: {' '.join(lacking)}"


def as_text(table):
    """One entry on a line, so that a change of price is easy to review."""
    head = "".join(f"  {json.dumps(name)}: {json.dumps(value)},\n" for name, value in table.items() if name != "models")
    models = ",\n".join(
        f"    {json.dumps(names)}: [\n" + ",\n".join(f"      {json.dumps(entry)}" for entry in entries) + "\n    ]"
        for names, entries in table["models"].items()
    )
    return f'{{\n{head}  "models": {{\n{models}\n  }}\n}}\n'


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--accept", nargs="+", default=[], type=model_key, metavar="MODEL")
    accept = parser.parse_args().accept

    from genai_prices.data import providers as every_provider  # no dependency of tokwatch or its tests

    genai, litellm = distribution("genai-prices"), distribution("litellm")
    today = datetime.now(UTC).date().isoformat()
    providers = {provider.id: provider for provider in every_provider}
    others = {
        "source": credit(genai, "https://github.com/pydantic/genai-prices"),
        "source_for_qwen": credit(litellm, "https://github.com/BerriAI/litellm"),
        "generated": f"{today} by tests/update_prices.py",
        "models": other_makers(providers, today) | qwen(json.loads(litellm.locate_file(LITELLM_TABLE).read_bytes())),
    }
    (FOLDER / "other_prices.json").write_text(as_text(others), encoding="utf-8", newline="\n")
    print(f"Wrote {len(others['models'])} other models; genai-prices {genai.version}, LiteLLM {litellm.version}")

    claude = json.loads((FOLDER / "prices.json").read_text(encoding="utf-8"))
    listed = {model_key(model.id): entries_of(model, today) for model in providers["anthropic"].models}
    listed = {key: entries for key, entries in listed.items() if entries and re.match(r"[a-z]+-\d", key)}
    for line in refresh_claude(claude, listed, today, accept):
        print(line)
    (FOLDER / "prices.json").write_text(as_text(claude), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
