"""Made-up Codex threads."""

import json
import os
from datetime import UTC, datetime
from itertools import count

from tokwatch.core.words import SECOND

_serial = count(1)


def uuid7(time):
    return f"{time >> 16:08x}-{time & 0xFFFF:04x}-7000-8000-{next(_serial):012x}"


class Thread:
    """A made-up rollout, on the world's clock."""

    def __init__(self, world, parent=None, old=False, **meta):
        self.world, self.id, self.old, self.lines, self.total = world, uuid7(world.now), old, 0, 0
        self.path = world.claude_dir.parent / ".codex/sessions/2026/12/17" / f"rollout-2026-12-17-{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if parent:
            meta["source"] = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id, "agent_path": "/root/help"}}}
        self.write("session_meta", id=self.id, cwd="/work/shop", **meta, base_instructions={"text": "x" * 4000})

    def write(self, line_type, **payload):
        self.world.now += 10
        line = {"timestamp": datetime.fromtimestamp(self.world.now / SECOND, UTC).isoformat(), "type": line_type}
        line |= {"payload": payload} if self.old else {"ordinal": self.lines, "payload": payload}
        self.lines += 1
        with self.path.open("a") as file:
            file.write(json.dumps(line, separators=(",", ":")) + "\n")
        os.utime(self.path, (self.world.now / SECOND,) * 2)

    def ask(self, words="Begin.", turn=None):
        turn = turn or uuid7(self.world.now)
        self.write("event_msg", type="task_started", turn_id=turn)
        self.write("turn_context", turn_id=turn, model="gpt-5")
        self.inject("user", words)
        self.write("event_msg", type="user_message", message=words)
        return self

    def inject(self, role, words):
        self.write("response_item", type="message", role=role, content=[{"type": "input_text", "text": words}])

    def call(self, context=1000, record=None, **limits):
        usage, self.total = {"input_tokens": context, "output_tokens": 10}, self.total + context
        self.write("response_item", type="reasoning")
        if not self.old if record is None else record:
            self.write("token_usage_record", response_id=f"resp_{next(_serial)}", model="gpt-5", usage=usage)
        info = {"last_token_usage": usage, "total_token_usage": {"input_tokens": self.total}}
        self.write("event_msg", type="token_count", info=info, rate_limits=limits or None)
        return self

    def repeat_count(self, context):
        usage = {"input_tokens": context}
        self.write("event_msg", type="token_count", info={"last_token_usage": usage, "total_token_usage": usage})
        return self

    def tool(self, name, given, output):
        call = f"call_{next(_serial)}"
        if isinstance(given, str):
            self.write("response_item", type="custom_tool_call", call_id=call, name=name, input=given)
        else:
            self.write("response_item", type="function_call", call_id=call, name=name, arguments=json.dumps(given))
        self.write("response_item", type="function_call_output", call_id=call, output=output)
        return self.call()

    def finish(self, **more):
        self.write("event_msg", type="task_complete", **more)
        return self
