"""The profile in the monitor: the flame graph, its list, and the way down to a call."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import append, reply_line
from support.hooks import NOTE, STOP, log
from support.screens import pane
from tokwatch.core.live.choice import Target
from tokwatch.core.model.profile import ProfilePart
from tokwatch.core.sources.claude.demo import Demo
from tokwatch.core.words import amount
from tokwatch.tui.text.kit.spans import line_width
from tokwatch.tui.text.pages.flame import FlameNode, graph_lines, lay_out


def read(writer, file, tokens):
    writer.result(writer.call("Read", {"file_path": file}, output=0), tokens, f"text of {file} ".ljust(tokens * 4, "x"))


def chosen(screen):
    return screen.app.screen.selected.name


def context_of(totals):
    return f"{amount(totals.input + totals.cache_write + totals.cache_read)} tokens"


@pytest.fixture
def reader(world):
    """Its start-up is paid 12 times, and the log 11 times: 120k and 440k."""
    controller = world.session(context=10_000)
    read(controller, "big.log", 40_000)
    for number in range(10):
        read(controller, f"small{number}.py", 200)
    controller.call()
    return controller


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=40).filter(any), st.integers(60, 200), st.text(max_size=9))
def test_cells_are_in_proportion_and_leave_no_part_out(sizes, width, name):
    parts = [ProfilePart(f"{name}{rank}", tokens) for rank, tokens in enumerate(sorted(sizes, reverse=True))]
    root = FlameNode(ProfilePart("all", sum(sizes), parts=parts))
    rows = lay_out(root, width, 3)
    assert [part for cell in rows[1] for part in cell.node.part.parts or [cell.node.part]] == parts
    assert all(cell.width and abs(cell.width - cell.node.part.tokens * width / sum(sizes)) <= 1.5 for cell in rows[1])
    assert {line_width(line) for line in graph_lines(rows, root, sum(sizes))} == {width}


@pytest.mark.parametrize("size", [(40, 20), (80, 12), (80, 24), (140, 40)])
async def test_enter_leads_down_to_the_call_and_escape_back_out(world, reader, size):
    async with pane(world, size) as screen:
        await screen.press("p")
        assert chosen(screen) == "Read"
        assert "shared out by size" in screen.text
        await screen.press("enter")
        assert "big.log" in chosen(screen)
        assert "440k tokens" in screen.text
        depth = 1
        while not screen.app.screen.selected.part.origin:
            await screen.press("enter")
            depth += 1
            assert depth < 5
        await screen.press("enter")
        assert "text of big.log" in screen.text
        await screen.press(*["escape"] * (depth + 1))
        assert chosen(screen) == "Read"
        await screen.press("escape")
        assert "AGENT" in screen.text


async def test_slivers_share_a_cell_that_opens_as_a_list(world, reader):
    async with pane(world, (80, 24)) as screen:
        await screen.press("p")
        await screen.press("j", "l")
        assert chosen(screen) == "10 more"
        await screen.press("enter", "G")
        assert "small9.py" in chosen(screen)
        await screen.press("escape", "h", "k", "right")
        assert chosen(screen) == "start-up"


async def test_a_click_selects_and_a_second_zooms_and_the_top_bar_zooms_out(world, reader):
    async with pane(world, (80, 24)) as screen:
        await screen.press("p")
        await screen.pilot.click(offset=(screen.lines[3].index("start-up"), 3))
        assert chosen(screen) == "start-up"
        await screen.pilot.click(offset=(2, 3))
        assert "whole session" in screen.lines[1]
        await screen.pilot.click(offset=(2, 3))
        assert "Read" in screen.lines[1]
        await screen.pilot.click(offset=(2, 1))
        assert "whole session" in screen.lines[1]


async def test_the_selection_stays_when_the_order_changes(world, reader):
    async with pane(world, (80, 24)) as screen:
        await screen.press("p")
        await screen.press("l")
        reader.result(reader.call("Bash", {"command": "make"}), 150_000, "x" * 9000)
        world.work(reader, 2)
        await screen.step()
        assert screen.lines[3].index("Bash") < screen.lines[3].index("▶start-up")
        assert "150k tokens" in screen.text


async def test_s_switches_between_the_agent_and_the_session(world, reader):
    agent = world.agent(reader, "Tax", turns=9)
    view = world.view(reader)
    async with pane(world, (80, 24)) as screen:
        await screen.press("G", "enter")
        await screen.press("p")
        await screen.press("k")
        assert context_of(view.rows[agent.agent].totals) in screen.text
        await screen.press("s")
        await screen.press("k")
        assert context_of(view.totals) in screen.text


async def test_y_copies_an_indented_tree(world, reader):
    async with pane(world) as screen:
        await screen.press("p")
        await screen.press("y")
        root, tool, file, *rest = screen.app.clipboard.splitlines()
        assert root.index("whole session") + 2 == tool.index("Read")
        assert "440k" in file and "big.log" in file
        assert any("small9.py" in line for line in rest)


@pytest.mark.parametrize("size", [(12, 4), (60, 9), (80, 24)])
async def test_no_key_fails_with_or_without_turns(world, size):
    controller = world.session()
    async with pane(world, size) as screen:
        for _ in range(2):
            await screen.press("p")
            await screen.press(*"jljGkgh", "pagedown", "enter", "y", "s")
            assert screen.lines[0].startswith(("What filled", "Context"))
            await screen.press("p")
            world.work(controller, 3)
            await screen.step()


async def test_the_demo_has_a_big_log_and_a_heavy_instruction_file(world):
    demo = Demo(str(world.claude_dir), lambda: world.now)
    async with pane(world, (140, 40), target=Target(demo.controller.session), patience=0) as screen:
        await screen.press("g", "p")
        assert all(name in "".join(screen.lines[1:8]) for name in ("jobs.log", "CLAUDE.md"))


async def test_a_miss_that_wrote_nothing_is_not_called_a_write(world):
    controller = world.session()
    for number, (fresh, cached) in enumerate([(60_000, 0), (100, 60_000), (61_000, 0)]):
        usage = {"input_tokens": fresh, "cache_creation_input_tokens": 0, "cache_read_input_tokens": cached}
        append(controller, reply_line(f"msg_{number}", "gpt-5", usage=usage))
    async with pane(world, (100, 50)) as screen:
        await screen.press("i")
        assert "Turn 3: 60k sent again uncached" in screen.text


async def test_an_ignored_note_is_not_offered_again_and_a_stop_keeps_its_receipt(world):
    agent = world.agent(world.session(), "Implement Task 7: tax", turns=1)
    log(world, agent, NOTE)
    world.work(agent, 5)
    async with pane(world, (80, 24)) as screen:
        assert screen.text.count("x stop") == 1 and "w wrap up" not in screen.text
        log(world, agent, STOP)
        await screen.step()
        assert "■ Implement Task 7: tax stopped · d dismiss" in screen.text
        await screen.press("enter")
        assert "stopped unfinished at turn 8; each further turn" in screen.text
