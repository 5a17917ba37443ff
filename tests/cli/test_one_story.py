"""Commands agree with each other, and say what they leave out."""

import re
import shlex

import pytest

from tokwatch.core.places import cache_folder, data_folder
from tokwatch.core.words import DAY


@pytest.mark.parametrize("flags", [(), ("--until", "2026-12-18"), ("--since", "2026-12-18", "--project", "my shop")])
def test_the_profile_that_a_report_suggests_is_of_the_same_dollars(world, cli, flags):
    for _ in range(4):
        for cwd in ("/work/my shop", "/work/blog"):
            world.work(world.session(cwd, live=False), 5, output=5000)
        world.now += DAY
    world.settle()
    report = " ".join(cli("report", *flags).split())
    dollars, command = re.search(r"(≈\S+) at API prices.*`tokwatch (profile .*?)`", report).groups()
    assert f"With output, {dollars} in all" in cli(*shlex.split(command))


def test_an_anonymous_report_suggests_a_command_without_names(world, cli):
    world.work(world.session(live=False))
    report = cli("report", "--anonymous", "--markdown", "--project", "shop", "--claude-dir", str(world.claude_dir))
    assert "profile --project NAME --claude-dir DIR" in report


def test_uninstall_names_what_stays(world, cli):
    world.work(world.session(live=False))
    cli("report")
    said = cli("uninstall", "--yes")
    assert [folder in said for folder in (cache_folder(), data_folder(), "config.toml")] == [True, True, False]
