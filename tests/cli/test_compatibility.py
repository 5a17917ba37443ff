"""What release 0.1 printed, read and installed must keep working. The files in `fixtures/release-0.1` came from it."""

import json
import shlex
import shutil

import pytest

from support import FIXTURES, recording
from tokwatch.core.settings import Settings, load_settings

RELEASE = FIXTURES / "release-0.1"
OUTPUTS = json.loads((RELEASE / "outputs.json").read_text())  # by command: a CSV's first line, or the JSON's keys
KINDS = {dict: "object", list: "list", str: "text", int: "number", float: "number", bool: "flag", type(None): "null"}


def keys_of(value, path=""):
    yield f"{path} {KINDS[type(value)]}".strip()
    if isinstance(value, dict):
        for name, item in value.items():
            yield from keys_of(item, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from keys_of(item, f"{path}[]")


@pytest.mark.parametrize("command", OUTPUTS)
def test_every_key_and_column_is_still_there_with_its_type(world, cli, command):
    for name in ("plan-over-clear", "skills", "parallel"):
        recording(name, world.claude_dir)
    shutil.copy(FIXTURES / "stream.jsonl", ".")
    printed = cli(*command.split())
    if "--csv" in command:
        assert printed.splitlines()[:1] == OUTPUTS[command]
    else:
        assert set(OUTPUTS[command]) - set(keys_of(json.loads(printed))) == set()


def test_its_example_settings_still_give_the_defaults(config):
    config((RELEASE / "settings.toml").read_bytes())
    settings = load_settings()
    assert settings.prices["claude-opus-5-6"]["cache_write_1h"] == 8
    assert settings._replace(prices={}) == Settings()


def test_its_hook_and_status_line_still_answer(world, world_clock, cli):
    installed = json.loads((RELEASE / "claude-settings.json").read_text())
    hook, status_line = (
        shlex.split(entry["command"])[1:]
        for entry in (installed["hooks"]["PreToolUse"][0]["hooks"][0], installed["statusLine"])
    )
    controller = world.session()
    agent = world.agent(controller, turns=3)
    call = {"session_id": controller.session, "transcript_path": controller.path, "cwd": "/work/shop"}
    tool = {"hook_event_name": "PreToolUse", "agent_id": agent.agent, "tool_name": "Bash", "tool_use_id": "toolu_1"}
    answer = json.loads(cli(*hook, stdin=json.dumps(call | tool).encode()))
    assert "tokwatch" in answer["hookSpecificOutput"]["additionalContext"]
    assert cli(*status_line, stdin=json.dumps(call).encode()).strip()
