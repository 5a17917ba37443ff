"""Which agent the user's words mean."""

import pytest

from tokwatch.core.errors import UserError
from tokwatch.core.live.agents import find_agent


def test_part_of_a_number_is_another_task(world):
    controller = world.session()
    first, tenth = world.agent(controller, "Implement Task 1: tax"), world.agent(controller, "Implement Task 10: docs")
    assert find_agent(world.view(controller), "task 1", running_only=True).id == first.agent
    first.finish(controller)
    with pytest.raises(UserError, match="already ended"):
        find_agent(world.view(controller), "task 1", running_only=True)
    assert find_agent(world.view(controller), "doc", running_only=True).id == tenth.agent
