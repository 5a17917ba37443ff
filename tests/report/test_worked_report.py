"""A small report whose figures are worked out by hand. Never paste the program's output in here.

Dollars for a million tokens:   write   read   output
Opus, one-hour cache              8     0.20     20
Opus, five-minute cache           5     0.20     20
Haiku, five-minute cache        1.25    0.10      5

Every call has 100 tokens of output. It reads the context of the call before it, and writes the rest of its own.
"""

import os
from pathlib import Path

import pytest

from support import PLAN
from tokwatch.core.words import DAY, HOUR, MINUTE, SECOND


def next_turn(world, writer, context):
    """Sets up the writer's next call, ten seconds later, to send exactly this much."""
    world.now += 10 * SECOND
    writer.fresh = context - writer.cached
    return writer


def edits(world, writer, contexts):
    for number, context in enumerate(contexts):
        writer.result(next_turn(world, writer, context).call("Edit", {"file_path": f"{number}.py"}), 0)


def skill(world, controller, name, context):
    controller.result(next_turn(world, controller, context).call("Skill", {"skill": name}), 0)


@pytest.fixture(autouse=True)
def fixed_clock(world, monkeypatch):
    monkeypatch.setattr("tokwatch.core.words.time_ns", lambda: world.now * 1_000_000)


@pytest.fixture
def worked(world):
    """The contexts, turn by turn:

    controller    20k (the plan starts), 21k to 45k (25 dispatches), 50k (it ends), two hours' pause, 33 × 210k
    reviewer n    10k, 10k + n × 2k, for n from 1 to 24
    implementer   10k, 60 × 160k
    """
    controller = world.session(live=False)
    skill(world, controller, PLAN, 20_000)
    for n in range(1, 25):
        reviewer = next_turn(world, controller, 20_000 + n * 1000).spawn(f"Review Task {n}", model="claude-haiku-4-5")
        edits(world, reviewer, [10_000])
        next_turn(world, reviewer, 10_000 + n * 2000).finish(controller)
    implementer = next_turn(world, controller, 45_000).spawn("Implement Task 25")
    edits(world, implementer, [10_000] + [160_000] * 59)
    next_turn(world, implementer, 160_000).finish(controller)
    skill(world, controller, "superpowers:finishing-a-development-branch", 50_000)
    world.now += 2 * HOUR
    controller.lose_cache()
    edits(world, controller, [210_000] * 33)
    controller.exit()
    world.settle()
    world.now += DAY
    return implementer


def usd(dollars):
    return pytest.approx(dollars, abs=1e-7)


def totals(calls, written, read, cost):
    return {
        "calls": calls,
        "input": 0,
        "cache_write": written,
        "cache_read": read,
        "output": calls * 100,
        "cost_usd": usd(cost),
        "partly_priced": False,
        "unpriced_calls": 0,
    }


# The controller in the plan reads 20k + 21k + … + 44k. After it, 45k once and 210k 32 times.
IN_PLAN = totals(26, 45_000, 800_000, 0.36 + 0.16 + 0.052)  # 847,600 tokens
AFTER_PLAN = totals(34, 5_000 + 210_000, 6_765_000, 1.72 + 1.353 + 0.068)  # 6,983,400
CONTROLLER = totals(60, 260_000, 7_565_000, 3.713)  # 7,831,000
# Reviewer n uses 20,200 + n × 2k tokens. The implementer reads 10k once and 160k 59 times.
REVIEWERS = totals(48, 240_000 + 600_000, 240_000, 1.05 + 0.024 + 0.024)  # 1,084,800
IMPLEMENTER = totals(61, 160_000, 9_450_000, 0.8 + 1.89 + 0.122)  # 9,616,100
SUBAGENTS = totals(109, 1_000_000, 9_690_000, 3.91)  # 10,700,900
EVERYTHING = totals(169, 1_260_000, 17_255_000, 7.623)  # 18,531,900
SPREAD = {
    "subagent_count": 25,
    "median_turns": 2,
    "median_tokens": 46_200,  # reviewer 13
    "top10_share": pytest.approx((9_616_100 + 541_800) / 10_700_900),  # the implementer, and reviewers 16 to 24
    "top4_percent_share": pytest.approx(9_616_100 / 10_700_900),  # one agent of 25
}


