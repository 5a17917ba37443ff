"""What needs the user: an agent that is stuck, waits, or failed. And what an agent has been doing."""

from itertools import permutations

import pytest

from support import PLAN, recording, settled
from tokwatch.core.assess.episodes import AlertAnnouncer
from tokwatch.core.words import MINUTE, SECOND

RED = "FAILED tests/test_tax.py::test_round - assert 101 == 100\n1 failed, 3 passed in 0.31s"


def run(world, agent, output, command="pytest -k tax", is_error=True, tool="Bash"):
    world.now += SECOND
    block = {"tool_use_id": agent.call(tool, {"command": command}), "type": "tool_result", "content": output}
    agent.record("user", message={"role": "user", "content": [block | {"is_error": is_error}]})


def rules(world, controller, agent, **limits):
    return [alert.rule for alert in world.view(controller, **limits).rows[agent.agent].alerts]


@pytest.fixture
def pair(world):
    controller = world.session()
    return controller, world.agent(controller, "Tax")


def test_only_the_stuck_agent_of_the_recording(cli, world):
    recording("stuck-or-working", world.claude_dir)
    [session] = (world.claude_dir / "projects").glob("*/*.jsonl")
    agents = cli.json("show", str(session))["agents"]
    [stuck] = [agent for agent in agents if "stuck" in [alert["rule"] for alert in agent["alerts"]]]
    assert stuck["files_edited"] == 1
    assert {call["outcome"] for call in stuck["recent"] if call["tool"] == "Bash"} == {"failed"}
    turns = [call["turn"] for call in stuck["recent"]]
    assert turns == sorted(turns) and turns[-1] == stuck["turns"] - 1


@pytest.mark.parametrize("times, expected", [(4, []), (5, ["stuck"])])
@pytest.mark.parametrize(
    "output, options",
    [
        (lambda n: RED, {}),
        (lambda n: RED, {"tool": "PowerShell"}),
        (lambda n: RED, {"command": "pytest -k tax 2>&1 | tail -5", "is_error": False}),
        (lambda n: RED.replace("0.31s", f"{n}.{n}7s"), {}),
        (lambda n: f"12:0{n}:11 Error: cannot open /tmp/tmp{n}abcd/x.db", {}),
        (lambda n: f"src/tax.ts:{n + 10}:5 - error TS2322: not a number\nFound 1 error.", {"is_error": False}),
    ],
)
def test_the_same_failure_whatever_was_edited(world, pair, output, options, times, expected):
    for n in range(times):
        world.work(pair[1])
        run(world, pair[1], output(n), **options)
    assert rules(world, *pair) == expected


@pytest.mark.parametrize(
    "output",
    [
        lambda n: f"{9 - n} failed, {n} passed in 1s",
        lambda n: RED.replace("test_round", f"test_case_{'abcdefgh'[n]}"),
        lambda n: RED.replace("101", str(110 - n)),
        lambda n: "The user doesn't want to proceed with this tool use.",
        lambda n: "<tool_use_error>Sibling tool call errored</tool_use_error>",
    ],
)
def test_failures_that_shrink_or_change_and_refusals_are_not_stuck(world, pair, output):
    for n in range(7):
        world.work(pair[1])
        run(world, pair[1], output(n))
    assert rules(world, *pair) == []


def test_a_success_ends_it_and_it_notifies_once(world, pair):
    monitor, episodes, notices = world.monitor(), AlertAnnouncer(), []
    for _ in range(7):
        notices += episodes.take(settled(monitor).sessions)
        world.work(pair[1])
        run(world, pair[1], RED)
    told = "Tax is stuck: pytest -k tax failed the same way 5 times (≈$0.08, ≈$0.57 a minute)"
    assert [notice.message for notice in notices] == [told]
    assert rules(world, *pair, stuck=0) == []
    run(world, pair[1], "4 passed in 0.3s", is_error=False)
    assert rules(world, *pair) == []


@pytest.mark.parametrize("waited, expected", [(29, []), (30, ["Tax needs your permission (30s): Bash make migrate"])])
def test_waiting_counts_from_the_prompt(world, pair, waited, expected):
    pair[1].call("Bash", {"command": "make migrate"})
    world.now += SECOND
    world.register(pair[0], "waiting", waitingFor="permission prompt")
    world.now += waited * SECOND
    assert [alert.message for alert in world.view(pair[0]).rows[pair[1].agent].alerts] == expected


def test_a_dialog_that_the_user_opened_is_no_question(world, pair):
    pair[1].call("Bash", {"command": "make"})
    world.register(pair[0], "waiting", waitingFor="dialog open")
    world.now += MINUTE
    assert world.view(pair[0]).alarming == []


def test_what_needs_the_user_leads_a_critical_count_of_turns(world, pair):
    controller, stuck = pair
    world.agent(controller, "Long", turns=150, growth=10)
    for _ in range(5):
        run(world, stuck, RED)
    world.agent(controller, "Asks").call("AskUserQuestion")
    world.now += MINUTE
    assert [row.name for row in world.view(controller).alarming] == ["Asks", "Tax", "Long"]


def test_a_failure_gives_its_reason_and_is_news_for_ten_minutes(world, pair):
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": "API Error: 529 Overloaded"}]}
    pair[1].record("assistant", message=message, isApiErrorMessage=True)
    monitor = world.monitor()
    [row] = settled(monitor).sessions[0].alarming
    assert row.alerts[0].message == "Tax failed: API Error: 529 Overloaded"
    world.now += 11 * MINUTE
    assert settled(monitor).sessions[0].alarming == []
    assert (rules(world, *pair), rules(world, *pair, failed=False)) == (["failed"], [])


def test_the_count_of_tasks_never_falls(world):
    controller, seen = world.session(), []
    world.skill(controller, PLAN)
    to_dos = [{"content": f"Task {n}: build", "status": "pending"} for n in range(1, 10)]
    controller.result(controller.call("TodoWrite", {"todos": to_dos}), 0)
    for name in ("Implement Task 3", "Implement Tasks 4-6", "Fix Task 3 findings", "Review Task 4"):
        agent = world.agent(controller, name)
        seen.append(world.view(controller).plan.done)
        agent.finish(controller)
        seen.append(world.view(controller).plan.done)
    assert (seen, world.view(controller).plan.total) == ([2, 3, 3, 6, 6, 6, 6, 6], 9)


@pytest.mark.parametrize("order", list(permutations((1, 2, 3, 4), 3)))
def test_the_count_of_tasks_never_falls_in_any_order(world, order):
    controller, seen = world.session(), []
    world.skill(controller, PLAN)
    for task in (*order, *{1, 2, 3, 4}.difference(order)):
        agent = world.agent(controller, f"Implement Task {task}")
        seen.append(world.view(controller).plan.done)
        agent.finish(controller)
        seen.append(world.view(controller).plan.done)
    assert seen == sorted(seen) and (seen[0], seen[-1]) == (order[0] - 1, 4)


def test_to_dos_made_one_by_one(world):
    controller = world.session()
    for number, subject in enumerate(("Schema", "Routes", "Docs"), 7):
        made = controller.call("TaskCreate", {"subject": subject})
        controller.result(made, 0, f"Task #{number} created successfully: {subject}")
    for task, status in (("7", "completed"), ("9", "deleted")):
        controller.result(controller.call("TaskUpdate", {"taskId": task, "status": status}), 0)
    to_dos = world.view(controller).controller.to_dos
    assert [(each.text, each.status) for each in to_dos] == [("Schema", "completed"), ("Routes", "pending")]
