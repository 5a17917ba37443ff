import json
from datetime import date, datetime
from types import SimpleNamespace

import pytest
import update_prices
from msgspec.structs import replace

from support import START, append, reply_line
from tokwatch.core.costs import prices
from tokwatch.core.costs.prices import Prices, model_key
from tokwatch.core.model.calls import CallInfo, Calls, Usage
from tokwatch.core.words import DAY


def cost(model, *calls, fast=False, regional=False):
    rows = Calls()
    for call in calls:
        fresh, write, hour, read, output, searches = (
            call.get(k, 0) for k in ("input", "write", "hour", "read", "output", "searches")
        )
        time = int(datetime.fromisoformat(call.get("on", "2027-01-01") + "T00:00Z").timestamp() * 1000)
        rows.add(
            time,
            Usage(fresh, write, hour, read, output, fresh + write + read, searches),
            CallInfo(model, "", fast, regional),
        )
    return Prices().totals(rows).cost


@pytest.mark.parametrize(
    "spelling, key",
    [
        ("claude-opus-5-6[1m]", "opus-5-6"),
        ("global.anthropic.claude-opus-5-6", "opus-5-6"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "haiku-4-5"),
        ("claude-haiku-4-5@20251001", "haiku-4-5"),
        ("Anthropic/Claude-Sonnet-4.6", "sonnet-4-6"),
        ("Opus 5.6", "opus-5-6"),
        ("claude-opus-4-20250514", "opus-4"),
        ("kimi-k2-thinking", "kimi-k2-thinking"),
    ],
)
def test_spellings_of_a_model(spelling, key):
    assert model_key(spelling) == key


def test_each_kind_of_token_has_its_own_rate():
    call = {"input": 1000, "write": 30_000, "hour": 10_000, "read": 500_000, "output": 2000, "searches": 3}
    tokens = (1000 * 4 + 20_000 * 5 + 10_000 * 8 + 500_000 * 0.2 + 2000 * 20) / 1e6
    assert cost("claude-opus-5-6", call) == pytest.approx(tokens + 0.03)
    assert cost("claude-opus-5-6", call, fast=True, regional=True) == pytest.approx(tokens * 2.2 + 0.03)


def test_a_tier_is_picked_for_each_call():
    assert cost("claude-haiku-5-5", {"read": 100_000}, {"read": 100_001}) == pytest.approx(0.001 + 0.00500005)


def test_a_price_is_that_of_the_calls_date():
    assert cost(
        "claude-sonnet-5-5", {"read": 10**6, "on": "2026-10-06"}, {"read": 10**6, "on": "2026-10-07"}
    ) == pytest.approx(0.3)
    old_and_new = [
        {"input": 1000, "on": "2026-01-01"},
        {"input": 300_000, "on": "2026-02-01"},
        {"input": 400_000, "on": "2026-04-01"},
    ]
    assert cost("claude-opus-4-6", *old_and_new) == pytest.approx(0.005 + 3 + 2)


def test_a_newer_model_is_not_priced_as_an_older_one():
    assert cost("claude-opus-5-9", {"input": 1000}) is None


def test_a_partly_priced_total_says_so_and_the_user_can_supply_the_price(world, cli, config):
    append(world.session(), reply_line("msg_1") + reply_line("msg_2", "Acme-Large"))
    totals = cli.json("show")["totals"]
    assert (totals["cost_usd"], totals["partly_priced"]) == (pytest.approx(174e-6), True)
    assert "+ unpriced" in cli("show")
    config('[prices."acme-large"]\ninput = 1\noutput = "$2"\ncache_read = 0.5')
    totals = cli.json("show")["totals"]
    assert (totals["cost_usd"], totals["partly_priced"]) == (pytest.approx(174e-6 + 73.5e-6), False)


@pytest.mark.parametrize(
    "model, rates",
    [
        ("claude-mythos-preview", (25, 125, 31.25, 50, 2.5)),
        ("claude-3-5-sonnet-20241022", (3, 15, 3.75, 6, 0.3)),
        ("claude-3-5-sonnet-v2@20241022", (3, 15, 3.75, 6, 0.3)),
        ("claude-3-7-sonnet-latest", (3, 15, 3.75, 6, 0.3)),
        ("anthropic/claude-3.7-sonnet:thinking", (3, 15, 3.75, 6, 0.3)),
        ("claude-sonnet-3-7", (3, 15, 3.75, 6, 0.3)),
        ("claude-3-sonnet-20240229", (3, 15, 3.75, 6, 0.3)),
        ("us.anthropic.claude-3-5-haiku-20241022-v1:0", (0.8, 4, 1, 1.6, 0.08)),
        ("claude-3-haiku-20240307", (0.25, 1.25, 0.3, 0.5, 0.03)),
        ("claude-3-opus-latest", (15, 75, 18.75, 30, 1.5)),
        ("claude-opus-4-0", (15, 75, 18.75, 30, 1.5)),
        ("claude-4-opus-20250514", (15, 75, 18.75, 30, 1.5)),
        ("claude-sonnet-4-0", (3, 15, 3.75, 6, 0.3)),
        ("claude-opus-4-5-20251101-thinking", (5, 25, 6.25, 10, 0.5)),
        ("claude-opus-4-6-thinking[1m]", (5, 25, 6.25, 10, 0.5)),
    ],
)
def test_older_models_and_aliases_are_priced(model, rates):
    kinds = (["input"], ["output"], ["write"], ["write", "hour"], ["read"])
    assert [cost(model, dict.fromkeys(kind, 10**6)) for kind in kinds] == pytest.approx(rates)


