"""Each rule, on both sides of its threshold."""

import pytest

from support import PLAN, compact, settled
from tokwatch.core.assess.episodes import AlertAnnouncer
from tokwatch.core.quantities import Budget
from tokwatch.core.words import HOUR, MINUTE


def alerts(world, controller, agent=None, rule=None, **limits):
    row = world.view(controller, **limits).rows[agent.agent if agent else "controller"]
    return [alert for alert in row.alerts if rule in (None, alert.rule)]


def levels(*args, **limits):
    return [alert.level for alert in alerts(*args, **limits)]


@pytest.mark.parametrize("finish", [False, True])
@pytest.mark.parametrize("turns, expected", [(49, []), (50, ["warning"]), (149, ["warning"]), (150, ["critical"])])
def test_turns(world, turns, expected, finish):
    controller = world.session()
    assert (
        levels(world, controller, world.agent(controller, turns=turns, growth=10, finish=finish), "turns") == expected
    )


def test_the_forecast_is_of_the_next_25_turns(world):
    controller = world.session()
    [alert] = alerts(world, controller, world.agent(controller, turns=50, growth=2000), "turns")
    # 25 × 118k + 2k × 325 + 25 × 100; of which 50k written at $5, 2.5k output at $20, and the rest read at $0.20
    assert alert.message == "Helper is at turn 50. Its next 25 turns: 3.6M, ≈$1.01"


@pytest.mark.parametrize(
    "peers, peer_context, context, expected",
    [
        (5, 600_000, 6_000_900, ["warning"]),
        (5, 600_000, 6_000_899, []),
        (4, 600_000, 9_000_000, []),
        (5, 1000, 4_999_899, []),
        (5, 1000, 4_999_900, ["warning"]),
    ],
)
def test_outlier(world, peers, peer_context, context, expected):
    controller = world.session()
    for _ in range(peers):
        world.agent(controller, context=peer_context, finish=True)
    assert levels(world, controller, world.agent(controller, context=context), "outlier") == expected


@pytest.mark.parametrize("growth, expected", [(249_999, []), (250_000, ["warning"])])
def test_context(world, growth, expected):
    controller = world.session()
    assert levels(world, controller, world.agent(controller, turns=2, growth=growth), "context") == expected


@pytest.mark.parametrize(
    "calls, expected",
    [
        ("T" * 7, []),
        ("T" * 8, ["warning"]),
        ("TR" * 7 + "T", ["warning"]),
        ("TTTTETTTT", []),
        ("TTTTSTTTT", []),
        ("TTTTTTTTE", []),
        ("P" * 20, []),
        ("SL" * 10, ["warning"]),
        ("WT" * 10, []),
    ],
)
def test_loop(world, calls, expected):
    tools = {
        "T": ("Bash", {"command": "pytest"}),
        "R": ("Read", {"file_path": "a.py"}),
        "E": ("Edit", {"file_path": "a.py"}),
        "S": ("Bash", {"command": "sed -i s/a/b/ a.py"}),
        "L": ("Bash", {"command": "pytest 2>&1 | tee a.log"}),
        "P": ("TaskOutput", {"task_id": "b1"}),
    }
    controller = world.session()
    agent = world.agent(controller)
    for number, letter in enumerate(calls):
        tools["W"] = ("Bash", {"command": f"echo fix{number} > a.py"})
        agent.result(agent.call(*tools[letter]), 10)
    assert levels(world, controller, agent, "loop") == expected


@pytest.mark.parametrize(
    "silence, excuse, expected",
    [
        (5 * MINUTE - 1, None, []),
        (5 * MINUTE, None, ["warning"]),
        (HOUR, "command", []),
        (HOUR, "child", []),
        (HOUR, "prompt", []),
        (HOUR, "gone", []),
    ],
)
def test_stalled(world, silence, excuse, expected):
    controller = world.session()
    agent = world.agent(controller)
    if excuse == "command":
        agent.call("Bash", {"command": "make"})
    elif excuse == "child":
        world.agent(agent)
    elif excuse == "prompt":
        agent.call("Edit", {"file_path": "a"})
        world.register(controller, "waiting")
    elif excuse == "gone":
        world.end_client(controller)
    world.now += silence
    assert levels(world, controller, agent, "stalled") == expected


@pytest.mark.parametrize(
    "budget, expected",
    [
        (Budget(24_100, False), []),
        (Budget(24_099, False), ["critical"]),
        (Budget(0.195, True), []),
        (Budget(0.193, True), ["critical"]),
    ],
)
def test_budget(world, budget, expected):
    controller = world.session()
    world.work(controller)
    assert levels(world, controller, None, "budget", budget=budget) == expected


