"""What the client itself puts into the context, measured in characters."""

from collections.abc import Iterator

from msgspec import Raw, Struct

from tokwatch.core.sources.claude.records import Attachment, text_of
from tokwatch.core.sources.records import ABSENT, Decoder
from tokwatch.core.words import clean

Part = tuple[str, str, int]  # its kind, its own name if it has one, and its size


class _Shape(Struct):
    system: Raw = ABSENT
    tools: Raw = ABSENT


class _Tool(Struct):
    name: str = ""
    description: Raw = ABSENT
    input_schema: Raw = ABSENT
    schema: Raw = ABSENT  # in a snapshot, which has the description twice


class _File(Struct):
    path: str = ""
    content: Raw = ABSENT


_SHAPE, _TOOLS, _FILES, _LINES = Decoder(_Shape), Decoder(list[_Tool]), Decoder(list[_File]), Decoder(list[str])


def parts_of_request(shape: Raw) -> Iterator[Part]:
    if request := _SHAPE.one(shape):
        yield "system prompt", "", len(text_of(request.system)) or len(request.system)
        yield from _tool_parts(request.tools)


def parts_of_attachment(attachment: Attachment) -> Iterator[Part]:
    match attachment.type:
        case "prompt_snapshot":
            yield "system prompt", "", sum(map(len, _LINES.one(attachment.system_prompt) or ()))
            yield from _tool_parts(attachment.tools)
        case "instructions":
            for file in _FILES.one(attachment.files) or ():
                yield "instructions", clean(file.path) or "CLAUDE.md", len(text_of(file.content))
        case "skill_listing":
            yield "skill listing", "", len(text_of(attachment.content))
        case "agent_listing_delta":
            yield "agent listing", "", len(attachment.added_lines)
        case "deferred_tools_delta":
            yield "deferred tool names", "", len(attachment.added_lines)
        case "mcp_instructions_delta":
            yield "MCP instructions", "", len(attachment.added_blocks)


def _tool_parts(tools: Raw) -> Iterator[Part]:
    sizes = {"tool schemas": 0, "MCP tool schemas": 0}
    for tool in _TOOLS.one(tools) or ():
        size = len(tool.schema) or len(tool.description) + len(tool.input_schema)
        sizes["MCP tool schemas" if tool.name.startswith("mcp__") else "tool schemas"] += size
    return ((part, "", size) for part, size in sizes.items())
