"""Calls of the hook, and the traces that they leave in a transcript."""

import json

from tokwatch.core.model.events import ASKS, STOPS
from tokwatch.core.words import SECOND

NOTE = {"hookSpecificOutput": {"additionalContext": f"{ASKS} 50. Wrap up."}}

STOP = {"stopReason": f"{STOPS} at the user's request."}


def hook_input(controller, agent=None, tool="Bash", use_id="toolu_unlogged"):
    fields = {"session_id": controller.session, "transcript_path": controller.path, "hook_event_name": "PreToolUse"}
    return json.dumps(
        fields | {"tool_name": tool, "tool_use_id": use_id} | ({"agent_id": agent.agent} if agent else {})
    ).encode()


def outcome(printed):
    decision = json.loads(printed)["hookSpecificOutput"] if printed else {}
    assert decision.get("permissionDecision", "deny") == "deny"
    return "deny" if "permissionDecision" in decision else "note" if decision else None


def note_of(answer):
    return answer.get("hookSpecificOutput", {}).get("additionalContext", "")


def log(world, agent, answer):
    """One turn, and what the client writes when the hook gives this answer."""
    world.now += SECOND
    use_id, specific = agent.call("Bash", {"command": f"step {world.now}"}), answer.get("hookSpecificOutput", {})
    if note := note_of(answer):
        agent.record("attachment", attachment={"type": "hook_additional_context", "content": ["Another's", note]})
    result = {"type": "tool_result", "tool_use_id": use_id, "content": "ok"}
    if reason := specific.get("permissionDecisionReason"):
        result |= {"content": f"PreToolUse:Bash hook error: {reason}", "is_error": True}
    agent.record("user", message={"role": "user", "content": [result]})
    if reason := answer.get("stopReason"):
        agent.record("attachment", attachment={"type": "hook_stopped_continuation", "message": reason})


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


def guard_entry(command, **more):
    return {"hooks": {"PreToolUse": [{"matcher": "*", "hooks": [{"type": "command", "command": command, **more}]}]}}
