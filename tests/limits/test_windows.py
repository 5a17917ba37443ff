"""`report --by window`, and how readings enter and leave history."""

import csv
import io
import shutil

import pytest

from support import World
from support.limits import Account, refuse
from tokwatch.core.store.history.file import History
from tokwatch.core.words import DAY, HOUR, MINUTE, SECOND, iso_time

pytestmark = pytest.mark.usefixtures("world_clock")


@pytest.fixture
def account(world, cli):
    return Account(world, cli)


@pytest.fixture
def rows(world, cli):
    def listed(*words):
        world.settle()
        document = cli.json("report", "--by", "window", *words)
        for figure in ("calls", "output"):
            assert sum(row["totals"][figure] for row in document["groups"]) == document["totals"][figure]
        return document["groups"]

    return listed


@pytest.fixture
def shared(world, account):
    """From 10% to 37%: 9 points are Heavy's, 3 are Light's and 15 were used elsewhere."""
    shop, blog = world.session(), world.session("/work/blog", live=False)
    heavy, light = world.agent(shop, "Heavy"), world.agent(blog, "Light")
    account.tell(shop, 10)
    for used in (14, 18, 22):
        world.now += MINUTE
        for agent in (heavy, heavy, heavy, light):
            agent.cached, agent.fresh = 100_000, 1000
            world.work(agent)
        account.tell(blog, used)
    world.now += MINUTE
    account.tell(shop, 37)
    return shop


def points(row):
    return {agent["description"]: agent["points"] for agent in row["heaviest"] if agent["points"]}


def delete_transcripts(controller):
    shutil.rmtree(controller.path.rpartition("projects")[0] + "projects")


def test_a_window_names_its_heaviest_and_later_calls_come_last(world, account, shared, rows):
    world.now += 6 * HOUR
    world.work(shared, turns=2)
    window, outside = rows()
    assert (window["start"], window["resets_at"]) == (iso_time(account.resets - 5 * HOUR), iso_time(account.resets))
    assert (window["peak_percentage"], window["before_first_reading"], window["elsewhere"]) == (37, 10, 15)
    assert (points(window), window["locked_out_seconds"]) == ({"Heavy": 9, "Light": 3}, 0)
    assert (outside["key"], outside["totals"]["calls"], outside.keys()) == ("none", 2, window.keys())
    assert [row["key"] for row in rows("--since", "1h")] == ["none"]


def test_a_controllers_row_names_its_session_unless_the_report_is_anonymous(world, account, cli, rows):
    controller = world.session()
    controller.record("custom-title", customTitle="Mend the tax")
    account.spend(controller, controller, [10, 14])
    [heavy] = rows()[0]["heaviest"]
    assert (heavy["description"], heavy["title"]) == ("controller", "Mend the tax")
    assert "Mend the tax" in cli("report", "--by", "window")
    for form in ([], ["--json"], ["--markdown"], ["--csv"]):
        assert "Mend the tax" not in cli("report", "--by", "window", "--anonymous", *form)


def test_a_selection_does_not_change_how_a_rise_is_shared(world, shared, rows):
    [window] = rows("--project", "blog")
    assert (points(window), window["elsewhere"]) == ({"Light": 3}, 15)
    [window] = rows("--since", iso_time(world.now - 90 * SECOND))
    assert (points(window), window["totals"]["calls"]) == ({"Heavy": 9, "Light": 3}, 4)


def test_an_early_reset_ends_a_window(world, account, rows):
    controller = world.session()
    account.spend(controller, world.agent(controller, "Heavy"), [90, 100, 2, 4])
    first, second = rows()
    assert (first["peak_percentage"], second["peak_percentage"], first["resets_at"]) == (100, 4, second["start"])
    assert first["locked_out_seconds"] == 60


def test_a_refusal_locks_out_until_now_or_the_reset_and_outlives_its_transcript(world, account, cli, rows):
    controller = world.session(live=False)
    world.agent(controller, "Heavy", turns=9)
    refuse(controller, account.resets)
    refused = world.now
    world.now += 10 * MINUTE
    refuse(controller, account.resets)
    world.settle()
    cli("report")
    assert History().count_readings(None, 2**62) == 2
    [window] = rows()
    assert window["locked_out_seconds"] == pytest.approx(600, abs=2)
    assert (window["heaviest"][0]["description"], points(window), window["elsewhere"]) == ("Heavy", {}, None)
    delete_transcripts(controller)
    world.now += 40 * DAY
    [later] = cli.json("report", "--by", "window")["groups"]
    assert later["locked_out_seconds"] == pytest.approx((account.resets - refused) / SECOND, abs=2)
    assert later["totals"] == window["totals"]


