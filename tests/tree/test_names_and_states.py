"""What a session or an agent is called, and whether it has ended."""

import pytest

from support import append, recording, reply_line
from tokwatch.core.live.choice import Target
from tokwatch.core.words import DAY, SECOND


def test_a_usage_limit_is_named_with_its_reset(world, world_clock, cli, time_zone):
    time_zone("UTC")
    recording("subscription", world.claude_dir)
    shown = cli.json("show")
    assert [agent["doing"] for agent in shown["agents"] if agent["state"] == "failed"] == [
        "5-hour limit, resets 09:37"
    ] * 2
    assert shown["advice"]["message"].startswith("5-hour limit reached, reset")


@pytest.mark.parametrize(
    "words, doing",
    [
        ("You've hit your session limit · resets 3pm (UTC)", "5-hour limit, resets 15:00"),
        ("5-hour limit reached ∙ resets 1:30am", "5-hour limit, resets 01:30"),
        ("You've hit your weekly limit · resets Dec 20 at 9am (UTC)", "weekly limit, resets Sun 09:00"),
        ("You've hit your weekly limit · resets Mon 12:00am", "weekly limit, resets Mon 00:00"),
        ("Weekly limit reached · resets Dec 20, 2026, 9am (UTC)", "weekly limit, resets Sun 09:00"),
        ("You\u2019ve hit your limit · resets 3pm (UTC)", "usage limit, resets 15:00"),
        ("Claude AI usage limit reached|1797516000", "usage limit, resets 14:00"),
        ("You've hit your limit · resets 3pm (Nowhere/Else)", "usage limit"),
        ("API Error: Rate limit reached", "API error"),
    ],
)
def test_older_clients_give_a_limit_only_in_words(world, time_zone, words, doing):
    time_zone("UTC")
    controller = world.session()
    append(
        controller, reply_line(model="<synthetic>", content=[{"type": "text", "text": words}], isApiErrorMessage=True)
    )
    assert world.view(controller).controller.doing == doing


@pytest.mark.parametrize(
    "name, then, title",
    [
        ("prune", [], "/prune roses"),
        ("prune", [("Prune each row in turn.", True)], "/prune roses"),
        ("model", [("<local-command-stdout>Set</local-command-stdout>", False), ("Go on.", True)], ""),
        ("model", [("Fix the cart", False)], "Fix the cart"),
        ("clear", [], ""),
    ],
)
def test_a_command_that_the_model_answers_is_the_title(world, cli, name, then, title):
    controller = world.stage.session("/work/shop")
    controller.say(f"<command-name>/{name}</command-name><command-args>roses</command-args>")
    for words, is_meta in then:
        controller.record("user", message={"content": words}, isMeta=is_meta)
    world.work(controller)
    assert (
        cli.json("show", controller.session)["title"]
        == world.sources().first.preview(controller.session).title
        == title
    )


def test_an_old_transcript_with_a_fresh_file_time_has_ended(world):
    controller = world.session(live=False)
    world.work(controller)
    world.now += 245 * DAY
    world.settle()
    assert not world.view(controller).live
    assert world.monitor(Target(every_live=True)).read_all().sessions == ()


@pytest.mark.parametrize("template", ["You are a careful reviewer. " * 3, "Long template. " * 90])
def test_agents_whose_prompts_begin_alike_get_names_that_differ(world, template):
    controller = world.session()
    for file in ("cart.py", "tax.py", "tax.py"):
        world.now += SECOND
        controller.spawn("", f"{template}Check file {file}")
    names = [row.name for row in world.view(controller).rows.values() if row.role != "controller"]
    assert names == ["#1 … file cart.py", "#2 … file tax.py", "#3 … file tax.py"]