@pytest.mark.parametrize(
    "model",
    [
        "gpt-6.2-sol",
        "openai/gpt-6.2-sol",
        "openrouter/openai/GPT-6.2-Sol",
        "gpt-6.2-sol-2026-11-17",
        "us.openai.gpt-6.2-sol",
    ],
)
def test_another_makers_model_has_its_tiers_under_any_spelling(model):
    assert cost(model, {"input": 1000, "write": 1000, "read": 270_000, "output": 100}) == pytest.approx(0.0325)
    assert cost(model, {"read": 272_001}) == pytest.approx(272_001 * 0.2e-6)


@pytest.mark.parametrize(
    "model",
    ["gpt-6.9-sol", "gpt-5-ultra", "gpt-5.19", "deepseek-chat-v9", "kimi-k2.5:free", "glm-5.9", "gemini-2.5-pro-2"],
)
def test_a_model_is_not_priced_as_one_that_its_name_begins_with(model):
    assert cost(model, {"input": 1000}) is None


def test_a_write_with_no_price_of_its_own_costs_as_input():
    assert cost("gpt-5", {"write": 10**6}) == pytest.approx(1.25)


def calls_of(model, *times_and_costs):
    rows = Calls()
    for time, logged in times_and_costs:
        when = int(datetime.fromisoformat(time + "Z").timestamp() * 1000)
        rows.add(when, Usage(input=100_000, context=100_000, client_cost=logged), CallInfo(model))
    return rows


def test_peak_hours_between_two_cheap_calls_are_priced():
    calls = calls_of("deepseek-v4-pro", *((f"2026-12-01T{hour}:00", 0) for hour in ("00", "01", "04")))
    assert Prices().totals(calls).cost == pytest.approx(0.066 + 0.132 + 0.066)


def test_the_clients_own_cost_fills_in_call_by_call():
    calls = calls_of("acme", ("2027-01-01T00:00", 250_000_000), ("2027-01-01T00:01", 0))
    totals = Prices().totals(calls)
    assert (totals.cost, totals.unpriced_calls, totals.partly_priced) == (0.25, 1, True)
    assert [each.cost for each in Prices().each(calls)] == [0.25, None]
    assert Prices().totals(calls.span(1, 2)).cost is None


@pytest.mark.parametrize("written, logged", [("gpt-5", "openai/gpt-5-2025-08-07"), ("openai/gpt-5", "gpt-5")])
def test_the_users_price_beats_the_table_which_beats_the_clients(written, logged):
    calls = calls_of(logged, ("2027-01-01T00:00", 9 * 10**9))
    assert Prices().totals(calls).cost == pytest.approx(0.125)
    assert Prices({written: {"input": 7, "output": 7}}).totals(calls).cost == pytest.approx(0.7)


def test_claude_alone_never_opens_the_larger_table(monkeypatch):
    monkeypatch.setattr(prices, "_other_makers", lambda: pytest.fail("opened"))
    assert cost("claude-opus-5-6", {"input": 10**6}) == pytest.approx(4)
    assert cost("claude-opus-9", {"input": 1}) is None


def test_every_model_has_a_price_above_zero_for_any_call():
    table = json.loads((update_prices.FOLDER / "other_prices.json").read_text(encoding="utf-8"))
    for model, entries in prices.by_model(table).items():
        assert not {"before", "above", "hours"} & entries[-1].keys(), model
        assert min(Prices().rates(CallInfo(model), 0, 1)) > 0, model


def test_a_refresh_shows_a_disagreement_and_keeps_our_dates_and_modifiers():
    rates = {"input": 2, "output": 10, "cache_write": 2.5, "cache_write_1h": 4, "cache_read": 0.1}
    ours = [{**rates, "before": "2026-10-07", "cache_read": 0.2}, {**rates, "fast": 2}]
    table, listed = {"models": {"a-1 a-2": ours}}, {"a-1": [{**rates, "output": 8}], "a-2": ours, "a-3": [rates]}
    said = list(update_prices.refresh_claude(table, listed, "2027-01-02"))
    assert "a-1 on 2027-01-02: output 10 here, 8 there" in said
    assert table["models"] == {"a-1 a-2": ours, "a-3": [rates]}
    list(update_prices.refresh_claude(table, listed, "2027-01-02", accept=["a-1"]))
    assert table["models"]["a-2"] == ours
    assert table["models"]["a-1"] == [ours[0], {**ours[1], "before": "2027-01-02"}, {**rates, "output": 8, "fast": 2}]


