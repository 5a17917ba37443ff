"""The command line's grammar and its help."""

import argparse
import os
from collections.abc import Callable
from typing import Any, NoReturn

from tokwatch.core.errors import UserError
from tokwatch.core.quantities import parse_budget, parse_count
from tokwatch.core.settings import guard_flags
from tokwatch.core.sources.clients import CLIENTS
from tokwatch.tui.command_word import split_command

_NAMES = [client.name for client in CLIENTS.values()]
_FOLDER_FLAGS = ", ".join(f"--{harness}-dir" for harness in CLIENTS)
# Written out, so that it fits a screen of 80 × 24. A test checks that it names every command and option.
_OVERVIEW = f"""\
usage: tokwatch [COMMAND] [SESSION] [options]

A live tree of a {", ".join(_NAMES[:-1])} or {_NAMES[-1]} session and its subagents:
who is stuck, how near the limit is, and when to /clear.

  tokwatch [SESSION]    the live monitor; SESSION is an id, a file or a folder
  tokwatch demo         the same on a made-up run; `show` prints the tree once
  tokwatch stop AGENT   end one subagent; `wrap-up` asks it to finish
  tokwatch handover     a note that carries the work over /clear
  tokwatch report       where the tokens went; `forget` clears history
  tokwatch profile      what filled the context, and what to change
  tokwatch compare      runs or periods side by side
  tokwatch install      add the `hook` and the `statusline`; `uninstall` undoes
  tokwatch completions  for your shell

  --all, --by-task      every live session in one tree; group agents by task
  --turns N, --budget X warn at N turns (50); alert past 50M or 20usd
  --theme dark|light    fixed colours, not the terminal's own
  {"--harness " + "|".join(CLIENTS):48} only this client
  {_FOLDER_FLAGS + " DIR":48} only these folders
  --version

Each command has its own --help, with examples.
"""
_SESSION = "an id or its prefix, a transcript, or a project's folder (default: the live session of this folder)"
GROUPINGS = ("hour", "day", "week", "month", "window", "harness", "project", "session", "model", "effort", "type")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")

    def format_help(self) -> str:
        return super().format_help() if self.description else _OVERVIEW


def parse(command: str, words: list[str]) -> argparse.Namespace:
    """Parses the words of a command, as `split_command` gives them. Raises UserError."""
    if command == "help":
        return parse(split_command(words)[0], ["--help"])
    parser = _COMMANDS[command]() if command else _monitor_parser()
    if command == "compare" and "--" not in words:  # intermixed parsing can lose a `--`
        return parser.parse_intermixed_args(words)
    arguments, unknown = parser.parse_known_args(words)
    if not command:
        _refuse_a_mistyped_command(arguments.session or "")
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments


def _refuse_a_mistyped_command(word: str) -> None:
    if word.isalpha() and not os.path.exists(word):
        from difflib import get_close_matches

        for command in get_close_matches(word.lower(), _COMMANDS, 1, cutoff=0.75):
            raise UserError(f"there is no command {word!r}; did you mean `tokwatch {command}`?")


