"""Cache rebuilds, uncached context and start-up overhead."""

import json

import pytest

from support import append, reply_line
from tokwatch.core.words import HOUR


def test_a_rebuild_has_its_logged_cause(world, cli):
    controller = world.session(context=50_000)
    world.work(controller)
    record = json.loads(reply_line(usage={"cache_creation_input_tokens": 51_000}, timestamp="2026-12-17T12:00:09Z"))
    record["message"]["diagnostics"] = {"cache_miss_reason": {"type": "tools_changed"}}
    controller.line(**record)
    assert (
        cli.json("show")["agents"][0]["rebuilds"][0]["cause"]
        == cli.json("report")["rebuilds"][0]["cause"]
        == "tools changed"
    )


def test_without_caching_context_is_sent_again_at_the_input_price(world, cli):
    controller = world.session()
    nothing = {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 0}
    for number, context in enumerate([30_000, 150_000, 170_000]):
        append(controller, reply_line(f"msg_{number}", usage={"input_tokens": context, **nothing}))
    assert "Re-reading context took 51.4%" in cli("report")  # 30k + 150k of 350k
    assert cli.json("show")["advice"]["break_even_turns"] == 6  # 60k × 11 ÷ 110k
    assert cli.json("report")["startup"] == {
        "median_tokens": 30_000,
        "paid_again": 0,
        "reread": 60_000,
        "cost_usd": 0.24,
    }


def test_a_fork_agent_is_no_tiny_task(world):
    controller = world.session()
    agent = controller.spawn("Fork", context=100)
    agent.cached = 417_000
    agent.finish(controller)
    assert world.view(controller).rows[agent.agent].alerts == ()


def test_a_session_of_one_turn_has_no_overhead(world, cli):
    world.session().call()
    world.now += HOUR
    assert cli.json("show")["startup"] == {"paid_again": 0, "reread": 0, "cost_usd": 0}
    assert "Re-reading" not in cli("show")


def test_each_re_read_of_the_start_up_context_is_priced_at_its_own_turns_model(world, cli):
    controller = world.session(model="claude-haiku-4-5")
    controller.cached, controller.fresh = 0, 100_000
    world.work(controller, turns=2)
    controller.model = "claude-opus-5"
    world.work(controller, turns=3)
    expected = {"paid_again": 0, "reread": 400_000, "cost_usd": pytest.approx(0.1 * 0.1 + 0.3 * 0.5)}
    assert cli.json("show")["startup"] == expected
