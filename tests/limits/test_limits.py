"""A subscription's limits: readings from the status line, the forecast, and who used what."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from support import settled
from support.limits import Account, refuse
from tokwatch.core.assess.episodes import AlertAnnouncer
from tokwatch.core.sources.claude.limits import _reset_time_in, reached_limit
from tokwatch.core.store.history.file import History
from tokwatch.core.words import DAY, HOUR, MINUTE, SECOND, iso_time
from tokwatch.tui.claude.statusline import cached_status_line

pytestmark = pytest.mark.usefixtures("world_clock")


@pytest.fixture
def account(world, cli):
    return Account(world, cli)


@pytest.fixture
def busy(world, account):
    controller = world.session()
    agent = world.agent(controller, "Heavy")
    account.tell(controller, 30, week=41)
    return controller, agent


def test_a_user_with_an_api_key_sees_nothing_and_gets_no_file(world, account, cli, scratch_home):
    controller = world.session()
    world.agent(controller)
    cli("statusline", stdin=json.dumps({"session_id": controller.session, "transcript_path": controller.path}).encode())
    shown = account.show(controller)
    assert (shown["limits"], shown["limit_points"], shown["agents"][1]["limit_points"]) == ([], None, None)
    assert list(scratch_home.rglob("history.sqlite")) == []


def test_the_forecast_is_at_the_recent_rate_and_lapses(world, account, busy):
    account.spend(*busy, [32, 34, 36, 38, 40])
    limit = account.five_hour(busy[0])
    assert (limit["used_percentage"], limit["read_at"]) == (40, iso_time(world.now))
    assert (limit["full_at"], limit["resets_at"]) == (iso_time(world.now + 30 * MINUTE), iso_time(account.resets))
    world.now += 20 * MINUTE
    assert account.five_hour(busy[0]) == limit | {"full_at": None}


def test_a_window_that_resets_first_is_never_full(account, busy):
    for used in (31, 32, 33):
        account.world.now += 4 * MINUTE
        account.tell(busy[0], used)
    assert account.five_hour(busy[0])["full_at"] is None


def test_stale_and_repeated_values_change_nothing(world, account, busy):
    idle = world.session("/work/blog", live=False)
    account.spend(*busy, [33, 36])
    before = account.five_hour(busy[0])
    world.now += SECOND
    for controller, used, resets in (
        (idle, 5, None),
        (busy[0], 35, None),
        (busy[0], 36, None),
        (idle, 99, world.now - HOUR),
    ):
        account.tell(controller, used, resets)
    assert account.five_hour(busy[0]) == account.five_hour(idle) == before


def test_an_idle_sessions_first_reading_is_as_old_as_its_last_reply(world, account):
    controller, then = world.session(), world.now + SECOND
    world.work(controller)
    world.now += HOUR
    account.tell(controller, 30)
    assert account.five_hour(controller)["read_at"] == iso_time(then)


def test_a_new_window_begins_afresh(world, account, busy):
    account.spend(*busy, [40, 50])
    world.now = account.resets + MINUTE
    assert [limit["window"] for limit in account.show(busy[0])["limits"]] == ["seven_day"]
    account.resets = world.now + 5 * HOUR
    world.work(busy[1])
    account.tell(busy[0], 1)
    account.spend(*busy, [3])
    assert (account.five_hour(busy[0])["used_percentage"], account.points(busy[0])["Heavy"]) == (3, 2)


def test_a_window_that_the_provider_resets_early(account, busy):
    account.spend(*busy, [50, 70, 2, 4])
    assert (account.five_hour(busy[0])["used_percentage"], account.points(busy[0])["Heavy"]) == (4, 2)


def test_rises_are_shared_by_price_among_all_sessions(world, account):
    shop, blog = world.session(), world.session("/work/blog", live=False)
    heavy, light = world.agent(shop, "Heavy"), world.agent(blog, "Light")
    account.tell(shop, 10)
    for used in (14, 18, 22):
        for agent in (heavy, heavy, heavy, light):
            agent.cached, agent.fresh = 100_000, 1000
            world.work(agent)
        account.tell(blog, used)
    assert (account.points(shop), account.points(blog)) == (
        {"controller": 0, "Heavy": 9},
        {"controller": 0, "Light": 3},
    )
    assert account.show(shop)["limit_points"] == {"five_hour": 9}
    assert (account.five_hour(shop)["before_first_reading"], account.five_hour(shop)["elsewhere"]) == (10, 0)


@pytest.mark.parametrize("points_of_a_cheap_call", [0.22, 1])
def test_a_call_weighs_its_price_whatever_the_rises_suggest(world, account, points_of_a_cheap_call):
    """At this size of context, a call on Haiku costs 0.22 of one on Opus."""
    controller, used = world.session(), 10
    dear, cheap = world.agent(controller, "Dear"), world.agent(controller, "Cheap", model="claude-haiku-5-5")
    account.tell(controller, used)
    for agents in [[dear, cheap, cheap]] * 10 + [[dear]] * 10:
        for agent in agents:
            agent.cached, agent.fresh = 100_000, 1000
            world.work(agent)
            used += 1 if agent is dear else points_of_a_cheap_call
        account.tell(controller, round(used))
    cheap_share = 10 * (1 + 2 * points_of_a_cheap_call) * 0.44 / 1.44  # of the rises while both were at work
    expected = {"controller": 0, "Dear": used - 10 - cheap_share, "Cheap": cheap_share}
    assert account.points(controller) == pytest.approx(expected, abs=1.5)


def test_a_rise_with_no_local_call_is_elsewhere(world, account, busy):
    account.spend(*busy, [32, 34])
    world.now += MINUTE
    account.tell(busy[0], 49)
    assert (account.points(busy[0])["Heavy"], account.five_hour(busy[0])["elsewhere"]) == (4, 15)


def test_so_is_a_jump_that_one_local_reply_brings_to_light(account, busy):
    account.spend(*busy, [32, 34, 56, 58])
    assert (account.points(busy[0])["Heavy"], account.five_hour(busy[0])["elsewhere"]) == (8, 20)


def test_a_call_that_is_logged_after_its_reading_still_gets_its_rise(world, account, busy):
    account.spend(*busy, [32, 34, 36])
    world.now += SECOND
    account.tell(busy[0], 38)
    busy[1].cached, busy[1].fresh = 100_000, 1000
    world.work(busy[1])
    assert (account.points(busy[0])["Heavy"], account.five_hour(busy[0])["elsewhere"]) == (8, 0)


def test_the_rule_names_the_heavy_agent_even_of_another_session(world, account, busy, time_zone):
    time_zone("UTC0")
    other = world.session("/work/blog", live=False)
    account.spend(*busy, [31, 32])
    assert account.alerts(busy[0]) == []
    account.spend(*busy, [37, 42, 47])
    [(row, alert)] = account.alerts(busy[0])
    assert (row, alert["level"]) == ("Heavy", "warning")
    assert alert["message"].startswith(
        "The 5-hour limit is at 47%, full by 12:20 at this rate (resets 14:00); Heavy is"
    )
    world.work(other)
    [(row, alert)] = account.alerts(other)
    assert (row, "Heavy in shop is using most" in alert["message"]) == ("controller", True)


@pytest.mark.parametrize("used, levels", [(89, []), (90, ["warning"]), (100, ["critical"])])
def test_the_rule_without_a_rate(world, account, used, levels):
    controller = world.session()
    account.tell(controller, 5, week=used)
    assert [alert["level"] for _, alert in account.alerts(controller)] == levels


def test_the_monitor_sees_a_new_reading_and_notifies_once(world, account):
    controller, monitor, episodes, notices = world.session(), world.monitor(), AlertAnnouncer(), []
    first, second = world.agent(controller, "Heavy"), world.agent(controller, "Second")
    account.tell(controller, 30)
    for agent, used in ((first, [31]), (first, [36, 41]), (second, [46, 51, 56, 61])):
        notices += episodes.take(settled(monitor).sessions)
        account.spend(controller, agent, used)
    [session] = settled(monitor).sessions
    assert (session.meter.limits[0].used, session.alarming[0].name) == (61, "Second")
    assert [notice.name for notice in notices + episodes.take([session])] == ["Heavy"]


def test_forecasts_speak_in_points_once_there_is_a_rate(world, account):
    controller = world.session()
    agent = world.agent(controller, "Long", turns=50, growth=1000)
    account.tell(controller, 30)

    def forecast():
        return next(
            each["message"] for each in account.show(controller)["agents"][1]["alerts"] if each["rule"] == "turns"
        )

    account.spend(controller, agent, [31, 32])
    assert "$" in forecast()
    account.spend(controller, agent, [33, 34, 35])
    assert forecast().endswith("% of the 5-hour limit")


def test_a_refusal_is_a_reading_and_is_kept(world, account):
    controller = world.session()
    quota = {"status": "rejected", "rateLimitType": "five_hour", "resetsAt": account.resets // SECOND}
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": "You've hit your 5-hour limit"}]}
    controller.record("assistant", message=message, isApiErrorMessage=True, quotaLimits=quota)
    assert [alert["level"] for _, alert in account.alerts(controller)] == ["critical"]
    assert account.five_hour(world.session("/work/blog", live=False))["reached"] is True


def test_a_strangers_log_shows_its_own_limits_and_is_not_kept(world, account, busy, cli, tmp_path):
    info = {
        "status": "allowed",
        "rateLimitType": "five_hour",
        "utilization": 0.77,
        "resetsAt": account.resets // SECOND,
    }
    lines = [
        {"type": "system", "subtype": "init", "session_id": "ci-run", "cwd": "/ci"},
        {"type": "rate_limit_event", "rate_limit_info": info, "written_at": iso_time(world.now)},
    ]
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert [limit["used_percentage"] for limit in cli.json("show", tmp_path / "log.jsonl")["limits"]] == [77]
    assert account.five_hour(busy[0])["used_percentage"] == 30


def test_without_history_limits_work_and_only_open_windows_are_stored(world, account, config, scratch_home):
    config("history = false")
    controller = world.session()
    account.tell(controller, 30)
    world.now += 3 * HOUR
    account.tell(controller, 7, world.now + 4 * HOUR)
    assert account.five_hour(controller)["used_percentage"] == 7
    [path] = scratch_home.rglob("history.sqlite")
    assert str(path) != History().path
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT used FROM readings").fetchall() == [(7,)]


@pytest.mark.parametrize("used, resets", [(None, 1), (-1, 1), ("x", 1), (1e9, 1), (5, 1e30), (5, None)])
def test_odd_values_are_no_reading(world, cli, account, used, resets):
    controller = world.session()
    resets = account.resets // SECOND if resets == 1 else resets
    windows = {"five_hour": {"used_percentage": used, "resets_at": resets}, "spend_limit": 3}
    told = {"session_id": controller.session, "transcript_path": controller.path, "rate_limits": windows}
    assert cli("statusline", stdin=json.dumps(told).encode()).startswith("ctx")
    assert account.show(controller)["limits"] == []


@pytest.mark.parametrize("before", [[], [32], [32, 34, 36]])
def test_a_jump_that_the_first_reply_after_a_break_brings_to_light_is_elsewhere(world, account, busy, before):
    account.spend(*busy, before)
    world.now += HOUR
    busy[1].cached, busy[1].fresh = 0, 50_000  # written to a cold cache, which outweighs all the earlier calls
    world.work(busy[1])
    account.tell(busy[0], 99)
    assert account.five_hour(busy[0])["elsewhere"] >= 30


def test_a_refusal_that_names_no_window_fills_the_one_with_its_reset(world, account, busy):
    world.now += MINUTE
    message = {
        "model": "<synthetic>",
        "content": [{"type": "text", "text": "You've hit your limit · resets 2pm (UTC)"}],
    }
    busy[0].record("assistant", message=message, isApiErrorMessage=True)
    limits = account.show(busy[0])["limits"]
    assert [(each["window"], each["reached"]) for each in limits] == [("five_hour", True), ("seven_day", False)]


def test_a_transcript_of_another_config_folder_is_not_given_this_ones_limits(world, account, cli, tmp_path):
    theirs = world.session("/work/blog", live=False)
    world.work(theirs)
    shutil.move(world.claude_dir / "projects", tmp_path / "other-projects")
    [transcript] = (tmp_path / "other-projects").glob("*/*.jsonl")
    mine = world.session()
    account.tell(mine, 95)
    assert (account.five_hour(mine)["used_percentage"], cli.json("show", transcript)["limits"]) == (95, [])


def test_a_reset_in_a_named_zone_is_read_where_the_system_has_no_zones_of_its_own():
    noon_utc = 1_797_508_800_000
    assert _reset_time_in("You've hit your limit · resets 3pm (Europe/Berlin)", noon_utc) == noon_utc + 2 * 3_600_000


@pytest.mark.parametrize("record_only", [False, True])
def test_a_reply_confirms_a_figure_and_an_idle_session_does_not(world, account, busy, record_only):
    controller, agent = busy
    windows = {"five_hour": {"used_percentage": 30, "resets_at": account.resets // SECOND}}
    told = json.dumps({"session_id": controller.session, "transcript_path": controller.path, "rate_limits": windows})
    for _ in range(40):
        world.now += 29 * SECOND
        world.work(agent)
        world.settle()
        assert "5h 30% (" not in cached_status_line(told.encode(), record_only)
    replied = world.now
    assert History().count_readings(None, 2**62) == 2 + 4
    world.now += HOUR
    controller.record("user", message={"role": "user", "content": "No reply has come to this."})
    world.settle()
    cached_status_line(told.encode(), record_only)
    assert account.five_hour(controller)["read_at"] == iso_time(replied)
    world.work(agent)
    world.settle()
    assert "5h 30% (" not in cached_status_line(told.encode(), record_only)
    assert account.five_hour(controller)["read_at"] == iso_time(world.now)


def test_a_lower_figure_confirms_nothing(world, account, busy):
    read_at = account.five_hour(busy[0])["read_at"]
    world.now += HOUR
    account.spend(*busy, [29])
    assert account.five_hour(busy[0])["read_at"] == read_at


@pytest.mark.parametrize("is_another_session", [False, True])
def test_the_critical_alert_lasts_until_a_call_succeeds(world, account, busy, is_another_session):
    controller, agent = busy
    worker = world.session("/work/blog", live=False) if is_another_session else agent
    for _ in range(2):
        world.now += MINUTE
        refuse(controller, account.resets)
        world.work(worker)  # under way at the refusal
        assert [alert["level"] for _, alert in account.alerts(controller)] == ["critical"]
        world.now += 2 * MINUTE
        world.work(worker)
        assert (account.alerts(controller), account.five_hour(controller)["reached"]) == ([], True)


def test_a_limit_on_one_model_gives_way_once_work_goes_on(world, account, busy):
    controller, agent = busy
    refuse(controller, account.resets + DAY, "seven_day_opus")
    assert "switch model, or resume" in world.view(controller).advice.message
    world.work(controller)
    account.spend(controller, agent, [60, 80, 96])
    [(_, alert)] = account.alerts(controller)
    assert alert["message"].startswith("The 5-hour limit is at 96%")
    assert world.view(controller).advice.brief == "Do what matters first"
    assert account.tell(controller, 96).count("5h 96%") == 1


def test_a_limit_on_one_model_is_nothing_to_a_session_on_another(world, account):
    shop, blog = world.session(), world.session("/work/blog", live=False)
    world.work(shop)
    refuse(blog, account.resets + DAY, "seven_day_sonnet")
    assert [alert["level"] for _, alert in account.alerts(blog)] == ["critical"]
    assert (account.alerts(shop), world.view(shop).advice.brief) == ([], "No /clear needed")


def test_the_status_line_makes_a_refusal_known_to_other_sessions(world, account, busy):
    refuse(busy[0], account.resets)
    account.tell(busy[0], 30)
    assert account.five_hour(world.session("/work/blog", live=False))["reached"] is True


def test_the_forecast_ends_when_the_rises_stop(world, account, busy):
    account.spend(*busy, [40, 50, 60, 70])
    world.now += 2 * MINUTE
    assert account.five_hour(busy[0])["full_at"]
    world.now += 2 * MINUTE
    assert (account.five_hour(busy[0])["full_at"], account.alerts(busy[0])) == (None, [])


@pytest.mark.parametrize("is_on_show", [True, False])
def test_an_agent_that_has_ended_is_not_blamed(world, account, busy, is_on_show):
    controller, agent = busy
    account.spend(*busy, [50, 70, 92])
    agent.finish(controller)
    shown = controller if is_on_show else world.session("/work/blog", live=False)
    world.work(shown)
    [(row, alert)] = account.alerts(shown)
    assert (row, "most" in alert["message"]) == ("controller", False)


@pytest.mark.parametrize(
    "used, week, ending",
    [
        ([31, 32, 33, 93], 41, "; most was used elsewhere (≈59%)"),
        ([31, 32, 33, 100], 41, "; most was used elsewhere (≈66%)"),
        ([31, 32, 33], 91, ":00)"),
        ([40, 50, 60], 100, ":00"),
    ],
)
def test_an_agent_with_a_small_or_unknown_share_is_not_blamed(account, busy, time_zone, used, week, ending):
    time_zone("UTC0")
    account.spend(*busy, used)
    account.tell(busy[0], used[-1], week=week)
    [(row, alert)] = account.alerts(busy[0])
    assert row == "controller" and alert["message"].endswith(ending)


def test_of_two_reached_limits_the_alert_names_the_one_that_resets_last(world, account):
    controller = world.session()
    account.tell(controller, 100, week=100)
    [(_, alert)] = account.alerts(controller)
    assert alert["message"].startswith("The weekly limit is reached")


@pytest.mark.parametrize("window", ["seven_day_overage_included", "seven_day_haiku", "overage", "seven_day_new_kind"])
def test_a_window_of_another_model_or_of_an_unknown_kind_is_not_the_accounts(world, account, window):
    shop, blog = world.session(), world.session("/work/blog", live=False)
    world.work(shop)
    refuse(blog, account.resets + DAY, window)
    for controller in (blog, shop):
        account.tell(controller, 20, week=55)
    assert [alert["level"] for _, alert in account.alerts(blog)] == ["critical"]
    assert (account.used(shop), account.alerts(shop)) == ([20, 55], [])


@pytest.mark.parametrize(
    "words, window",
    [
        ("You've hit your Fable limit", "seven_day_overage_included"),
        ("You've hit your weekly Opus limit", "seven_day_opus"),
        ("You've hit your weekly limit", "seven_day"),
        ("You've hit your session limit", "five_hour"),
        ("Claude AI usage limit reached", ""),
    ],
)
def test_a_refusal_without_fields_names_its_window_in_words(words, window):
    assert reached_limit(None, words, 0).window == window


def test_a_fall_that_a_new_session_is_the_first_to_report(world, account):
    old = world.session("/work/blog", live=False)
    account.spend(old, old, [93])
    new = world.session()
    account.spend(new, new, [0, 2])
    account.tell(old, 93)
    assert (account.used(new), account.used(old), account.alerts(new)) == ([2], [2], [])


@pytest.mark.parametrize("back", [95, 96])
def test_a_login_to_another_account_and_back(world, account, back):
    controller = world.session()
    for used, resets in ((95, None), (4, account.resets + HOUR), (back, None)):
        world.work(controller)
        account.tell(controller, used, resets)
        assert account.used(controller) == [used]


def test_two_sessions_on_two_accounts_each_have_their_own_figures(world, account):
    shop, blog = world.session(), world.session("/work/blog", live=False)
    for controller, used, resets in ((shop, 10, None), (blog, 96, account.resets + HOUR)):
        world.work(controller)
        account.tell(controller, used, resets)
    assert (account.used(shop), account.used(blog), account.alerts(shop)) == ([10], [96], [])


def test_a_session_with_an_api_key_shows_none_of_a_subscribers_limits(world, account, cli):
    keyed, subscriber = world.session(), world.session("/work/blog", live=False)
    account.spend(subscriber, subscriber, [96])
    world.work(keyed)
    world.settle()
    line = cli("statusline", stdin=json.dumps({"session_id": keyed.session, "transcript_path": keyed.path}).encode())
    assert ("5h" in line, account.used(keyed), account.alerts(keyed)) == (False, [], [])


@pytest.mark.skipif(sys.platform == "win32", reason="a link needs a privilege there")
def test_readings_show_where_the_projects_folder_is_a_link(world, account, tmp_path):
    controller = world.session()
    (tmp_path / "disk").mkdir()
    moved = shutil.move(world.claude_dir / "projects", tmp_path / "disk")
    (world.claude_dir / "projects").symlink_to(moved)
    account.spend(controller, controller, [30, 32])
    assert (account.used(controller), account.points(controller)) == ([32], {"controller": 2})


@pytest.mark.parametrize(
    "seconds, rise, has_forecast", [(43, 4, False), (280, 8, False), (320, 8, True), (43, 10, True)]
)
def test_a_forecast_needs_five_minutes_of_readings_or_ten_points(world, account, seconds, rise, has_forecast):
    controller = world.session()
    account.tell(controller, 0)
    for used in (rise // 2, rise):
        world.now += seconds * SECOND // 2
        world.work(controller)
        account.tell(controller, used)
    assert bool(account.five_hour(controller)["full_at"]) == has_forecast


def test_a_short_burst_does_not_set_the_rate(world, account, busy):
    for used in range(31, 41):
        world.now += 4 * MINUTE
        account.spend(*busy, [used])
    account.spend(*busy, [42, 44, 46])
    assert account.five_hour(busy[0])["full_at"] is None  # at the burst's pace it would be full in half an hour


def test_the_forecast_ends_with_the_agent_that_caused_it(world, account, busy):
    controller, agent = busy
    account.spend(*busy, [40, 50, 60])
    assert account.five_hour(controller)["full_at"]
    agent.finish(controller)
    world.work(controller)
    assert (account.five_hour(controller)["full_at"], account.alerts(controller)) == (None, [])


def test_a_reading_that_calls_have_overtaken_shows_its_age(world, account, busy, cli):
    world.now += 3 * MINUTE
    assert account.five_hour(busy[0])["overtaken"] is False
    world.work(busy[1])
    assert account.five_hour(busy[0])["overtaken"] is True
    assert "5h 30% (3m ago)" in cli("show", busy[0].session)
    assert "5h 30% (" not in account.tell(busy[0], 30, week=41)