def only_what_is_in(expected, found):
    """Documents may gain fields."""
    if isinstance(expected, dict):
        return {key: only_what_is_in(value, found[key]) for key, value in expected.items()}
    if isinstance(expected, list):
        return [only_what_is_in(*pair) for pair in zip(expected, found, strict=True)]
    return found


def assert_holds(found, expected):
    assert only_what_is_in(expected, found) == expected


def test_every_figure_of_the_json(worked, cli):
    bands = [(1, 9, 24, 1_084_800), (10, 24, 0, 0), (25, 49, 0, 0), (50, 99, 1, 9_616_100)]
    bands += [(100, 149, 0, 0), (150, None, 0, 0)]
    expected = {
        "first_call": "2026-12-17T12:00:10.000Z",
        "last_call": "2026-12-17T14:28:10.000Z",  # 169 calls ten seconds apart, and the pause
        "session_count": 1,
        "totals": EVERYTHING,
        "cost_by_kind": {
            "input": 0,
            "cache_write": usd(2.08 + 1.05 + 0.8),
            "cache_read": usd(1.513 + 0.024 + 1.89),
            "output": usd(0.12 + 0.024 + 0.122),
            "web_search": 0,
        },
        "controllers": CONTROLLER,
        "subagents": {
            "totals": SUBAGENTS,
            **SPREAD,
            "histogram": [
                {"least_turns": least, "most_turns": most, "agents": agents, "tokens": tokens}
                for least, most, agents, tokens in bands
            ],
            "outliers": [{"id": worked.agent, "turns": 61, "several_tasks": False, "totals": IMPLEMENTER}],
        },
        "plans": [
            {
                "start": "2026-12-17T12:00:10.000Z",
                "end": "2026-12-17T12:22:40.000Z",  # the 136th call
                "end_inferred": False,
                "controller": IN_PLAN,
                "subagents": SUBAGENTS,
                "after": AFTER_PLAN,
                "subagent_count": 25,
                "controller_median_context": 32_500,
                "controller_turns_per_dispatch": 26 / 25,
            }
        ],
        "in_plans": {"controllers": IN_PLAN, "subagents": SUBAGENTS, **SPREAD},
        "after_plans": AFTER_PLAN,
        # Each subagent writes its first context once. Every agent reads it on each later turn but a rebuild.
        "startup": {
            "median_tokens": 10_000,
            "paid_again": 25 * 10_000,
            "reread": 58 * 20_000 + 24 * 10_000 + 60 * 10_000,
            "cost_usd": usd(0.232 + (0.3 + 0.024) + (0.05 + 0.12)),
        },
        "rebuilds": [{"cause": "cache expired", "count": 1, "tokens": 50_000, "premium_usd": usd(0.05 * (8 - 0.2))}],
        # A fresh start is the first context plus 30k. A restart writes that once and reads it ten times.
        "estimated_savings": {
            "clearing_when_due": {
                "tokens": 33 * (210_000 - 50_000) - 11 * 50_000,
                "cost_usd": usd(5.28 * 0.2 - 0.05 * (8 + 10 * 0.2)),
                "restarts": 1,
            },
            "splitting_long_subagents": {
                "tokens": 60 * (160_000 - 40_000) - 11 * 40_000,
                "cost_usd": usd(7.2 * 0.2 - 0.04 * (5 + 10 * 0.2)),
                "restarts": 1,
            },
        },
        "damaged_lines": 0,
        "too_long_lines": 0,
        "unreadable_replies": 0,
    }
    assert_holds(cli.json("report"), expected)
    assert_holds(cli.json("report"), expected)  # now from the cache