@pytest.mark.parametrize("window", ["five_hour", "seven_day"])
def test_each_lock_ends_at_the_next_successful_call_of_any_session(world, account, cli, rows, window):
    shop, blog = world.session(live=False), world.session("/work/blog", live=False)
    world.work(shop)
    account.tell(shop, 99)
    for minutes in (3, 7):
        world.now += MINUTE
        refuse(shop, account.resets, window)
        world.work(blog)  # under way at the refusal
        world.now += minutes * MINUTE - 2 * SECOND
        world.work(blog, turns=5)
    world.now += DAY
    assert [row["locked_out_seconds"] for row in rows("--project", "shop")] == [600]
    delete_transcripts(shop)
    assert [row["locked_out_seconds"] for row in rows()] == [600]


def test_work_that_goes_on_past_100_percent_was_never_locked_out(world, account, rows):
    controller = world.session()
    account.spend(controller, world.agent(controller, "Heavy"), [99, *[100] * 8])
    world.now += DAY
    assert [(row["peak_percentage"], row["locked_out_seconds"]) for row in rows()] == [(100, 0)]


def test_work_after_an_early_reset_does_not_undo_the_lockout_before_it(world, account, rows):
    controller = world.session()
    world.work(controller)
    account.tell(controller, 100)
    world.now += 30 * MINUTE
    account.resets = world.now + 5 * HOUR
    account.tell(controller, 0)
    account.spend(controller, controller, [50, 100])
    assert rows()[0]["locked_out_seconds"] == 30 * 60


def test_a_weekly_limit_locks_out_too_and_no_time_counts_twice(world, account, rows):
    controller = world.session()
    world.work(controller)
    account.tell(controller, 100, week=100)
    reached = world.now
    world.now += 9 * DAY
    assert [row["locked_out_seconds"] for row in rows()] == [(account.resets - reached) // SECOND, 3 * DAY // SECOND]


def test_each_account_has_its_own_windows(world, account, shared, cli, tmp_path):
    other = World(tmp_path / "other", seed=1)
    controller = other.session(live=False)
    other.work(controller, turns=3)
    refuse(controller, account.resets)
    other.settle()
    folders = ["--claude-dir", shared.path.rpartition("projects")[0], "--claude-dir", str(tmp_path / "other")]
    found = {row["peak_percentage"]: row for row in cli.json("report", "--by", "window", *folders)["groups"]}
    assert (points(found[37]), found[100]["totals"]["calls"]) == ({"Heavy": 9, "Light": 3}, 3)
    assert found[37]["key"] != found[100]["key"]


def test_without_readings_there_is_no_window(world, cli, rows):
    world.work(world.session())
    assert [row["key"] for row in rows()] == ["none"]
    assert "tokwatch install" in cli("report", "--by", "window")


@pytest.mark.parametrize("width", [40, 80])
def test_text_and_csv(shared, cli, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    lines = cli("report", "--by", "window").splitlines()
    assert max(map(len, lines)) <= width
    assert {("Heavy", "≈9%"), ("elsewhere", "≈15%")} <= {tuple(line.split()[:2]) for line in lines}
    [row] = csv.DictReader(io.StringIO(cli("report", "--by", "window", "--csv")))
    assert (float(row["peak_percentage"]), row["heaviest"], float(row["heaviest_points"])) == (37, "Heavy", 9)


def test_readings_alone_are_listed_and_forgotten(world, account, shared, cli):
    delete_transcripts(shared)
    [window] = cli.json("report", "--by", "window")["groups"]
    assert (window["totals"]["calls"], window["elsewhere"]) == (0, 27)
    assert "nothing to forget" in cli("forget", "--yes", "--project", "shop")
    assert "nothing to forget" in cli("forget", "--yes", "--until", iso_time(account.resets - HOUR))
    assert cli("forget", "--yes").startswith("Forgot 5 limit readings.")
    assert "no Claude Code" in cli.error("report", "--by", "window")


def test_without_history_a_report_stores_nothing_and_open_windows_are_forgotten(world, account, cli, config, rows):
    config("history = false")
    controller = world.session()
    world.work(controller)
    refuse(controller, account.resets)
    world.now += 6 * HOUR
    account.tell(controller, 20, resets=world.now + 4 * HOUR)
    assert [row["peak_percentage"] for row in rows()] == [100, 20]
    assert History().count_readings(None, 2**62) == 0
    assert cli("forget", "--yes").startswith("Forgot 1 limit reading.")
    assert [row["peak_percentage"] for row in rows()] == [100]


@pytest.mark.parametrize("form", [[], ["--json"], ["--csv"], ["--markdown"]])
def test_anonymous_windows_name_no_folder_of_several_accounts(world, account, shared, cli, tmp_path, form):
    other = World(tmp_path / "zebra", seed=1)
    controller = other.session(live=False)
    other.work(controller, turns=3)
    refuse(controller, account.resets)
    other.settle()
    words = ["report", "--by", "window", "--claude-dir", world.claude_dir, "--claude-dir", other.claude_dir, *form]
    assert "zebra" in "".join(cli(*words).split())
    anonymous = "".join(cli(*words, "--anonymous").split())
    assert [word for word in ("zebra", ".claude", "shop", "blog", "Heavy") if word in anonymous] == []
