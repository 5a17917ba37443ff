"""The keys that act: w, x and h, and what the screen then shows."""

import json

import pytest

from support.hooks import NOTE, STOP, log
from support.screens import pane
from tokwatch.core.guard import arming, requests
from tokwatch.core.guard.marks import mark_names, read_json
from tokwatch.core.model.events import ASKS
from tokwatch.core.model.snapshot import SessionChain
from tokwatch.core.model.totals import total
from tokwatch.tui.text.kit.spans import plain
from tokwatch.tui.text.monitor.header import title_lines
from tokwatch.tui.text.monitor.table import fit_name

DENIAL = {"hookSpecificOutput": {"permissionDecisionReason": f"{ASKS} 55. No more."}}


@pytest.fixture
def controller(world):
    return world.session()


@pytest.fixture
def runaway(world, controller):
    return world.agent(controller, "Runaway", turns=50)


@pytest.fixture
def settings(world):
    return world.claude_dir / "settings.json"


@pytest.fixture
def installed(cli, controller):
    cli("install", "guard", "--yes")


@pytest.fixture
def old_install(installed, settings):
    settings.write_text(json.dumps({"hooks": {"PreToolUse": json.loads(settings.read_text())["hooks"]["PreToolUse"]}}))
    return settings.read_text()


def words(screen):
    return " ".join(screen.app.screen.question.text.split())


@pytest.mark.parametrize("way", [(), ("enter",)])
async def test_x_stops_after_a_confirmation_from_the_tree_and_the_feed(world, runaway, installed, way):
    async with pane(world) as screen:
        assert "w wrap up  x stop" in screen.text
        await screen.press(*way, "x")
        assert "Stop Runaway?" in screen.text
        assert "parent is told that it is unfinished" in words(screen)
        await screen.press("n")
        assert requests.request_states() == {}
        await screen.press("x", "y")
        assert requests.request_states() == {runaway.agent: "stopping"}
        await screen.press("escape")
        await screen.step()
        assert "stopping" in screen.row("Runaway")


@pytest.mark.parametrize("key, step", [("w", "pending"), ("x", "stopping")])
async def test_a_missing_hook_is_installed_on_a_yes_and_the_key_goes_on(world, runaway, settings, key, step):
    async with pane(world) as screen:
        await screen.press(key)
        assert ("y install" in screen.text, "PreToolUse" in words(screen)) == (True, True)
        await screen.press("n")
        assert (settings.exists(), requests.request_states()) == (False, {})
        await screen.press(key)
        await screen.press("y")
        assert (settings.exists(), requests.request_states()) == (True, {runaway.agent: step})


@pytest.mark.parametrize("key, step", [("w", "pending"), ("x", "stopping")])
async def test_a_line_typed_into_the_dialog_goes_with_the_request(world, runaway, installed, key, step):
    async with pane(world) as screen:
        await screen.press(key)
        await screen.press("slash", *"dropped", "escape", "slash", *"try nyx")  # y, n and x are only letters here
        assert "You add: try nyx" in screen.text and requests.request_states() == {}
        await screen.press("enter", "y")
        assert read_json(runaway.agent, step, requests.EndRequest).say == "try nyx"


@pytest.mark.parametrize("answer", ["y", "n"])
async def test_the_brake_is_offered_after_the_hook_and_needs_its_own_yes(world, runaway, settings, answer):
    async with pane(world) as screen:
        await screen.press("x")
        await screen.press("y")
        assert "Turn the brake on too?" in screen.text and "it would have held nothing" in words(screen)
        assert "--brake" not in settings.read_text()
        await screen.press(answer)
        assert ("--brake" in settings.read_text(), len(screen.app.screen_stack)) == (answer == "y", 1)
        assert requests.request_states() == {runaway.agent: "stopping"}


async def test_an_old_install_still_wraps_up_and_stops(world, runaway, settings, old_install):
    async with pane(world) as screen:
        await screen.press("w")
        assert "y ask it" in screen.text
        await screen.press("escape", "x")
        assert "y upgrade" in screen.text
        await screen.press("n")
        assert "may take it as finished" in words(screen)
        await screen.press("y")
        assert (settings.read_text(), bool(requests.stop_request_for(runaway.agent))) == (old_install, True)