def test_every_figure_of_the_text(worked, cli, time_zone):
    time_zone("UTC0")
    text = " ".join(cli("report").split())
    expected = [
        "18.5M tokens, ≈$7.62",
        "17 Dec 2026 · 1 session · 25 subagents · 169 calls",
        "Re-reading context took 93.1% of the tokens; output was 0.09%.",
        "Controllers took 42%, subagents 58%.",
        "The top 4% of subagents took 90% of their tokens, the top ten 95%.",
        "7M (38%) was spent in a session whose plan had ended.",
        "/clear when it is due Would have saved ≈$0.56 and ≈4.7M tokens",
        "cache read 17.3M 93.1% $3.43",
        "cache write 1.3M 6.8% $3.93",
        "output 17k 0.09% $0.27",
        "input 0 0.00% $0.00",
        "controllers 7.8M 42.3% $3.71",
        "subagents 10.7M 57.7% $3.91",
        "shop 17 Dec 11.5M $4.48 25 22m 32k 1.0",
        "The median one took 2 turns and 46k tokens.",
        "1–9 24 1.1M 10%",
        "10–24 0 0 0% 25–49 0 0 0%",
        "50–99 1 9.6M 90%",
        "Implement Task 25 61 9.6M opus 5.6 $2.81 one shop",
        "The median agent starts with 10k of context.",
        "took 12% of all tokens, ≈$0.73: 2M in re-reads, and 250k to start subagents.",
        "cache expired 1 50k $0.39",
    ]
    assert [words for words in expected if words not in text] == [], text


def test_totals_by_model(worked, cli):
    opus = totals(60 + 61, 260_000 + 160_000, 7_565_000 + 9_450_000, 3.713 + 2.812)
    assert_holds(cli.json("report", "--by", "model")["groups"], [{"totals": opus}, {"totals": REVIEWERS}])


def test_each_row_shows_its_own_figures(worked, cli):
    rows = [" ".join(line.split()) for line in cli("show", worked.session).splitlines()]
    # Reviewer 24 costs 58k × 1.25 + 10k × 0.10 + 200 × 5.
    figures = {"controller": "7.6M 42% $3.71", "Implement Task 25": "52% $2.81", "Review Task 24": "10k <1% $0.07"}
    for name, cells in figures.items():
        assert any(name in row and cells in row for row in rows), name


@pytest.mark.parametrize("pause, rate", [(0, 60_200), (2 * MINUTE, 60_200 // 3), (HOUR, 40_100 // 5)])
def test_the_burn_rate_is_the_last_five_minutes_tokens_a_minute(world, cli, pause, rate):
    controller = world.session()
    edits(world, controller, [20_000])
    world.now += pause
    edits(world, controller, [40_000])
    world.settle()
    assert cli.json("show", controller.session)["tokens_per_minute"] == rate


@pytest.mark.parametrize("copy_id", ["00000000-0000-4000-8000-000000000000", "ffffffff-ffff-4fff-8fff-ffffffffffff"])
@pytest.mark.parametrize("copy_opens_with_a_record_of_its_own", [True, False])
def test_unmarked_copies_belong_to_the_older_session(world, cli, copy_id, copy_opens_with_a_record_of_its_own):
    """Some clients resume into a new file, and put the new session's id on the history that they copy."""
    original = world.session(live=False)
    edits(world, original, [20_000, 21_000, 22_000])
    history = Path(original.path).read_text().replace(original.session, copy_id)
    world.now += HOUR
    copy = world.stage.session(original.cwd)
    copy.session, copy.path = copy_id, os.path.join(os.path.dirname(original.path), f"{copy_id}.jsonl")
    if copy_opens_with_a_record_of_its_own:
        copy.say("Go on.")
    with open(copy.path, "a") as file:
        file.write(history)
    edits(world, copy, [23_000])
    world.settle()
    groups = cli.json("report", "--by", "session")["groups"]
    assert {group["key"]: group["totals"]["calls"] for group in groups} == {original.session: 3, copy_id: 1}


def test_days_follow_the_time_zone_when_it_changes(worked, cli, time_zone):
    def calls_by_day(zone):
        time_zone(zone)
        return {group["key"]: group["totals"]["calls"] for group in cli.json("report", "--by", "day")["groups"]}

    assert calls_by_day("UTC0") == {"2026-12-17": 169}
    assert calls_by_day("XYZ-11") == {"2026-12-17": 136, "2026-12-18": 33}  # midnight falls in the pause
    assert calls_by_day("XYZ-13") == {"2026-12-18": 169}