def _new_parser(command: str, description: str, *examples: str) -> _Parser:
    parser = _Parser(
        prog=f"tokwatch {command}".strip(),
        description=description,
        epilog="examples:\n" + "\n".join(f"  {example}" for example in examples) if examples else None,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(command=command, turns=None, budget=None, theme=None, json=False, by_task=False, harness="")
    return parser


def _argument_type(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def _completes(argument: argparse.Action, kind: str) -> None:
    """Marks an argument so that shell completion offers paths for it. `kind` is "file" or "directory"."""
    vars(argument)["complete"] = kind  # shtab's attribute


def _add_client_options(parser: argparse.ArgumentParser, more: str = "") -> None:
    group = parser.add_argument_group(f"clients (with any --…-dir, only the folders named are read{more})")
    group.add_argument("--harness", type=str.lower, choices=list(CLIENTS), help="only this client")
    for harness, client in CLIENTS.items():
        about = f"default: {client.default_folder_help}"
        _completes(
            group.add_argument(f"--{harness}-dir", metavar="DIR", action="append", default=[], help=about), "directory"
        )


def _add_thresholds(parser: argparse.ArgumentParser) -> None:
    turns = "warn when a subagent reaches N turns; critical at three times that; 0 for neither (default: 50)"
    parser.add_argument("--turns", metavar="N", type=_argument_type(parse_count), help=turns)
    parser.add_argument(
        "--budget", type=_argument_type(parse_budget), help="alert past this much in the session: 50M, 20usd"
    )


def _add_theme(parser: argparse.ArgumentParser) -> None:
    about = "colours (default: the terminal's own)"
    parser.add_argument("--theme", type=str.lower, choices=("terminal", "dark", "light"), help=about)


def _add_session_argument(parser: _Parser, more: str = "") -> None:
    _completes(parser.add_argument("session", metavar="SESSION", nargs="?", help=_SESSION + more), "file")


def _add_period_and_formats(parser: _Parser, **formats: str) -> None:
    """Adds the filter and output options of `report` and `profile`. `formats` maps extra output flags to their help."""
    parser.add_argument("--since", metavar="WHEN", help="a local date or time, 'last week', or a span such as 7d")
    parser.add_argument("--until", metavar="WHEN", help="the same; a day, week or month counts in full")
    parser.add_argument("--project", metavar="NAME", help="a project's name, a part of it, or its folder")
    one_of = parser.add_mutually_exclusive_group()
    for name, about in {"json": "print JSON", **formats, "markdown": "print Markdown, for sharing"}.items():
        one_of.add_argument(f"--{name}", action="store_true", help=about)
    parser.add_argument("--anonymous", action="store_true", help="leave out names, paths, commands and ids")


def _add_view_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="every live session in one tree")
    parser.add_argument("--by-task", action="store_true", help="group a plan's agents by task")
    _add_thresholds(parser)
    _add_client_options(parser)


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow to import

        print(f"tokwatch {version('tokwatch')}")
        parser.exit()


def _monitor_parser() -> _Parser:
    parser = _new_parser("", "")
    _add_session_argument(parser)
    _add_view_options(parser)
    _add_theme(parser)
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version")
    return parser


def _completions_parser() -> _Parser:
    examples = (
        'eval "$(tokwatch completions bash)"    # in ~/.bashrc',
        "tokwatch completions zsh > ~/.zfunc/_tokwatch    # a folder on $fpath",
        "tokwatch completions fish > ~/.config/fish/completions/tokwatch.fish",
    )
    parser = _new_parser("completions", "Print a script that completes commands and options.", *examples)
    parser.add_argument("shell", type=str.lower, choices=("bash", "zsh", "fish", "tcsh", "powershell"))
    return parser


def parser_of_all_commands() -> argparse.ArgumentParser:
    """Every command under one parser, as completion scripts want it. A run builds only the parser that it needs."""
    whole = argparse.ArgumentParser(prog="tokwatch")
    _add_view_options(whole)
    _add_theme(whole)
    commands = whole.add_subparsers()
    for name, make in _COMMANDS.items():
        parser = make()
        commands.add_parser(name, parents=[parser], add_help=False, help=(parser.description or "").partition(". ")[0])
    return whole


def _demo_parser() -> _Parser:
    about = "The live monitor on a made-up plan with a stuck agent, written into a temporary folder."
    parser = _new_parser("demo", about, "tokwatch demo", "tokwatch demo --theme light")
    _add_thresholds(parser)
    _add_theme(parser)
    return parser


def _show_parser() -> _Parser:
    examples = (
        "tokwatch show",
        "tokwatch show 3f2a --json",
        "claude -p … --output-format stream-json --verbose | tokwatch show -",
    )
    parser = _new_parser("show", "Print a session's tree, alerts and restart advice once.", *examples)
    _add_session_argument(parser, "; also a stream-json log, or - for one on standard input")
    _add_view_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _end_agent_parser(command: str, about: str, say: str) -> _Parser:
    parser = _new_parser(
        command, f"{about} Needs the guard.", f"tokwatch {command} a3f2", f"tokwatch {command} 'task 2'"
    )
    agent = "a running agent of any live session: its id or a prefix, a part of its name, or `controller`"
    parser.add_argument("agent", metavar="AGENT", nargs="?", default="", help=agent)
    parser.add_argument("--say", metavar="TEXT", default="", help=say)
    if command == "stop":
        parser.add_argument("--all", action="store_true", help="quiet every live session until someone types there")
    parser.add_argument("-y", "--yes", action="store_true", help=argparse.SUPPRESS)  # out of habit; nothing is asked
    _add_client_options(parser)
    return parser


def _handover_parser() -> _Parser:
    examples = ("tokwatch handover", "tokwatch handover --arm", "tokwatch handover 3f2a --agent 'task 2'")
    parser = _new_parser("handover", "Print a note from which a fresh session can carry on.", *examples)
    _add_session_argument(parser)
    parser.add_argument("--agent", metavar="ID", help="one agent's note: its id, a prefix of that, or its name")
    about = "give it to this session's next /clear, once, within 15 minutes"
    arming = parser.add_mutually_exclusive_group()
    arming.add_argument("--arm", action="store_true", help=about)
    arming.add_argument("--disarm", action="store_true", help="take back an armed note")
    parser.add_argument("--say", metavar="TEXT", help="a line of your own, which the note begins with")
    parser.add_argument("--json", action="store_true", help="print JSON")
    _add_client_options(parser)
    return parser


def _report_parser() -> _Parser:
    examples = (
        "tokwatch report --since 7d",
        "tokwatch report --since 2026-12-01 --until 'Dec 24' --project shop-api",
        "tokwatch report --by model",
        "tokwatch report --runaways --since 30d",
        "tokwatch report --markdown --anonymous",
        "tokwatch report --csv > calls.csv",
    )
    parser = _new_parser("report", "Where the tokens went, from the transcripts and from history.", *examples)
    _add_period_and_formats(parser, csv="print a row for each call")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--by", type=str.lower, choices=GROUPINGS, help="a table of totals instead of the findings")
    instead.add_argument("--runaways", action="store_true", help="the spend that had nothing to show, dearest first")
    parser.add_argument("--full", action="store_true", help="every week, plan, outlier, session and column")
    _add_client_options(parser, "; repeat one to merge several")
    return parser


def _profile_parser() -> _Parser:
    examples = ("tokwatch profile", "tokwatch profile --since 30d", "tokwatch profile 3f2a --folded > context.folded")
    about = "What filled the context of a session, and what to change. With a period or project: of many."
    parser = _new_parser("profile", about, *examples)
    _add_session_argument(parser)
    _add_period_and_formats(parser, folded="print folded stacks, for a flame-graph viewer")
    _add_client_options(parser)
    return parser


def _compare_parser() -> _Parser:
    examples = (
        "tokwatch compare 'last week' 'this week'",
        "tokwatch compare 2026-11 2026-12-01..2026-12-14 --project shop-api",
        "tokwatch compare 3f2a 9c41",
        "tokwatch compare runs/solo runs/with-subagents",
        "tokwatch compare low.jsonl high.jsonl",
    )
    parser = _new_parser("compare", "Periods or runs side by side, as ratios to the first.", *examples)
    about = (
        "a period ('last week', 2026-12, A..B), or a run: a session, a transcript, "
        "a stream-json log (- for standard input), or a folder of runs"
    )
    _completes(parser.add_argument("runs", metavar="PERIOD|RUN", nargs="+", help=about), "file")
    parser.add_argument("--project", metavar="NAME", help="for periods: a project's name, a part of it, or its folder")
    parser.add_argument("--json", action="store_true", help="print JSON")
    _add_client_options(parser)
    return parser


def _forget_parser() -> _Parser:
    about = "Remove figures from history, and free the space. Says how much and asks first."
    parser = _new_parser("forget", about, "tokwatch forget", "tokwatch forget --until 2026-06 --project shop-api")
    parser.add_argument("--until", metavar="WHEN", help="only calls up to this date, which counts in full")
    parser.add_argument("--project", metavar="NAME", help="only this project's")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    _add_client_options(parser, "; without any, all")
    return parser


def _add_install_options(parser: _Parser, parts: str) -> None:
    parser.add_argument("part", nargs="?", type=str.lower, choices=("guard", "statusline"), help=parts)
    about = "edit this folder's .claude/settings.local.json, not your user settings"
    parser.add_argument("--project", action="store_true", help=about)
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    about = f"Claude Code's config folder (default: {CLIENTS['claude'].default_folder_help})"
    _completes(parser.add_argument("--claude-dir", metavar="DIR", action="append", default=[], help=about), "directory")
    parser.set_defaults(harness="claude")


def _add_guard_limits(parser: _Parser) -> None:
    for flag, (parse_value, metavar, about) in guard_flags().items():
        parser.add_argument(flag, metavar=metavar, type=_argument_type(parse_value), help=f"guard: {about}")


def _add_record_only(parser: _Parser) -> None:
    about = "statusline: record subscription limits, but add no line to your own"
    parser.add_argument("--record-only", action="store_true", help=about)


def _install_parser() -> _Parser:
    examples = (
        "tokwatch install",
        "tokwatch install guard --turns 80 --limit 200",
        "tokwatch install statusline",
        "tokwatch install statusline --record-only",
    )
    parser = _new_parser(
        "install", "Add tokwatch to Claude Code's settings. Shows the change and asks first.", *examples
    )
    about = "guard: the hook, for the brake and the keys that act; statusline: a line under the prompt (default: both)"
    _add_guard_limits(parser)
    _add_record_only(parser)
    _add_install_options(parser, about)
    return parser


def _uninstall_parser() -> _Parser:
    about = "Take tokwatch out of Claude Code's settings. Shows the change and asks first."
    parser = _new_parser("uninstall", about, "tokwatch uninstall", "tokwatch uninstall guard --project")
    _add_install_options(parser, "default: both")
    return parser


def _hook_parser() -> _Parser:
    about = "The hook that `tokwatch install guard` sets up. Reads JSON on standard input; always exits 0."
    parser = _new_parser("hook", about)
    _add_guard_limits(parser)
    return parser


def _statusline_parser() -> _Parser:
    about = "The line that `tokwatch install statusline` sets up. Reads JSON on standard input."
    parser = _new_parser("statusline", about)
    parser.add_argument("--after", metavar="WORD", help="your own status line, as `install` packed it; it shows first")
    _add_record_only(parser)
    return parser


_COMMANDS: dict[str, Callable[[], _Parser]] = {
    "demo": _demo_parser,
    "show": _show_parser,
    "stop": lambda: _end_agent_parser(
        "stop", "End an agent and those below it at their next tool call.", "a reason for its parent"
    ),
    "wrap-up": lambda: _end_agent_parser(
        "wrap-up", "Ask one subagent to save its work and report.", "a hint for the agent"
    ),
    "handover": _handover_parser,
    "report": _report_parser,
    "profile": _profile_parser,
    "compare": _compare_parser,
    "forget": _forget_parser,
    "install": _install_parser,
    "uninstall": _uninstall_parser,
    "completions": _completions_parser,
    "hook": _hook_parser,
    "statusline": _statusline_parser,
}
