"""Where a plan begins and ends, also across /clear."""

import pytest

from support import PLAN, recording
from tokwatch.core.words import DAY


def test_a_plan_resumed_after_clear_is_one_plan(world, cli, world_clock):
    first, _ = recording("plan-over-clear", world.claude_dir)["sessions"]
    world.now += 100 * DAY
    report = cli.json("report")
    [plan] = report["plans"]
    assert (plan["session_id"], plan["subagent_count"], plan["end_inferred"]) == (first, 3, True)
    assert report["after_plans"]["calls"] == 2  # the two replies after its last agent


@pytest.mark.parametrize(
    "second, ending, plans",
    [("./docs/plan.md", None, 1), ("docs/other.md", None, 2), ("docs/plan.md", "finishing-a-development-branch", 2)],
)
def test_only_the_same_unfinished_plan_file_goes_on(world, cli, second, ending, plans):
    controller = world.session(live=False)
    for file in ("/work/shop/docs/plan.md", second):
        controller.command(PLAN, file)
        world.agent(controller, "Implement Task 1", finish=True)
        if ending:
            world.skill(controller, ending)
        controller = controller.clear()
    assert len(cli.json("report")["plans"]) == plans


@pytest.mark.parametrize("clears", [False, True])
@pytest.mark.parametrize(
    "files, plans",
    [
        (["docs/plans/a.md", "a.md"], 1),
        (["A.md", "docs\\plans\\a.md", "./a.md"], 1),
        (["docs/plans/a.md", "b.md"], 2),
        (["plan.md", "specs/001/plan.md", "plan.md", "specs/002/plan.md"], 2),
    ],
)
def test_a_bare_file_name_is_the_same_plan_and_another_folder_is_not(world, cli, files, plans, clears):
    controller = world.session(live=False)
    for file in files:
        world.now += 1000
        controller.command(PLAN, file)
        world.agent(controller, "Implement Task 1", finish=True)
        if clears:
            controller = controller.clear()
    assert len(cli.json("report")["plans"]) == plans


def test_a_plan_with_no_dispatch_in_an_old_session_has_ended(world, cli):
    controller = world.session(live=False)
    world.skill(controller, PLAN)
    world.work(controller, 2)
    [plan] = cli.json("report")["plans"]
    assert (plan["end"], plan["end_inferred"], plan["controller"]["calls"]) == ("2026-12-17T12:00:03.001Z", True, 3)
