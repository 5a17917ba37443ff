"""An agent's feed, a call in full, dialogs, copying and the terminal's title."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import append, reply_line
from support.screens import pane
from tokwatch.core.detail.feed import FeedReader
from tokwatch.core.errors import UserError
from tokwatch.core.sources.claude.source import ClaudeSource
from tokwatch.core.words import SECOND
from tokwatch.tui.app.host import Question
from tokwatch.tui.app.notifier import copy_program
from tokwatch.tui.text.kit.long_text import wrap_long
from tokwatch.tui.text.kit.spans import line_width, plain


def run(writer, command, result="ok"):
    writer.result(writer.call("Bash", {"command": command}), 1000, result)


def bar(screen):
    """The selected line, which reaches the scrollbar."""
    canvas = screen.app.screen.canvas
    [text] = filter(
        None, ("".join(text for text, style in line if style.endswith("selected")) for line in canvas.lines)
    )
    assert len(text) == canvas.size.width - 1
    return text


async def test_the_feed_is_live_and_a_chosen_call_stays_selected(world):
    controller = world.session()
    for name in ("one", "two"):
        run(controller, f"make {name}")
    async with pane(world, (80, 20)) as screen:
        await screen.press("enter")
        run(controller, "make three")
        await screen.step()
        assert "make three" in bar(screen)
        assert screen.text.index("three") < screen.text.index("two") < screen.text.index("make one")
        await screen.press("j")
        for number in range(30):
            run(controller, f"late {number}")
            if number % 10 == 9:
                await screen.step()
                assert "make two" in bar(screen)
        await screen.press("g")
        assert "late 29" in bar(screen)


async def test_the_filter_takes_every_letter_and_escape_clears_it_first(world):
    controller = world.session()
    run(controller, "pytest -q")
    run(controller, "ls")
    async with pane(world) as screen:
        await screen.press("enter", "slash", *"-Q pyt", "enter")
        assert ("1 found in 2 calls" in screen.text, "Bash ls" in screen.text) == (True, False)
        await screen.press("escape")
        assert "Bash ls" in screen.text


async def test_a_call_shows_its_fields_and_its_result_when_that_comes(world):
    controller = world.session()
    use = controller.call("Edit", {"file_path": "/a/b.py", "old_string": "if a:\n\tb()", "new_string": "[bold]c"})
    async with pane(world, (40, 24)) as screen:
        await screen.press("enter")
        await screen.press("enter")
        assert "None yet." in screen.text
        world.now += 3 * SECOND
        controller.result(use, 500, "\x1b[31mred\x1b[0m\x1b]0;x\a")
        await screen.step()
        for line in ("file path: /a/b.py", "if a:", "    b()", "[bold]c", "red"):
            assert line in screen.lines
        assert "took 3.0s" in screen.text
        await screen.press("y")
        assert screen.app.clipboard == (
            "Input:\nfile path: /a/b.py\n\nOld text:\nif a:\n\tb()\n\nNew text:\n[bold]c\n\nResult:\nred"
        )


@pytest.mark.parametrize("piece", ["x", "word\n", "漢"], ids=["one line", "many lines", "wide"])
async def test_a_huge_result_scrolls_to_its_end_with_a_scrollbar(world, piece):
    run(world.session(), "cat log", piece * 300_000 + "\nthe end")
    async with pane(world, (40, 20)) as screen:
        await screen.press("enter")
        await screen.press("enter")
        assert [y for y, line in enumerate(screen.lines) if line.endswith("▐")] == [0]
        await screen.press("G")
        assert screen.lines[18].split() == ["the", "end", "▐"]


@given(text=st.text(max_size=60), times=st.sampled_from([1, 200]), width=st.integers(8, 60))
def test_folded_text_is_inert_and_fits(text, times, width):
    for line in wrap_long(text * times, width)[:50]:
        assert plain(line).replace("\u200c", "").replace("\u200d", "").isprintable()
        assert line_width(line) <= width


async def test_an_ended_agent_shows_its_report_first(world):
    controller = world.session()
    agent = world.agent(controller, "Job", turns=3)
    report = "\n".join(f"finding {number}" for number in range(15))
    agent.finish(controller)
    append(agent, reply_line(content=[{"type": "text", "text": report}]))
    async with pane(world, (80, 30)) as screen:
        await screen.press("j", "enter")
        assert "Final report" in bar(screen)
        assert screen.text.index("finding 0") < screen.text.index("newest first")
        await screen.press("y")
        assert report in screen.app.clipboard
        await screen.press("enter")
        assert "finding 14" in screen.text


def test_the_reader_reads_only_what_is_new(world, monkeypatch):
    controller = world.session()
    world.work(controller, 50)
    row, reader = world.view(controller).controller, FeedReader(world.sources().homes)
    before = len(reader.read(row))
    read, batches = ClaudeSource.read, []
    monkeypatch.setattr(ClaudeSource, "read", lambda *a, **k: batches.append(read(*a, **k)) or batches[-1])
    assert (len(reader.read(row)), batches) == (before, [])
    run(controller, "make")
    assert len(reader.read(row)) == before + 1
    assert [batch.from_the_start for batch in batches] == [False]


async def test_y_copies_the_tree_and_all_of_a_page(world):
    world.work(world.session(), 60)
    async with pane(world, (60, 20)) as screen:
        await screen.press("y")
        assert "controller" in screen.app.clipboard
        await screen.press("question_mark", "y")
        assert ("Columns" in screen.app.clipboard, "Columns" in screen.text) == (True, False)
        assert "Copied" in list(screen.app._notifications)[-1].message


async def test_a_dialog_lies_over_the_tree_scrolls_and_acts_only_on_yes(world):
    world.session()
    acts = []

    def refuse():
        acts.append("yes")
        raise UserError("it did not work")

    async with pane(world, (40, 20)) as screen:
        for answer in "ny":
            screen.app.confirm(Question("Sure?", "\n".join(f"line {n}" for n in range(50)), refuse))
            await screen.press("G")
            assert screen.lines[0].startswith("shop")
            assert ("line 49" in screen.text, "y do it" in screen.text) == (True, True)
            await screen.press(answer)
            await screen.settle()
            assert "line 49" not in screen.text
        assert (acts, screen.app.clipboard) == (["yes"], "")
        assert [note.message for note in screen.app._notifications] == ["it did not work"]


@pytest.mark.parametrize(
    "system, environment, expected",
    [
        ("darwin", {"TMUX": "x"}, "/usr/bin/pbcopy"),
        ("darwin", {"SSH_TTY": "x"}, None),
        ("linux", {"TMUX": "x"}, "tmux"),
        ("win32", {}, None),
    ],
)
def test_the_way_to_the_clipboard(system, environment, expected):
    program = copy_program("é", environment, system)
    assert (program and program.arguments[0]) == expected


async def test_the_title_puts_a_question_before_a_runaway(world):
    controller = world.session()
    world.agent(controller, "Runaway", turns=200)
    async with pane(world) as screen:
        assert screen.app._terminal_title.startswith("▲ Runaway")
        controller.call("AskUserQuestion", {"questions": []})
        world.register(controller, status="waiting")
        world.now += 5 * SECOND
        await screen.step()
        assert screen.app._terminal_title.startswith("? controller")
