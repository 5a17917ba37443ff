"""The same call again and again, in any shell and across /clear."""

import pytest

from support import carry_over
from tokwatch.core.words import SECOND


def loops(world, controller, agent):
    return [alert.brief for alert in world.view(controller).rows[agent.agent].alerts if alert.rule == "loop"]


@pytest.mark.parametrize("between, expected", [(None, ["loop ×8"]), ("Set-Content a.py 'fix {}'", [])])
def test_powershell_loops_as_bash_does(world, between, expected):
    controller = world.session()
    agent = world.agent(controller)
    for number in range(8):
        agent.result(agent.call("PowerShell", {"command": "pytest", "description": f"Try {number}"}), 10)
        if between:
            agent.result(agent.call("PowerShell", {"command": between.format(number)}), 10)
    assert loops(world, controller, agent) == expected


def test_a_loop_goes_on_over_clear(world):
    controller = world.session()
    agent = world.agent(controller)
    for number in range(9):
        if number == 6:
            controller = controller.clear()
            carry_over(agent, controller)
            world.register(controller)
        world.now += SECOND
        agent.result(agent.call("Bash", {"command": "ls"}), 10)
    assert loops(world, controller, agent) == ["loop ×9"]
