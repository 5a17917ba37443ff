"""Which way a desktop notification goes, and that its text stays data."""

import pytest

from tokwatch.core.assess.episodes import Notice
from tokwatch.tui.app import notifier

OSC_9, OSC_99, OSC_777 = "\x1b]9;tokwatch: 4, a\a", "\x1b]99;;tokwatch: 4, a\x1b\\", "\x1b]777;notify;tokwatch;4, a\a"
AWKWARD_NAME = """-e "it's" $(date) `date` %PATH% \\ é"""


@pytest.mark.parametrize(
    "environment, expected",
    [
        ({}, OSC_9),
        ({"TERM_PROGRAM": "iTerm.app"}, OSC_9),
        ({"TERM_PROGRAM": "WezTerm", "SYSTEMROOT": "C:\\Windows"}, OSC_9),
        ({"TERM": "xterm-kitty"}, OSC_99),
        ({"TERM_PROGRAM": "vscode"}, OSC_99),
        ({"TERM_PROGRAM": "vscode", "WT_SESSION": "1", "VTE_VERSION": "1"}, OSC_99),
        ({"TERM_PROGRAM": "ghostty"}, OSC_777),
        ({"TERM_PROGRAM": "WarpTerminal"}, OSC_777),
        ({"WT_SESSION": "1", "SSH_CONNECTION": "1"}, OSC_777),
        ({"TERM_PROGRAM": "Apple_Terminal", "SSH_TTY": "1"}, OSC_9),
        ({"TMUX": "1"}, "\x1bPtmux;\x1b\x1b]9;tokwatch: 4, a\a\x1b\\"),
    ],
)
def test_desktop_notifications_speak_the_terminals_dialect(environment, expected):
    assert notifier.desktop_program("4; a", environment) is None
    assert notifier.desktop_sequence("4; a", environment) == expected


@pytest.mark.parametrize(
    "environment",
    [{"TERM_PROGRAM": "Apple_Terminal"}, {"TERM_PROGRAM": "tmux", "__CFBundleIdentifier": "com.apple.Terminal"}],
)
def test_apple_terminal_gets_the_message_as_an_argument(environment):
    *fixed, message = notifier.desktop_program(AWKWARD_NAME, environment).arguments
    assert (fixed[0], fixed[-1], message) == ("/usr/bin/osascript", "--", AWKWARD_NAME)
    assert fixed == notifier.desktop_program("other", environment).arguments[:-1]


@pytest.mark.parametrize(
    "environment, powershell",
    [
        ({"SYSTEMROOT": "C:\\Windows"}, "C:\\Windows\\System32\\WindowsPowerShell\\v1.0\\powershell.exe"),
        ({"WT_SESSION": "1"}, "powershell.exe"),
    ],
)
def test_windows_terminal_gets_the_message_in_a_variable(environment, powershell):
    program = notifier.desktop_program(AWKWARD_NAME, environment)
    assert (program.arguments[0], program.variables["TOKWATCH_MESSAGE"]) == (powershell, AWKWARD_NAME)
    assert program.arguments == notifier.desktop_program("other", environment).arguments


def test_a_missing_notify_command_is_reported():
    program = notifier.notify_command_program(("no-such-program",), Notice("s", "a", "n", "warning", "m", "b"))
    assert "could not be run" in notifier.run(program)
