"""The parts of what an agent is sent before it does any work, measured in characters."""

from collections.abc import Iterable

from tokwatch.core.claude.fields import Record, table, tables, text
from tokwatch.core.words import clean


def startup_parts(records: Iterable[Record]) -> dict[str, int]:
    """Several records can describe one part, so the largest description stands."""
    parts: dict[str, int] = {}
    for record in records:
        for name, size in _parts_in(record).items():
            if size > parts.get(name, 0):
                parts[name] = size
    return parts


def _parts_in(record: Record) -> dict[str, int]:
    if record.get("type") == "api-request-shape":
        shape = table(record.get("shape"))
        system = [block.get("text") for block in tables(shape.get("system"))]
        return {"system prompt": _size(system)} | _tool_parts(shape.get("tools"))
    attachment = table(record.get("attachment"))
    match attachment.get("type"):
        case "prompt_snapshot":
            return {"system prompt": _size(attachment.get("systemPrompt"))} | _tool_parts(attachment.get("tools"))
        case "instructions":
            files = tables(attachment.get("files"))
            return {clean(text(file.get("path"))) or "CLAUDE.md": _size(file.get("content")) for file in files}
        case "skill_listing":
            return {"skill listing": _size(attachment.get("content"))}
        case "agent_listing_delta":
            return {"agent listing": _size(attachment.get("addedLines"))}
        case "deferred_tools_delta":
            return {"deferred tool names": _size(attachment.get("addedLines") or attachment.get("addedNames"))}
        case "mcp_instructions_delta":
            return {"MCP instructions": _size(attachment.get("addedBlocks"))}
    return {}


def _tool_parts(tools: object) -> dict[str, int]:
    parts = {"tool schemas": 0, "MCP tool schemas": 0}
    for tool in tables(tools):
        parts["MCP tool schemas" if text(tool.get("name")).startswith("mcp__") else "tool schemas"] += _size(tool)
    return parts


def _size(value: object) -> int:
    size, remaining = 0, [value]
    while remaining:
        match remaining.pop():
            case str(words):
                size += len(words)
            case list(items):
                remaining += items
            case dict(members):
                remaining += [*members, *members.values()]
    return size
