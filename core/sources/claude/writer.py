"""Writes made-up transcripts in the client's format, for the demo, the tests and the benchmarks."""

import os
import random
from collections.abc import Callable
from typing import Any
from uuid import UUID

import orjson

from tokwatch.core.sources.claude import layout
from tokwatch.core.words import iso_time

Record = dict[str, Any]

_CLIENT_VERSION = "2.1.358"


class FakeClaudeHome:
    """A fake Claude Code config folder to write sessions into, with its own clock and seeded random ids."""

    def __init__(self, claude_dir: str, clock: Callable[[], int], seed: int = 0) -> None:
        self.claude_dir, self.clock, self.random = claude_dir, clock, random.Random(seed)

    def new_id(self, prefix: str, digits: int = 22) -> str:
        return f"{prefix}{self.random.getrandbits(4 * digits):0{digits}x}"

    def new_uuid(self) -> str:
        return str(UUID(int=self.random.getrandbits(128), version=4))

    def session(self, cwd: str, model: str = "claude-opus-5-6", context: int = 24_000) -> "Writer":
        project = os.path.join(layout.projects_folder(self.claude_dir), layout.project_slug(cwd))
        session = self.new_uuid()
        return Writer(self, layout.transcript_path(project, session), session, cwd, model, context)

    def register(self, controller: "Writer", pid: int, started: int, status: str = "busy", **more: object) -> None:
        entry = {"pid": pid, "sessionId": controller.session, "cwd": controller.cwd, "startedAt": started}
        path = os.path.join(layout.running_clients_folder(self.claude_dir), f"{pid}.json")
        _write(path, entry | {"status": status, "statusUpdatedAt": self.clock()} | more, "wb")


class Writer:
    """Writes one agent's made-up transcript, and tracks the size of its context."""

    def __init__(
        self, home: FakeClaudeHome, path: str, session: str, cwd: str, model: str, context: int, agent: str = ""
    ) -> None:
        self.home, self.path, self.session, self.cwd, self.model, self.agent = home, path, session, cwd, model, agent
        self.cached, self.fresh = 0, context
        self.effort = "high"
        self.lifetime = "5m" if agent else "1h"
        self.meta: Record = {}
        self._previous: str | None = None

    def line(self, **fields: object) -> None:
        _write(self.path, fields, "ab")

    def record(self, kind: str, **fields: object) -> None:
        parent, self._previous = self._previous, self.home.new_uuid()
        self.line(
            parentUuid=parent,
            isSidechain=bool(self.agent),
            **({"agentId": self.agent} if self.agent else {}),
            **fields,
            type=kind,
            uuid=self._previous,
            timestamp=iso_time(self.home.clock()),
            cwd=self.cwd,
            sessionId=self.session,
            version=_CLIENT_VERSION,
        )

    def say(self, words: str) -> None:
        self.record("user", message={"role": "user", "content": words})

    def command(self, name: str, arguments: str = "") -> None:
        lead = "" if name == "clear" else f"<command-message>{name}</command-message>"
        self.say(f"{lead}<command-name>/{name}</command-name><command-args>{arguments}</command-args>")

    def title(self, title: str) -> None:
        self.line(type="ai-title", aiTitle=title, sessionId=self.session)

    def startup_context(self, system_prompt: str, tools: list[str], instructions: str, skills: str) -> None:
        schemas = [{"name": f"Tool{number}", "description": tool} for number, tool in enumerate(tools)]
        files = [{"path": f"{self.cwd}/CLAUDE.md", "content": instructions}]
        self.record("attachment", attachment={"type": "skill_listing", "content": skills})
        self.record("attachment", attachment={"type": "instructions", "files": files})
        self.record(
            "attachment", attachment={"type": "prompt_snapshot", "systemPrompt": [system_prompt], "tools": schemas}
        )

    def call(self, tool: str = "", arguments: Record | None = None, output: int = 100, words: str = "") -> str:
        """Writes one model call, which ends the turn if it uses no tool. Returns the tool-use id."""
        home = self.home
        use_id = home.new_id("toolu_")
        usage = {
            "input_tokens": 0,
            "cache_creation_input_tokens": self.fresh,
            "cache_read_input_tokens": self.cached,
            "output_tokens": output,
            "cache_creation": {f"ephemeral_{self.lifetime}_input_tokens": self.fresh},
        }
        call_id = home.new_id("")
        message = {"model": self.model, "id": f"msg_{call_id}", "type": "message", "role": "assistant"}
        use = {"type": "tool_use", "id": use_id, "name": tool, "input": arguments or {}}
        blocks: list[Record] = [{"type": "text", "text": words or "Done."}] if words or not tool else []
        for block in [*blocks, use] if tool else blocks:
            reply = {"content": [block], "stop_reason": "tool_use" if tool else "end_turn", "usage": usage}
            self.record("assistant", message=message | reply, requestId=f"req_{call_id}", effort=self.effort)
        self.cached, self.fresh = self.cached + self.fresh, 0
        return use_id

    def result(
        self, use_id: str, growth: int, text: str = "ok", details: Record | None = None, failed: bool = False
    ) -> None:
        self.fresh += growth
        block: Record = {"tool_use_id": use_id, "type": "tool_result", "content": text}
        if failed:
            block["is_error"] = True
        self.record("user", message={"role": "user", "content": [block]}, toolUseResult=details or {})

    def lose_cache(self) -> None:
        self.cached, self.fresh = 0, self.cached + self.fresh

    def spawn(
        self,
        description: str,
        prompt: str = "Do it.",
        model: str = "",
        context: int = 20_000,
        kind: str = "general-purpose",
    ) -> "Writer":
        """Dispatches a background agent."""
        use_id = self.call("Agent", {"description": description, "prompt": prompt, "subagent_type": kind})
        agent = self.home.new_id("a", 16)
        folder = os.path.dirname(os.path.dirname(self.path)) if self.agent else self.path.removesuffix(".jsonl")
        path = layout.agent_path(folder, agent)
        child = Writer(self.home, path, self.session, self.cwd, model or self.model, context, agent)
        parent = {"parentAgentId": self.agent} if self.agent else {}
        child.note(
            agentType=kind,
            description=description,
            toolUseId=use_id,
            model=child.model,
            modelNotNamed=not model,
            **parent,
        )
        child.say(prompt)
        self.result(use_id, 700, details={"status": "async_launched", "agentId": agent})
        return child

    def note(self, **fields: object) -> None:
        """Writes these fields into the subagent's `.meta.json` file, keeping the earlier ones."""
        self.meta |= fields
        path = self.path.removesuffix(".jsonl") + ".meta.json"
        _write(f"{path}.tmp", self.meta, "wb")
        os.replace(f"{path}.tmp", path)

    def finish(self, parent: "Writer", report: str = "Done.", words: str = "") -> None:
        self.call(words=words)
        self.note(finished=True)
        parent.notify_agent_ended(self, "completed", report)

    def notify_agent_ended(self, agent: "Writer", status: str, report: str = "") -> None:
        self.fresh += len(report) // 4
        fields = f"<task-id>{agent.agent}</task-id>\n<status>{status}</status>\n<result>{report}</result>"
        self.say(f"<task-notification>\n{fields}\n</task-notification>")

    def exit(self) -> None:
        self.line(type="cost-state", sessionId=self.session)

    def clear(self, context: int = 24_000) -> "Writer":
        self.exit()
        successor = self.home.session(self.cwd, self.model, context)
        successor.command("clear")
        return successor


def _write(path: str, fields: Record, mode: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, mode) as file:
        file.write(orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE))
