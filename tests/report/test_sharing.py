"""Reports for sharing, the trend by week, and periods side by side."""

import pytest

from support import PLAN, append, reply_line
from tokwatch.core.costs.prices import is_public_model
from tokwatch.core.words import DAY
from tokwatch.tui.arguments import GROUPINGS

pytestmark = pytest.mark.usefixtures("world_clock")


def a_weeks_work(world, agents, growth, name="Implement Task 1", **options):
    controller = world.session("/home/zed/zebra", live=False)
    controller.title("Zebra launch")
    world.skill(controller, PLAN)
    for _ in range(agents):
        world.agent(controller, name, turns=60, growth=growth, finish=True, **options)
    controller.exit()
    return controller


@pytest.mark.parametrize("form", [[], ["--full"], ["--markdown"], ["--json"], ["--csv"]])
@pytest.mark.parametrize("by", [[], ["--by", "project"], ["--by", "session"], ["--by", "type"]])
def test_anonymous_leaves_out_every_name(world, cli, form, by):
    controller = a_weeks_work(world, 3, 9000, "Implement Task 1: zebra", kind="zebra-keeper")
    assert "zebra" in cli("report", *form, *by).lower()
    shown = cli("report", "--anonymous", *form, *by).lower()
    assert [word for word in ("zebra", "zed", controller.session[:8]) if word in shown] == []
    assert cli.json("report", "--anonymous")["totals"] == cli.json("report")["totals"]


@pytest.mark.parametrize("model", ["ft:gpt-5:zebra::9x", "zebra/gpt-5", "zebra-claude-opus-5-6", "claude-opus-5@zebra"])
@pytest.mark.parametrize("form", [["--full"], ["--markdown"], ["--json"], ["--csv"]])
def test_anonymous_names_only_public_models_and_efforts(world, cli, model, form):
    a_weeks_work(world, 3, 9000, model=model)
    append(world.session(live=False), reply_line(model=model, effort="zebra-effort"))
    assert "zebra" in cli("report", "--by", "model") and "zebra" in cli("report", "--by", "effort")
    for by in ([], *(["--by", by] for by in GROUPINGS if by != "window")):
        assert "zebra" not in cli("report", "--anonymous", *form, *by).lower()
    keys = {group["key"] for group in cli.json("report", "--anonymous", "--by", "model")["groups"]}
    assert keys == {"claude-opus-5-6", "model-1"}


@pytest.mark.parametrize("model", ["gpt-5.1-codex", "claude-3-5-haiku-20241022", "us.anthropic.claude-opus-4-1-v1:0"])
def test_a_makers_own_model_is_public(model):
    assert is_public_model(model)


def test_markdown_keeps_a_name_as_text(world, cli):
    a_weeks_work(world, 1, 1000, "a|b <img> [x](y)")
    shown = cli("report", "--markdown")
    [row] = [line for line in shown.splitlines() if "img" in line]
    assert shown.startswith("# tokwatch report\n") and "<img>" not in row and "[x](y)" not in row
    assert row.replace("\\|", "").count("|") == 8


def test_a_busy_week_does_not_look_worse(world, cli, time_zone):
    time_zone("UTC0")
    a_weeks_work(world, 1, 1000)
    world.now += 7 * DAY
    a_weeks_work(world, 4, 1000)
    world.now += DAY
    first, second = (side["measures"] for side in cli.json("compare", "last week", "this week")["periods"])
    # 60 turns from 20k, growing by 1k, with 100 of output each
    assert first["tokens_per_dispatch"]["value"] == second["tokens_per_dispatch"]["value"] == 60 * (49_500 + 100)
    assert (second["dispatches"]["ratio"], second["turns"]["value"]) == (4, 4 * 60 + 5)
    assert [week["turns"] for week in cli.json("report")["weeks"]] == [62, 245]
    assert "21 Dec (part)" in cli("report") and "Per dispatch" in cli("compare", "last week", "this week")


def test_periods_that_cannot_be_compared(world, cli):
    controller = a_weeks_work(world, 1, 1000)
    assert "no calls" in cli.error("compare", "2020-01", "this week")
    assert "period" in cli.error("compare", controller.session, "this week")


def test_the_report_gives_the_best_three_suggestions_and_full_lists_every_outlier(world, cli):
    a_weeks_work(world, 7, 9000)
    assert cli.json("report")["suggestions"] and "What to change" in cli("report")
    assert (cli("report").count("Implement Task 1"), cli("report", "--full").count("Implement Task 1")) == (5, 7)
