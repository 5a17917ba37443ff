"""Which agent the user's words mean."""

from tokwatch.core.live.choice import pick_agent


def test_part_of_a_number_is_another_task(world):
    def named(words):
        rows = list(world.view(controller).rows.values())
        return pick_agent(rows, words, lambda row: not row.ended, "running agent").id

    controller = world.session()
    first, tenth = world.agent(controller, "Implement Task 1: tax"), world.agent(controller, "Implement Task 10: docs")
    assert named("task 1") == first.agent
    first.finish(controller)
    assert (named("task 1"), named("doc")) == (first.agent, tenth.agent)