async def test_h_copies_and_arms_with_one_key(world, controller, runaway, installed):
    async with pane(world) as screen:
        await screen.press("h")
        assert "Type /clear within 15 minutes" in words(screen)
        assert "1 agent is still running" in words(screen)
        assert screen.lines[-1] == "" and screen.app.screen.query_one("Toast").region.y == 23
        await screen.press("escape")
        await screen.step()
        assert "Hand-over armed: type /clear" in screen.text
        arming.session_ended(controller.session, "1", "shop", by_clearing=True)
        assert arming.session_started("new", "1", "shop") == screen.app.clipboard != ""


async def test_h_takes_a_line_of_the_users_and_can_disarm(world, controller, installed):
    async with pane(world) as screen:
        for key in ("h", "slash", *"tax", "enter", "y"):
            await screen.press(key)
        assert arming.armed(controller.session).say == "tax"
        await screen.press("h")
        assert "The user adds:\n> tax" in screen.app.clipboard
        await screen.press("n")
        assert not arming.is_armed(controller.session)


async def test_h_with_an_old_hook_copies_and_arms_only_after_the_upgrade(world, controller, old_install):
    async with pane(world) as screen:
        await screen.press("h")
        assert "then paste it" in words(screen)
        await screen.press("n")
        assert screen.app.screen.question.text.endswith(screen.app.clipboard)
        assert not arming.is_armed(controller.session)
        await screen.press("escape", "h")
        await screen.press("y")
        assert arming.is_armed(controller.session)


async def test_an_agents_hand_over_is_never_armed(world, controller, runaway, installed):
    async with pane(world) as screen:
        await screen.press("enter")
        await screen.press("h")
        assert "Hand-over of Runaway" in screen.text
        assert "f50.py" in screen.app.clipboard
        assert not arming.is_armed(controller.session)


@pytest.mark.parametrize("key", "wxh")
async def test_the_demo_explains_and_writes_nothing(world, runaway, settings, key):
    async with pane(world, is_demo=True) as screen:
        await screen.press(key)
        await screen.press("y")
        assert "The demo changes nothing" in words(screen)
        assert (settings.exists(), mark_names()) == (False, [])


async def test_each_note_denial_and_stop_shows_everywhere(world, runaway, installed):
    async with pane(world, (140, 40)) as screen:

        async def then(*answers):
            for answer in answers:
                log(world, runaway, answer)
            await screen.step()
            return screen.row("Runaway")

        await screen.press("w", "y")
        assert "wrap-up pending" in await then()
        requests.claim_wrap_up_request(runaway.agent)
        assert "wrap-up sent" in await then(NOTE)
        assert "ignored for 12 turns" in await then(*[{}] * 12)
        assert "for 12 turns" in screen.lines[1] and "x stop" in screen.lines[1] and "w wrap" not in screen.lines[1]
        assert "denied ×2" in await then(DENIAL, DENIAL)
        assert "stopped" in await then(STOP)
        acts = ("51 ↩ wrap-up sent", "65 ↩ denied by tokwatch", "66 ↩ stopped by tokwatch")
        assert "Nothing needs you" in screen.text  # the user asked for this end
        await screen.press("j")
        assert all(act in screen.text for act in acts[1:])
        await screen.press("enter")
        assert all(act in screen.text for act in acts)
        await screen.press("escape", "c")
        assert all(act in screen.text for act in ("wrap up at turn 51", "denied 2 calls", "stopped by tokwatch"))


@pytest.mark.parametrize("width", [40, 80, 140])
def test_the_header_has_one_total_for_the_run(world, controller, width):
    world.work(controller, growth=0)
    snapshot = world.snapshot(controller)
    [session] = snapshot.sessions
    run = SessionChain(("a", "b", session.id), total([session.totals] * 1000), 0, None)
    lines = title_lines(snapshot._replace(sessions=(session._replace(run=run),)), width)
    assert f"run of 3: {session.totals.tokens / 1000:.3g}M" in plain(lines[-1])


async def test_i_opens_the_detail_from_the_tree(world, runaway):
    async with pane(world, (80, 40)) as screen:
        await screen.press("i")
        assert "Context per turn" in screen.text


def test_a_cut_name_has_no_dangling_colon():
    assert [width for width in range(30) if ":…" in fit_name("Implement Task 7: the tax rules", width)] == []