@pytest.mark.parametrize(
    "pause, model, cause",
    [(6 * MINUTE, "", "cache expired"), (0, "claude-opus-5-5", "model changed"), (4 * MINUTE, "", "no visible cause")],
)
def test_a_rebuild_has_a_cause_and_a_premium(world, pause, model, cause):
    controller = world.session()
    agent = world.agent(controller, context=100_000)
    world.now += pause
    agent.model = model or agent.model
    agent.lose_cache()
    world.work(agent)
    [alert] = alerts(world, controller, agent, "cache")
    assert (alert.level, alert.message) == (
        "hint",
        f"Helper rebuilt 100k of cache at turn 2: {cause}, ≈$0.48 more than reading it",
    )


def test_neither_a_compaction_nor_a_small_write_is_a_rebuild(world):
    controller = world.session()
    agent = world.agent(controller, context=100_000)
    compact(agent, 9_000)
    world.work(agent, growth=999)
    agent.lose_cache()
    world.work(agent)
    compact(agent, 50_000)
    world.work(agent)
    assert levels(world, controller, agent, "cache") == []


@pytest.mark.parametrize(
    "context, idle, expected",
    [
        (150_000, 55 * MINUTE, ["warning"]),
        (149_999, 55 * MINUTE, []),
        (150_000, 55 * MINUTE - 1, []),
        (150_000, HOUR, []),
    ],
)
def test_a_large_cache_about_to_expire(world, context, idle, expected):
    controller = world.session(context=context)
    controller.call()
    world.now += idle
    assert levels(world, controller, None, "cache") == expected


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"description": "Implement Tasks 7-9"}, ["several tasks"]),
        ({"description": "Do task 3 and task 4"}, ["several tasks"]),
        ({"description": "Implement Task 7 - 2 files"}, []),
        ({"kind": "Explore"}, ["costly search"]),
        ({"kind": "Explore", "model": "claude-haiku-5-5"}, []),
        ({"turns": 3, "growth": 100, "finish": True}, ["tiny task"]),
        ({"turns": 4, "growth": 100, "finish": True}, []),
    ],
)
def test_dispatch(world, options, expected):
    controller = world.session()
    assert [
        alert.brief for alert in alerts(world, controller, world.agent(controller, **options), "dispatch")
    ] == expected


@pytest.mark.parametrize("context, expected", [(149_999, []), (150_000, ["hint"])])
def test_a_plan_begun_in_a_heavy_context(world, context, expected):
    controller = world.session(context=context)
    world.skill(controller, PLAN)
    assert levels(world, controller, None, "dispatch") == expected


def test_every_rule_can_be_switched_off(world, cli, config):
    controller = world.session()
    agent = world.agent(controller, "Tasks 1-2", turns=150, growth=2000)
    agent.lose_cache()
    for _ in range(8):
        agent.result(agent.call("Bash", {"command": "ls"}), 0)
    assert {alert["rule"] for alert in cli.json("show")["agents"][1]["alerts"]} == {
        "turns",
        "context",
        "loop",
        "stalled",
        "cache",
        "dispatch",
    }
    config(
        "[alerts]\n"
        + "".join(f"{rule} = false\n" for rule in ("turns", "context", "loop", "stalled", "cache", "dispatch"))
    )
    assert cli.json("show")["agents"][1]["alerts"] == []


def test_only_what_is_new_and_urgent_interrupts_and_only_once(world):
    controller, monitor, episodes = world.session(), world.monitor(), AlertAnnouncer()

    def notices():
        return [notice.message for notice in episodes.take(settled(monitor).sessions)]

    def loop(agent):
        for _ in range(8):
            agent.result(agent.call("Bash", {"command": "ls"}), 0)

    world.agent(controller, "Old", turns=150, growth=10)
    assert notices() == []
    agent = world.agent(controller, "New", turns=142, growth=10)
    world.agent(controller, "Over", turns=150, growth=10, finish=True)
    assert [message for message in notices() if "silent" not in message] == []
    loop(agent)
    [merged] = notices()
    assert "same call 8 times" in merged
    assert "turn 150" not in merged  # one incident notifies once
    loop(agent)
    assert notices() == []
    world.work(agent)
    loop(agent)
    [again] = notices()
    assert "turn" not in again


def test_a_dollar_budget_says_when_it_cannot_be_checked(world):
    controller = world.session(model="acme")
    world.work(controller)
    assert levels(world, controller, None, "budget", budget=Budget(1, True)) == ["warning"]


@pytest.mark.parametrize("model, expected", [("anthropic/claude-opus-5.6", ["warning"]), ("gpt-6.2-sol", [])])
def test_only_anthropics_cache_is_known_to_expire(world, model, expected):
    controller = world.session(context=150_000, model=model)
    controller.lifetime = "5m"
    world.work(controller)
    controller.call()
    world.now += 4 * MINUTE + 30_000
    assert levels(world, controller, None, "cache") == expected
