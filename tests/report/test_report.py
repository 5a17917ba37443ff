import csv
import io
import shutil
from pathlib import Path

import pytest

from support import FIXTURES, PLAN, World
from tokwatch.core.tree.plans import parse_task_and_role
from tokwatch.core.words import DAY, SECOND

FINISH = "superpowers:finishing-a-development-branch"


def fork(world, controller):
    copy = world.stage.session(controller.cwd)
    marked = f'"sessionId":"{copy.session}","requestSessionId":"{controller.session}"'
    Path(copy.path).write_text(Path(controller.path).read_text().replace(f'"sessionId":"{controller.session}"', marked))
    copy.cached = controller.cached
    return copy


def calls_by_part(report):
    return [
        part["calls"]
        for part in (report["in_plans"]["controllers"], report["in_plans"]["subagents"], report["after_plans"])
    ]


@pytest.fixture
def plan(world):
    controller = world.session(live=False)
    world.work(controller, 5)
    world.skill(controller, PLAN)
    world.agent(controller, "Implement Task 1", turns=4, finish=True)
    world.agent(controller, "Review Task 1", turns=2, finish=True)
    return controller


def test_a_plan_ends_just_before_the_next_workflow_skill(world, cli, plan):
    world.skill(plan, FINISH)
    world.agent(plan, "Tidy up", turns=7, finish=True)
    report = cli.json("report")
    assert calls_by_part(report) == [3, 6, 9]
    assert [report["in_plans"][key] for key in ("subagent_count", "median_turns", "top10_share")] == [2, 3, 1]
    assert [(p["session_id"], p["end_inferred"], p["controller_turns_per_dispatch"]) for p in report["plans"]] == [
        (plan.session, False, 1.5)
    ]


@pytest.mark.parametrize("ended, expected", [(True, [3, 6, 4]), (False, [7, 6, 0])])
def test_without_one_only_an_ended_session_has_an_inferred_end(world, world_clock, cli, plan, ended, expected):
    world.work(plan, 4)
    if ended:
        plan.exit()
    report = cli.json("report")
    assert (calls_by_part(report), report["plans"][0]["end_inferred"]) == (expected, ended)


def test_what_follows_a_plan_stops_at_the_next(world, cli, plan):
    world.skill(plan, "brainstorming")
    world.now += SECOND
    plan.command("executing-plans")
    world.skill(plan, "executing-plans")
    world.work(plan, 2)
    plans = cli.json("report")["plans"]
    assert [(p["controller"]["calls"], p["after"]["calls"]) for p in plans] == [(3, 1), (3, 0)]


def test_a_plan_that_goes_on_in_a_fork_is_one_plan(world, cli, plan):
    world.work(plan, 2)
    copy = fork(world, plan)
    plan.exit()
    world.agent(copy, "Implement Task 2", turns=3, finish=True)
    world.skill(copy, FINISH)
    report = cli.json("report")
    assert [p["session_id"] for p in report["plans"]] == [plan.session]
    assert calls_by_part(report) == [6, 9, 1]


def test_copied_calls_count_once_when_their_original_is_gone(world, cli, plan):
    for _ in range(2):
        fork(world, plan)
    before = cli.json("report")["totals"]
    Path(plan.path).unlink()
    assert cli.json("report")["totals"] == before


def test_a_skill_that_is_only_mentioned_starts_no_plan(world, cli):
    controller = world.session()
    controller.say(f"Should I use {PLAN}?")
    controller.result(controller.call("Read", {"file_path": PLAN}), 0, f"<command-name>/{PLAN}</command-name>")
    assert cli.json("report")["plans"] == []
    assert "The heaviest sessions" in cli("report")


@pytest.mark.parametrize(
    "description, part",
    [
        ("Implement Task 3: fix the review page", ("3", "implementer")),
        ("Review Task 12 (spec + quality)", ("12", "reviewer")),
        ("re-review task 2 fix round 1", ("2", "reviewer")),
        ("Fix Task 4 findings", ("4", "fix")),
        ("implement_tasks_7_9", ("7-9", "implementer")),
        ("Final whole-branch review", ("", "final review")),
        ("Review code changes", ("", "final review")),
        ("Find tax callers", None),
    ],
)
def test_roles_in_a_plan(description, part):
    assert parse_task_and_role(description) == part


