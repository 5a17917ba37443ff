"""A made-up subscription."""

import json

from tokwatch.core.words import DAY, HOUR, MINUTE, SECOND


class Account:
    """Tells the status line what the client would."""

    def __init__(self, world, cli):
        self.world, self.cli, self.resets = world, cli, world.now + 2 * HOUR

    def tell(self, controller, used, resets=None, week=None):
        windows = {"five_hour": {"used_percentage": used, "resets_at": (resets or self.resets) // SECOND}}
        if week is not None:
            windows["seven_day"] = {"used_percentage": week, "resets_at": (self.resets + 3 * DAY) // SECOND}
        told = {"session_id": controller.session, "transcript_path": controller.path, "rate_limits": windows}
        self.world.settle()
        return self.cli("statusline", stdin=json.dumps(told).encode())

    def spend(self, controller, agent, used):
        """A minute of equal calls for each value."""
        for value in used:
            self.world.now += MINUTE - SECOND
            agent.cached, agent.fresh = 100_000, 1000
            self.world.work(agent)
            self.tell(controller, value)

    def show(self, controller):
        self.world.settle()
        return self.cli.json("show", controller.session)

    def five_hour(self, controller):
        return next((each for each in self.show(controller)["limits"] if each["window"] == "five_hour"), None)

    def used(self, controller):
        return [each["used_percentage"] for each in self.show(controller)["limits"]]

    def points(self, controller):
        return {each["description"]: each["limit_points"]["five_hour"] for each in self.show(controller)["agents"]}

    def alerts(self, controller):
        agents = self.show(controller)["agents"]
        return [(each["description"], alert) for each in agents for alert in each["alerts"] if alert["rule"] == "limit"]


def refuse(writer, resets, window="five_hour"):
    quota = {"status": "rejected", "rateLimitType": window, "resetsAt": resets // SECOND}
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": "You've hit your limit"}]}
    writer.record("assistant", message=message, isApiErrorMessage=True, quotaLimits=quota)
