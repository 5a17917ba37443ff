"""Sessions to keep in history, and their figures."""

import os
import shutil

from support import PLAN


def figures(report):
    for outlier in report["subagents"]["outliers"]:
        del outlier["description"]
    return {name: value for name, value in report.items() if name != "from_history"}


def delete(controller):
    os.remove(controller.path)
    shutil.rmtree(controller.path.removesuffix(".jsonl"), ignore_errors=True)


def a_plan(world, cwd="/work/shop"):
    controller = world.session(cwd, live=False)
    controller.title("Zebra title")
    controller.say("Zebra prompt")
    controller.command(PLAN, "docs/zebra-plan.md")
    controller.command("zebra-skill")
    agent = world.agent(controller, "Implement Tasks 1-2: zebra", turns=60, prompt="Zebra task")
    agent.result(agent.call("Bash", {"command": "zebra --go"}), 10, "zebra result")
    agent.finish(controller)
    world.work(controller)
    controller.exit()
    return controller


def worked(world, cwd="/work/shop", turns=3):
    controller = world.session(cwd, live=False)
    world.work(controller, turns)
    return controller


def calls(cli, *words):
    return cli.json("report", *words)["totals"]["calls"]