def test_qwen_has_its_makers_tiers():
    assert cost("qwen/qwen3-coder-plus", {"input": 32_000}, {"input": 100_000}) == pytest.approx(0.032 + 0.18)


def test_a_report_accounts_for_the_clients_own_cost(world, cli, monkeypatch):
    add = Calls.add
    monkeypatch.setattr(
        Calls, "add", lambda self, time, usage, *rest: add(self, time, replace(usage, client_cost=10**9), *rest)
    )
    append(world.session(), reply_line("msg_1") + reply_line("msg_2", "Acme-Large"))
    report = cli.json("report")
    assert report["cost_by_kind"]["logged_by_client"] == 1
    assert sum(report["cost_by_kind"].values()) == pytest.approx(report["totals"]["cost_usd"])
    assert "client's price" in cli("report")


@pytest.mark.parametrize(
    "label, dollars",
    [
        (CallInfo("gpt-5.5"), 0.5),
        (CallInfo("gpt-5.5", fast=True), 1.25),
        (CallInfo("gpt-5.5", flex=True), 0.25),
        (CallInfo("gpt-5.4", fast=True), 0.5),
        (CallInfo("gpt-5.5-fast"), 1.25),
        (CallInfo("openai/GPT-5.5-Flex"), 0.25),
        (CallInfo("claude-opus-5-6-fast"), 0.8),
        (CallInfo("gpt-6.2-sol-ultrafast"), 0.6),
        (CallInfo("gpt-5-pro", fast=True), 1.5),
        (CallInfo("gpt-5-pro-fast"), None),
    ],
)
def test_each_service_tier_has_its_price(label, dollars):
    calls = Calls()
    calls.add(START, Usage(input=100_000, context=100_000), label)
    assert Prices().totals(calls).cost == pytest.approx(dollars)


@pytest.mark.parametrize("own, dollars", [("", 0.5), ("flex = 0.25", 0.25)])
def test_the_users_price_keeps_the_listed_multipliers_that_it_leaves_out(world, cli, config, own, dollars):
    usage = {"input_tokens": 100_000, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
    append(world.session(), reply_line(model="gpt-5.5-flex", usage=usage))
    config(f'[prices."gpt-5.5"]\ninput = 10\noutput = 0\ncache_read = 0\n{own}')
    assert cli.json("show")["totals"]["cost_usd"] == pytest.approx(dollars)


@pytest.mark.parametrize(
    "model, tier, dollars",
    [
        ("gpt-5.5", None, 0.5),
        ("gpt-5.5", "priority", 1.25),
        ("gpt-5.5", "fast", 1.25),
        ("gpt-5.5", "flex", 0.25),
        ("gpt-6-sol", None, 0.4),
        ("gpt-6-sol", "default", 0.2),
    ],
)
def test_a_codex_call_has_the_price_of_its_tier_or_of_its_models_default(cli, scratch_home, model, tier, dollars):
    thread, tokens = "019e8200-0000-7000-8000-000000000001", {"input_tokens": 100_000, "total_tokens": 100_000}
    settings = {"type": "thread_settings_applied", "thread_settings": {"service_tier": tier}}
    lines = [
        ("session_meta", {"id": thread, "cwd": "/work/shop"}),
        *([("event_msg", settings)] if tier else []),
        ("turn_context", {"model": model}),
        ("token_usage_record", {"response_id": "resp_1", "usage": tokens}),
    ]
    path = scratch_home / ".codex" / "sessions" / f"rollout-2026-12-17T12-00-00-{thread}.jsonl"
    path.parent.mkdir(parents=True)
    records = ({"timestamp": "2026-12-17T12:00:00Z", "type": kind, "payload": payload} for kind, payload in lines)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert cli.json("report")["totals"]["cost_usd"] == pytest.approx(dollars)


def test_a_refresh_brings_each_tiers_factor_with_its_dates():
    def price(dollars):
        return SimpleNamespace(input_mtok=dollars, output_mtok=5 * dollars)

    def variant(tier, dollars, constraint=None):
        return SimpleNamespace(when={"service_tier": tier}, prices=price(dollars), constraint=constraint)

    dearer = variant("priority", 6, SimpleNamespace(start_date=date(2027, 3, 1)))
    model = SimpleNamespace(prices=price(2), price_variants=[variant("flex", 1), variant("priority", 4), dearer])
    rates = {"input": 2, "output": 10, "flex": 0.5}
    assert update_prices.entries_of(model, "2027-01-02") == [
        {**rates, "before": "2027-03-01", "fast": 2},
        {**rates, "fast": 3},
    ]


def test_a_cached_profile_does_not_outlive_its_prices(world, world_clock, cli, config):
    world.work(world.session(live=False), 3)
    world.settle()
    world.now += DAY

    def costs():
        profile = cli.json("profile", "--since", "2020-01-01")
        return [part["cost_usd"] for part in profile["parts"]]

    assert any(costs())
    config('[prices."claude-opus-5-6"]\ninput = 0\noutput = 0\ncache_read = 0')
    assert not any(costs())