def test_outliers_rebuilds_and_savings(world, cli, plan):
    agent = world.agent(plan, "Implement Tasks 2-4", turns=150, growth=2000)
    world.now += DAY
    agent.lose_cache()
    agent.finish(plan)
    report = cli.json("report")
    [outlier] = report["subagents"]["outliers"]
    assert (outlier["description"], outlier["turns"], outlier["several_tasks"]) == ("Implement Tasks 2-4", 151, True)
    assert [band["agents"] for band in report["subagents"]["histogram"]] == [2, 0, 0, 0, 0, 1]
    assert [(r["cause"], r["count"], r["tokens"]) for r in report["rebuilds"]] == [("cache expired", 1, 318_000)]
    assert report["startup"]["paid_again"] == 60_000
    assert 0 < report["estimated_savings"]["splitting_long_subagents"]["tokens"] < report["totals"]["cache_read"]
    text = cli("report")
    assert "Implement Tasks 2-4" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("by", ["day", "project", "session", "model", "effort", "type"])
def test_groups_and_csv_add_up_to_the_totals(world, cli, plan, by):
    world.now += DAY
    other = world.session("/work/other", model="claude-sonnet-5-6")
    other.effort = "low"
    world.work(other, 3)
    report = cli.json("report", "--by", by)
    rows = list(csv.DictReader(io.StringIO(cli("report", "--csv"))))
    assert len(report["groups"]) == 2
    assert len(rows) == report["totals"]["calls"]
    for name in ("cache_read", "cost_usd"):
        assert sum(group["totals"][name] for group in report["groups"]) == pytest.approx(report["totals"][name])
        assert sum(float(row[name]) for row in rows) == pytest.approx(report["totals"][name])


def test_periods_and_days_are_local(world, cli, time_zone):
    time_zone("JST-9")
    controller = world.session()
    for hours in (2, 1, 24):  # 23:00 on the 17th, then midnight on the 18th and the 19th
        world.now += hours * 3600 * SECOND
        controller.call()
    assert [group["key"] for group in cli.json("report", "--by", "day")["groups"]] == [
        "2026-12-17",
        "2026-12-18",
        "2026-12-19",
    ]
    assert cli.json("report", "--since", "2026-12-18", "--until", "18 Dec 2026")["totals"]["calls"] == 1
    assert "no calls" in cli.error("report", "--since", "2026-12-20")
    assert "period is empty" in cli.error("report", "--since", "2026-12-20", "--until", "2026-12-01")


@pytest.mark.parametrize(
    "by, keys",
    [
        ("hour", ["2026-12-27 23:00", "2026-12-28 00:00", "2027-01-01 00:00"]),
        ("week", ["2026-12-21", "2026-12-28"]),
        ("month", ["2026-12", "2027-01"]),
    ],
)
def test_hours_weeks_and_months_are_local(world, cli, time_zone, by, keys):
    time_zone("IST-5:30")
    controller = world.session()
    for minutes in ((10 * 24 + 6) * 60 + 29, 1, 4 * 24 * 60):  # 23:59 on a Sunday, midnight, and New Year
        world.now += minutes * 60 * SECOND
        controller.call()
    assert [group["key"] for group in cli.json("report", "--by", by)["groups"]] == keys


def test_project(world, cli):
    for turns, cwd in enumerate(["/work/shop", "/work/shop-api", "/work/shop/.claude/worktrees/x"], 1):
        world.work(world.session(cwd), turns)
    assert [cli.json("report", "--project", name)["totals"]["calls"] for name in ("SHOP", "api", "/work/shop/")] == [
        4,
        2,
        4,
    ]
    assert "there are shop, shop-api" in cli.error("report", "--project", "nope")


def test_compare_gives_medians_spread_and_ratios(world, cli, tmp_path):
    solo = world.session(context=9_900)
    world.work(solo)
    for seed, context in enumerate([9_800, 19_800, 49_800], 1):
        run = World(tmp_path / "runs" / str(seed), seed)
        run.agent(run.session(context=10_000), context=context, model="claude-haiku-5-5", finish=True)
    first, second = cli.json("compare", solo.session[:6], tmp_path / "runs")["sides"]
    assert (first["run_count"], second["run_count"]) == (1, 3)
    assert second["measures"]["tokens"] == {"median": 30_000, "least": 20_000, "most": 60_000, "ratio": 3}
    assert second["subagent_models"] == [{"model": "claude-haiku-5-5", "effort": "high", "agents": 3}]
    assert all(
        text in cli("compare", solo.path, tmp_path / "runs")
        for text in ("3 runs", "3.00×", "20k–60k", "haiku 5.5 high")
    )


def test_compare_reads_headless_logs_and_names_a_file_that_is_none(cli, tmp_path):
    shutil.copy(FIXTURES / "stream.jsonl", tmp_path / "copy.log")
    measures = cli.json("compare", FIXTURES / "stream.jsonl", tmp_path / "copy.log")["sides"][1]["measures"]
    assert (measures["cost_usd"]["ratio"], measures["subagents"]["median"]) == (1, 1)
    (tmp_path / "notes.jsonl").write_text('{"a": 1}\nhello\n')
    assert "notes.jsonl is neither" in cli.error("compare", tmp_path / "copy.log", tmp_path / "notes.jsonl")
