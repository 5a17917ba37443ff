"""Measures, in characters, what Claude Code adds to the context, such as the system prompt and tool schemas."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Raw, Struct

from tokwatch.core.model.profile import server_name
from tokwatch.core.sources.claude.records import Attachment, text_of
from tokwatch.core.sources.records import ABSENT, Decoder
from tokwatch.core.words import clean

Part = tuple[str, str, int]  # its kind, its own name if it has one, and its size

_PATH_LIMIT = 400
_NOTHING = len("null")  # an empty value is no longer than this
_LISTED_NAME = r"- (\S+?):?(?:\s|$)"


class _ApiRequest(Struct):
    system: Raw = ABSENT
    tools: Raw = ABSENT


class _Tool(Struct):
    name: str = ""
    description: Raw = ABSENT
    input_schema: Raw = ABSENT
    schema: Raw = ABSENT  # in a snapshot, which has the description twice
    defer_loading: bool | None = None


class _File(Struct):
    path: str = ""
    content: Raw = ABSENT


_SHAPE, _TOOLS, _FILES, _LINES = Decoder(_ApiRequest), Decoder(list[_Tool]), Decoder(list[_File]), Decoder(list[str])


def request_sizes(shape: Raw) -> Iterator[Part]:
    if request := _SHAPE.one(shape):
        yield "system prompt", "", len(request.system)
        yield from _tool_schema_sizes(request.tools)


def attachment_sizes(attachment: Attachment, rendered: Raw) -> Iterator[Part]:
    """Yields (kind, name, size) of all that an attachment adds to the context. `rendered` is what the model saw."""
    match attachment.type:
        case "prompt_snapshot":
            yield "system prompt", "", len(attachment.system_prompt)
            yield from _tool_schema_sizes(attachment.tools)
        case "instructions":
            for file in _FILES.one(attachment.files) or ():
                yield "instructions", clean(file.path, _PATH_LIMIT) or "CLAUDE.md", len(text_of(file.content))
        case "nested_memory":
            yield "instructions", clean(text_of(attachment.path), _PATH_LIMIT), _attachment_length(attachment, rendered)
        case "skill_listing":
            yield from _listing_entry_sizes(
                "skill listing", re.split(r"\n(?=- \S+(?:: |\n|$))", text_of(attachment.content))
            )
        case "agent_listing_delta":
            yield from _listing_entry_sizes("agent listing", _LINES.one(attachment.added_lines) or ())
        case "deferred_tools_delta":
            names = _LINES.one(attachment.added_lines) or ()
            yield from _by_server("deferred tool names", "MCP tool names", ((name, len(name) + 1) for name in names))
        case "mcp_instructions_delta":
            for block in _LINES.one(attachment.added_blocks) or ():
                heading = block.partition("\n")[0].removeprefix("## ")
                yield "MCP instructions", clean(server_name(heading)), len(block)
        case "file":
            yield (
                "attached file",
                clean(text_of(attachment.filename), _PATH_LIMIT),
                _attachment_length(attachment, rendered),
            )
        case _ if size := _attachment_length(attachment, rendered):
            yield "reminder", clean(attachment.type).replace("_", " "), size


def _attachment_length(attachment: Attachment, rendered: Raw) -> int:
    if len(rendered) > _NOTHING:
        return len(rendered)
    texts = attachment.content, attachment.snippet, attachment.skills, attachment.files, attachment.text
    return sum(len(text) for text in texts if len(text) > _NOTHING)


def _listing_entry_sizes(part: str, entries: Iterable[str]) -> Iterator[Part]:
    for entry in entries:
        named = re.match(_LISTED_NAME, entry)
        yield part, clean(named[1]) if named else "", len(entry)


def _tool_schema_sizes(tools: Raw) -> Iterator[Part]:
    sent = (tool for tool in _TOOLS.one(tools) or () if not tool.defer_loading)
    sizes = ((tool.name, len(tool.schema) or len(tool.description) + len(tool.input_schema)) for tool in sent)
    return _by_server("tool schemas", "MCP tool schemas", sizes)


def _by_server(built_in: str, served: str, tools: Iterable[tuple[str, int]]) -> Iterator[Part]:
    sizes = Counter[str]()
    for name, size in tools:
        sizes[name.split("__")[1] if name.startswith("mcp__") else ""] += size
    return ((served if server else built_in, clean(server), size) for server, size in sizes.items())
