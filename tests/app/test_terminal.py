"""The real command in a real pseudo-terminal."""

import os
import re
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import pyte
import pytest

termios = pytest.importorskip("termios")

ENTERS_THE_ALTERNATE_SCREEN, LEAVES_THE_ALTERNATE_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"
WAYS_OUT = [b"q", b"\x03", signal.SIGTERM, signal.SIGINT]


def read_until(master, wanted):
    seen = b""
    while wanted not in seen:
        assert select.select([master], [], [], 60)[0], seen
        seen += os.read(master, 65536)
    return seen


@pytest.fixture
def launched(world):
    agent = world.agent(world.session(), "Runaway")
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (24, 80))
    modes = termios.tcgetattr(slave)
    environment = os.environ | {"TERM": "xterm-256color"}
    command = [sys.executable, "-m", "tokwatch.tui"]
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment) as process:
        yield process, master, agent, lambda: termios.tcgetattr(slave) == modes
        process.kill()
    os.close(slave)


@pytest.fixture
def running(launched):
    read_until(launched[1], b" help")
    return launched


def leave_by(way_out, process, master):
    if isinstance(way_out, bytes):
        os.write(master, way_out)
    else:
        process.send_signal(way_out)


@pytest.mark.parametrize("way_out", [*WAYS_OUT, signal.SIGHUP])
def test_it_can_be_left_as_soon_as_the_first_frame_shows(launched, way_out):
    process, master, _, is_restored = launched
    seen = read_until(master, b"Runaway")
    leave_by(way_out, process, master)
    seen += read_until(master, LEAVES_THE_ALTERNATE_SCREEN)
    assert (process.wait(60), is_restored(), seen.count(ENTERS_THE_ALTERNATE_SCREEN)) == (0, True, 1)
    os.close(master)


def test_the_first_frame_is_the_apps_screen_without_its_footer(launched):
    _, master, _, _ = launched
    seen = read_until(master, b" help")
    first_frame, _, _ = seen.partition(b"\x1b[?1000h")  # Textual begins by asking for the mouse
    screens = pyte.Screen(80, 24), pyte.Screen(80, 24)
    for screen, content in zip(screens, (first_frame, seen), strict=True):
        pyte.ByteStream(screen).feed(content)
    early, whole = ([re.sub(r"[\d\s]+", " ", line) for line in each.display] for each in screens)  # ages may tick
    assert "Runaway" in "".join(early)
    assert early == [*whole[:-1], " "]
    os.close(master)


@pytest.mark.parametrize("way_out", WAYS_OUT)
def test_it_shows_a_new_call_and_leaves_the_terminal_as_it_was(world, running, way_out):
    process, master, agent, is_restored = running
    agent.fresh = 777_000 - agent.cached
    world.work(agent)
    read_until(master, b"777k")
    leave_by(way_out, process, master)
    read_until(master, LEAVES_THE_ALTERNATE_SCREEN)
    assert (process.wait(60), is_restored()) == (0, True)
    os.close(master)


def test_escape_alone_is_a_key_and_stray_bytes_do_no_harm(running):
    _, master, _, _ = running
    os.write(master, b"\xff\xfe?")
    read_until(master, b"pause the view")
    os.write(master, b"\x1b")
    assert b"Traceback" not in read_until(master, b"AGENT")
    os.close(master)


def test_keys_that_arrive_with_the_slash_go_into_the_filter(running):
    _, master, _, _ = running
    os.write(master, b"/qrl\rs")
    assert b"Traceback" not in read_until(master, b"/qrl by turns")
    os.close(master)


def test_it_goes_on_after_being_stopped_and_continued(world, running):
    process, master, agent, is_restored = running
    process.send_signal(signal.SIGSTOP)
    world.agent(agent, "Meanwhile")
    process.send_signal(signal.SIGCONT)
    read_until(master, b"Meanwhile")
    os.write(master, b"q")
    read_until(master, LEAVES_THE_ALTERNATE_SCREEN)
    assert (process.wait(60), is_restored()) == (0, True)
    os.close(master)


def test_ctrl_z_gives_the_terminal_back_until_it_is_continued(running):
    process, master, _, is_restored = running
    os.write(master, b"\x1a")
    read_until(master, LEAVES_THE_ALTERNATE_SCREEN)
    os.waitpid(process.pid, os.WUNTRACED)
    assert is_restored()
    process.send_signal(signal.SIGCONT)
    read_until(master, b"Runaway")
    os.write(master, b"q")
    read_until(master, LEAVES_THE_ALTERNATE_SCREEN)
    assert (process.wait(60), is_restored()) == (0, True)
    os.close(master)


@pytest.mark.parametrize("hang_up", [True, False])
def test_it_ends_when_its_terminal_has_gone(running, hang_up):
    process, master, _, _ = running
    os.close(master)
    if hang_up:
        process.send_signal(signal.SIGHUP)
    assert process.wait(20) == 0


@contextmanager
def terminal(columns, lines, *words, **variables):
    """Starts the monitor, and gives a function that waits until the painted lines pass a check."""
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (lines, columns))
    screen = pyte.Screen(columns, lines)
    stream = pyte.ByteStream(screen)

    def wait_until(check, after_typing=b""):
        os.write(master, after_typing)
        while not check(screen.display):
            assert select.select([master], [], [], 30)[0], "\n".join(screen.display)
            stream.feed(os.read(master, 65536))

    environment = os.environ | {"TERM": "xterm-256color", "TERM_PROGRAM": "tests"} | variables
    command = [sys.executable, "-m", "tokwatch.tui", *words]
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment) as process:
        try:
            yield wait_until
        finally:
            process.kill()
            os.close(master)
            os.close(slave)


@pytest.mark.parametrize("columns, lines", [("200", "60"), ("30", "8")])
def test_the_panes_real_size_wins_over_exported_variables(world, columns, lines):
    world.agent(world.session(), "Runaway")
    with terminal(80, 24, COLUMNS=columns, LINES=lines) as wait_until:
        wait_until(lambda shown: shown[0].startswith("shop") and shown[0][-1] != " " and "? help" in shown[-1])


def test_toasts_that_come_close_together_all_go(world):
    def toasts(shown):
        return sum("▌" in line for line in shown)

    controller = world.session()
    agents = [world.agent(controller, f"Job {number}", turns=2) for number in range(4)]
    with terminal(100, 30, "--turns", "1") as wait_until:
        wait_until(lambda shown: "? help" in shown[-1])
        world.agent(controller, "Latecomer")  # once this shows, file events are arriving promptly
        wait_until(lambda shown: "Latecomer" in "".join(shown))
        wait_until(lambda shown: "esc back" in shown[-1], after_typing=b"a")  # the first screen has no toasts
        for count, agent in enumerate(agents, 1):
            world.work(agent)
            wait_until(lambda shown, count=count: toasts(shown) >= count)
        wait_until(lambda shown: toasts(shown) == 0)
