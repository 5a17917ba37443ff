"""Each runaway rule on both sides of its threshold, beside healthy work that looks like it."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from support import World, compact, settled
from support.codex import Thread
from support.runaways import found, large_session, poll, respawn, rest, set_timer, shell, type_prompt, wake
from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.selection import Selection
from tokwatch.core.assess.episodes import AlertAnnouncer
from tokwatch.core.costs.prices import Prices
from tokwatch.core.live.choice import Target
from tokwatch.core.report.runaways import runaways_in
from tokwatch.core.runaways.finder import RunawayFinder
from tokwatch.core.settings import Settings, Thresholds
from tokwatch.core.sources.commands import is_known_to_write
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.words import HOUR, MINUTE, SECOND

COMMAND = "<command-message>log</command-message><command-name>/log</command-name><command-args>{}</command-args>"


def rules(world, controller, **limits):
    return [(alert.rule, alert.level) for alert in found(world, controller, **limits)]


def test_polling_is_a_hint_then_a_warning_with_the_cost_of_those_turns(world):
    controller = large_session(world)
    poll(world, controller, 20, growth=0)  # the first is a new call
    assert rules(world, controller) == []
    poll(world, controller, 1, growth=0)
    assert rules(world, controller) == [("polling", "hint")]
    poll(world, controller, 60, growth=0)
    [alert] = found(world, controller)
    assert (
        alert.message
        == "controller is polling, for 80 turns at 700k: sleep 5; gh run view 7 (≈$11.20, ≈$8.39 a minute)"
    )
    assert (alert.level, alert.runaway.spent.tokens) == ("warning", 80 * 700_000)
    assert rules(world, controller, polling=0) == []


@pytest.mark.parametrize("end", [type_prompt, lambda world, agent: world.work(agent)])
def test_a_prompt_or_a_change_ends_polling(world, end):
    controller = large_session(world)
    poll(world, controller, 40)
    end(world, controller)
    poll(world, controller, 10)
    assert rules(world, controller) == []


@pytest.mark.parametrize(
    "command", ["sleep {}; cat log", "echo try {}; gh run view 7", "tail -n {} log", "make status # attempt {}"]
)
def test_a_poll_may_count_up(world, command):
    controller = large_session(world)
    for number in range(30):
        shell(world, controller, command.format(number))
    assert rules(world, controller) == [("polling", "warning")]


@pytest.mark.parametrize(("edits", "expected"), [(0, [("polling", "warning")]), (1, [])])
def test_a_controller_may_wait_for_an_agent_that_changes_things(world, edits, expected):
    controller = large_session(world)
    agent = world.agent(controller)
    for _ in range(6):
        poll(world, controller, 10)
        world.work(agent, edits)
    assert rules(world, controller) == expected


@pytest.mark.parametrize(
    ("words", "goal", "expected"),
    [
        ("<heartbeat>Check it.</heartbeat>", "", ["timer"]),
        ("Hi", "", []),
        ("", "goal", ["client"]),
        ("", "user_goal", []),
    ],
)
def test_codex_heartbeats_and_goal_rounds_are_no_person(world, words, goal, expected):
    thread = Thread(world).ask().call().finish()
    for _ in range(25):
        if goal:
            thread.write("event_msg", type="task_started")
            thread.inject("user", f'<codex_internal_context source="{goal}">Go on.')
        else:
            thread.ask(words)
        thread.call().finish()
    sources = Sources([Home("codex", str(world.claude_dir.parent / ".codex"))])
    past = runaways_in(Archive(sources, None, None, world.now), Selection(), Prices(), Thresholds(runaway=0))
    assert [each.runaway.woken_by for each in past] == expected


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize(("by", "words"), [("timer", "a timer"), ("hook", "a hook"), ("agent", "other agents")])
def test_wake_ups_are_no_person_and_count_as_polls(world, by, words, marked):
    controller = large_session(world)
    for _ in range(15):
        rest(world, controller)
        wake(world, controller, by, marked=marked)
        shell(world, controller, "git status --short")
    [alert] = found(world, controller)
    assert (alert.rule, alert.runaway.woken_by) == ("polling", by)
    assert words in alert.message


def test_agents_that_ping_each_other_are_one_incident(world):
    controller = world.session()
    mates = [world.agent(controller, name, context=400_000) for name in ("Ann", "Bob")]
    for _ in range(30):
        for mate in mates:
            rest(world, mate)
            wake(world, mate, "agent")
    [alert] = found(world, controller)
    assert (alert.subject, alert.runaway.others, alert.runaway.size) == ("Ann", (mates[1].agent,), 58)


@pytest.mark.parametrize(
    "step",
    [
        lambda world, agent, n: shell(world, agent, f"sed -i 's/a/b/' src/part{n}.py"),
        lambda world, agent, n: shell(world, agent, f"cat src/part{n}.py"),
        lambda world, agent, n: shell(world, agent, f"sleep 1; gh issue view {n}"),
        lambda world, agent, n: (shell(world, agent, f"./migrate {n}"), shell(world, agent, "make check", f"{n} ok")),
        lambda world, agent, n: agent.result(agent.call("WebFetch", {"url": f"https://example.com/{n}"}), 100),
        lambda world, agent, n: agent.result(agent.call("TaskUpdate", {"taskId": str(n)}), 100),
        lambda world, agent, n: shell(world, agent, "./next.sh && git commit -am step", f"[main {n}]"),
        lambda world, agent, n: agent.result(agent.call("Read", {"file_path": f"part{n}.py"}), 100),
        lambda world, agent, n: agent.result(agent.call("mcp__jira__create_issue", {"title": f"No. {n}"}), 100),
    ],
)
def test_many_small_steps_that_read_or_change_something_new_are_work(world, step):
    controller = large_session(world)
    for number in range(60):
        world.now += SECOND
        step(world, controller, number)
    assert rules(world, controller) == []


@pytest.mark.parametrize(
    ("command", "changes"),
    [
        ("sed -i.bak 's/a/b/' x", True),
        ("find . -name '*.py' | xargs -n1 sed -i s/a/b/", True),
        ("cat > notes.md <<EOF\nx\nEOF", True),
        ("python - <<EOF\nPath('a').write_text('x')\nEOF", True),
        ("git -C app commit -m x", True),
        ("gh pr create --fill", True),
        ("ruff check --fix", True),
        ("'x' | Set-Content a.txt", True),
        ("python - <<EOF\nprint(1 > 0)\nEOF", False),
        ("make test > /dev/null 2>&1", False),
        ("grep 'a > b; rm x' log", False),
        ("git merge-base main HEAD; gh pr view", False),
        ("sed -n 1,9p x", False),
    ],
)
def test_what_plainly_changes_something(command, changes):
    assert is_known_to_write(command) == changes


def test_a_swarm_is_one_alert_however_its_agents_behave(world):
    controller = world.session()
    agents = [world.agent(controller, f"Angle {n}", turns=0, context=50_000) for n in range(19)]
    for agent in agents:
        poll(world, agent, 22)
    assert {rule for rule, _ in rules(world, controller)} == {"polling"}
    poll(world, world.agent(controller, turns=0), 1)
    view = world.view(controller)
    [alert] = found(world, controller)
    assert (alert.rule, alert.runaway.spent.tokens) == ("swarm", view.totals.tokens)
    assert alert.message.startswith("A swarm of 20 agents started with no change and no prompt (≈$")
    world.work(agents[3])
    assert "swarm" not in dict(rules(world, controller))


def test_the_advice_does_not_say_to_carry_on_beside_a_runaway(world):
    controller = large_session(world)
    poll(world, controller, 30)
    assert world.view(controller).advice.brief == "No /clear needed"


def test_a_runaway_of_an_ended_session_is_in_the_past_tense(world):
    controller = world.session()
    mate = world.agent(controller, "Ann", context=400_000)
    mate.note(name="ann", teamName="shop", taskKind="in_process_teammate")
    poll(world, mate, 30)
    rest(world, mate)
    world.end_client(controller)
    assert found(world, controller)[0].message.startswith("Ann was polling")


def test_a_workflows_agents_count_though_they_begin_with_the_users_prompt_and_its_time(world):
    controller = world.session()
    agents = [controller.spawn(f"Claim {number}", context=50_000) for number in range(20)]
    for agent in agents:
        poll(world, agent, 1)
    assert rules(world, controller) == [("swarm", "warning")]


def test_a_cache_that_is_missed_on_each_turn(world):
    controller = large_session(world, 500_000)
    for expected in ([], [], [("rebuilding", "warning")]):
        controller.lose_cache()
        world.work(controller, growth=0, output=0)
        assert rules(world, controller) == expected
    [alert] = world.view(controller).controller.alerts  # and no hint about the cache beside it
    assert (alert.runaway.spent.cost, alert.runaway.gets_work_done) == (pytest.approx(3 * 4), False)


@pytest.mark.parametrize(("by", "edits", "expected"), [("timer", 0, [False]), ("timer", 1, [True]), ("", 0, [])])
def test_wake_ups_with_a_cold_cache(world, by, edits, expected):
    controller = large_session(world, 500_000)
    for _ in range(4):
        rest(world, controller)
        world.now += 2 * HOUR
        wake(world, controller, by) if by else type_prompt(world, controller)
        controller.lose_cache()
        poll(world, controller, 7)
        world.work(controller, edits)
    alerts = found(world, controller)
    assert [alert.runaway.gets_work_done for alert in alerts if alert.rule == "rebuilding"] == expected
    assert len(alerts) == len(expected)


@pytest.mark.parametrize(("edits", "level"), [(1, "hint"), (0, "warning")])
def test_a_cache_that_expires_while_agents_work_is_only_a_hint(world, edits, level):
    controller = large_session(world, 250_000)
    for _ in range(6):
        agent = world.agent(controller, turns=edits)
        world.now += 2 * HOUR
        agent.call()
        controller.lose_cache()
    assert rules(world, controller) == [("rebuilding", level)]


@pytest.mark.parametrize(("edits", "expected"), [(0, [("compacting", "warning")]), (1, [])])
def test_three_compactions_with_no_change(world, edits, expected):
    controller = world.session()
    for _ in range(3):
        assert rules(world, controller) == []
        for name in "abc":
            shell(world, controller, f"cat {name}.py", growth=90_000)
        world.work(controller, edits)
        compact(controller, 20_000)
    shell(world, controller, "cat a.py")
    assert rules(world, controller) == expected


@pytest.mark.parametrize(("model", "turns"), [("claude-opus-5-6", 150), ("acme", 165)])
def test_unattended_takes_any_shape_and_counts_tokens_where_there_is_no_price(world, model, turns):
    controller = large_session(world, model=model)
    for number in range(turns):
        shell(world, controller, f"cat part{number}.py", growth=1500)
        if number == turns - 20:
            assert rules(world, controller) == []
    [alert] = found(world, controller)
    assert (alert.rule, "$" in alert.message) == ("unattended", model != "acme")
    assert rules(world, controller, unattended=0) == []


@pytest.mark.parametrize(
    ("times", "options", "is_named"),
    [
        (10, {}, True),
        (9, {}, False),
        (12, {"prompt": "Log file {}."}, False),
        (12, {"prompt": "x" * 900 + " {} " + "y" * 900}, False),
        (10, {"prompt": COMMAND.format("all")}, True),
        (12, {"prompt": COMMAND.format("x " * 900 + "{}")}, False),
        (12, {"edits": True}, False),
        (12, {"pause": 7 * MINUTE}, False),
    ],
)
def test_respawning(world, times, options, is_named):
    respawn(world, 5, cwd="/work/other")
    alerts = found(world, respawn(world, times, **options))
    assert [(alert.rule, alert.runaway.size) for alert in alerts] == [("respawning", 10)] * is_named


def test_a_monitor_on_an_ended_session_is_told_of_respawns_once(world):
    monitor, announcer, notices = world.monitor(Target(respawn(world, 1).session)), AlertAnnouncer(), []
    for _ in range(14):
        respawn(world, 1, pause=2 * MINUTE)
        notices += announcer.take(settled(monitor).sessions)
    assert [notice.brief for notice in notices] == ["respawning ≈$8.00"]


def test_failures_that_take_turns_are_stuck(world):
    controller = world.session()
    for _ in range(3):
        assert rules(world, controller) == []
        for failing, passing in (("pytest", "ruff check"), ("ruff check", "pytest")):
            world.work(controller)
            shell(world, controller, passing)
            shell(world, controller, failing, f"error: {failing} says no", failed=True)
    [alert] = found(world, controller)
    assert "is stuck: pytest and ruff check failed in turn, 6 times" in alert.message
    shell(world, controller, "pytest")
    shell(world, controller, "ruff check")
    assert rules(world, controller) == []


@pytest.mark.parametrize("name", ["sha256:{:x}", "build-{:x}", "req_011CT{:X}zz9Qa"])
def test_a_changing_hash_does_not_hide_the_same_failure(world, name):
    controller = world.session()
    for number in range(5):
        shell(
            world,
            controller,
            "make image",
            f"error: cannot pull {name.format(0xA3F9C21D + number * 7919)}",
            failed=True,
        )
    assert rules(world, controller) == [("stuck", "warning")]


def test_retries_are_stuck_and_not_also_polling_or_unattended(world):
    controller = large_session(world)
    for _ in range(200):
        shell(world, controller, "cat missing.tgz", "cat: missing.tgz: No such file", growth=0, failed=True)
    [alert] = found(world, controller)
    assert (alert.rule, alert.runaway.spent.tokens) == ("stuck", 200 * 700_000)


@pytest.mark.parametrize(
    ("cron", "doing"),
    [
        ("*/10 * * * *", "wakes every 10m, ≈$0.14 each"),
        ("7 */2 * * *", "wakes every 2h, ≈$5.60 each"),
        ("0,30 * * * *", "wakes every 30m, ≈$0.14 each"),
    ],
)
def test_a_timer_shows_on_the_row_until_it_is_overdue_or_deleted(world, cron, doing):
    controller = large_session(world)
    set_timer(world, controller, cron)
    assert world.view(controller).controller.doing == doing
    world.now += 5 * HOUR
    assert world.view(controller).controller.doing == ""
    set_timer(world, controller, cron)
    controller.result(controller.call("CronDelete", {"id": "4eb31b1b"}), 0)
    rest(world, controller)
    assert world.view(controller).controller.doing == ""


def test_the_report_the_profile_and_json_tell_of_it(world, cli, world_clock):
    controller = large_session(world)
    poll(world, controller, 81, growth=0)
    respawn(world, 10, cwd="/work/secret")
    spent = {"tokens": 80 * 700_000, "cost_usd": 11.2}
    assert cli.json("show", controller.session)["agents"][0]["alerts"][0]["spent"] == spent
    first, second = cli.json("report", "--runaways")["runaways"]
    assert (first["session_id"], first["agent"], first["spent"]) == (controller.session, "controller", spent)
    assert (first["rule"], second["rule"]) == ("polling", "respawning")
    for shared in ([], ["--json"], ["--csv"], ["--markdown"]):
        text = cli("report", "--runaways", "--anonymous", *shared)
        assert "respawning" in text
        assert not any(name in text for name in ("secret", "gh run", controller.session[:8]))
    assert "--runaways" in cli("report")
    for selection in ([controller.session], ["--since", "1d"]):
        assert cli.json("profile", *selection)["suggestions"][0]["kind"] == "runaway"


STEPS = {
    "poll": lambda world, agent: poll(world, agent, 4),
    "fail": lambda world, agent: [shell(world, agent, "make", "error: no", failed=True) for _ in range(3)],
    "edit": lambda world, agent: world.work(agent),
    "cold": lambda world, agent: (agent.lose_cache(), poll(world, agent, 1)),
    "compact": lambda world, agent: (compact(agent, 300_000), poll(world, agent, 1)),
    "wake": lambda world, agent: (rest(world, agent), wake(world, agent, "hook")),
    "prompt": type_prompt,
}
LOW = Thresholds(polling=6, rebuilding=2, compacting=2, swarm=3, unattended=9, runaway=0.01)
SWARM_WITH_A_POLLER = [("poll", 0), ("spawn", 0), ("spawn", 0), ("poll", 2), ("poll", 2), ("spawn", 0)]


@given(st.lists(st.tuples(st.sampled_from([*STEPS, "spawn", "finish"]), st.integers(0, 5)), min_size=8, max_size=30))
@example(steps=[*SWARM_WITH_A_POLLER, ("edit", 0)])
@example(steps=[*SWARM_WITH_A_POLLER, ("finish", 2), ("edit", 0)])
def test_live_fresh_and_looking_back_agree(tmp_path_factory, steps):
    world = World(tmp_path_factory.mktemp("claude"))
    agents = [large_session(world, 300_000)]
    monitor = world.monitor(Target(agents[0].session), Settings(alerts=LOW))
    for step, number in steps:
        agent = agents[number % len(agents)]
        if step == "spawn":
            agents.append(world.agent(agent, turns=0, context=200_000))
        elif step != "finish":
            STEPS[step](world, agent)
        elif agent is not agents[0]:
            agent.finish(agents[0])
        view = settled(monitor).sessions[0]
    live = [alert.runaway for row in view.rows.values() for alert in row.alerts if alert.runaway]
    assert sorted(live) == sorted(alert.runaway for alert in found(world, agents[0], **LOW._asdict()))
    past = runaways_in(Archive(world.sources(), None, None, world.now), Selection(), Prices(), LOW)
    listed = {(each.rule, each.agent, each.start, each.spent.tokens) for _, _, each in past}
    assert {(each.rule, each.agent, each.start, each.spent.tokens) for each in live} <= listed


def test_looking_back_prices_no_stretch_of_a_dear_but_healthy_session_again(world, monkeypatch):
    controller = large_session(world)
    world.work(controller, 600, growth=0)  # each turn edits, and together they cost many times the threshold
    rows, prices, priced = list(world.view(controller).rows.values()), Prices({}), []
    monkeypatch.setattr(prices, "totals", lambda calls: priced.append(calls) or Prices({}).totals(calls))
    finder = RunawayFinder(controller.session, Thresholds(unattended=7), prices)
    assert finder.all_runaways(rows) == []
    assert len(priced) < 5
