"""Typed structs for the JSON lines of a Codex transcript (a rollout), with only the fields that tokwatch uses."""

from typing import Any

from msgspec import Raw, Struct, field

from tokwatch.core.sources.records import ABSENT, Count, Decoder


class Tokens(Struct, frozen=True, gc=False):
    input_tokens: Count = 0  # includes the next two
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0  # includes reasoning


class TokenInfo(Struct, gc=False):
    total_token_usage: Tokens | None = None
    last_token_usage: Tokens | None = None


class RateWindow(Struct, gc=False):
    used_percent: float | None = None
    window_minutes: Count | None = None
    resets_at: Count | None = None
    resets_in_seconds: Count | None = None  # in early versions


class RateLimits(Struct, gc=False):
    limit_id: str | None = None
    primary: RateWindow | None = None
    secondary: RateWindow | None = None


class FileChange(Struct, gc=False):
    move_path: str | None = None


class Failure(Struct, gc=False):
    message: str = ""
    codex_error_info: Any = None


class _McpAnswer(Struct, gc=False):
    is_error: bool | None = field(default=None, name="isError")


class McpResult(Struct, gc=False):
    answer: _McpAnswer | None = field(default=None, name="Ok")  # None if the server gave none


class ThreadSettings(Struct, gc=False):
    service_tier: str | None = None


class Payload(Struct, gc=False):
    type: str = ""
    # session_meta
    id: str | None = None
    session_id: str | None = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    timestamp: str | None = None
    cwd: str = ""
    cli_version: str = ""
    source: Any = None
    agent_path: str | None = None
    agent_role: str | None = None
    agent_nickname: str | None = None
    history_base: dict[str, Any] | None = None  # a fork or a rewind goes on from a place in another file
    base_instructions: Raw = ABSENT
    subagent_history_start_ordinal: int | None = None
    # Turns and usage
    turn_id: str | None = None
    model: str | None = None
    effort: str | None = None
    thread_settings: ThreadSettings | None = None
    response_id: str | None = None
    compaction_response_id: str | None = None
    usage: Tokens | None = None
    info: TokenInfo | None = None
    rate_limits: RateLimits | None = None
    error: Failure | str | None = None
    codex_error_info: Any = None
    reason: str | None = None
    thread_name: str | None = None
    num_turns: Count = 0
    # Messages and tools
    role: str = ""
    author: str = ""
    recipient: str = ""
    message: Raw = ABSENT
    content: Raw = ABSENT
    tools: Raw = ABSENT
    item: "Payload | None" = None
    call_id: str | None = None
    name: str = ""
    namespace: str | None = None
    status: str | None = None
    input: Raw = ABSENT
    arguments: Raw = ABSENT
    action: Raw = ABSENT
    output: Raw = ABSENT
    # An item, or the event that older rollouts have in its place
    event_id: str = ""
    kind: str | None = None
    agent_thread_id: str = ""
    success: bool | None = None
    command: Raw = ABSENT
    aggregated_output: Raw = ABSENT
    exit_code: int | None = None
    process_id: int | str | None = None
    tool: str = ""
    invocation: "Payload | None" = None
    result: Raw = ABSENT
    changes: dict[str, FileChange] | None = None  # by absolute path


class RolloutLine(Struct, gc=False):
    type: str = ""
    timestamp: str | None = None
    ordinal: int | None = None
    payload: Payload | None = None


class Block(Struct, gc=False):
    type: str = ""
    text: str = ""
    encrypted_content: str = ""


LINE = Decoder(RolloutLine, record_keys=("payload",))
_CONTENT: Decoder[str | Block | list[Block] | None] = Decoder(str | Block | list[Block] | None)  # type: ignore[arg-type]
_SHORTEST_CIPHER = 60


def blocks_of(content: Raw) -> list[Block]:
    found = _CONTENT.one(content)
    if isinstance(found, str):
        return [Block(text=found)]
    return [found] if isinstance(found, Block) else found or []


def text_of(content: Raw) -> str:
    texts = (block.text or unless_encrypted(block.encrypted_content) for block in blocks_of(content))
    return "\n".join(filter(None, texts))


def unless_encrypted(words: str) -> str:
    """Returns the text, or "" if it looks encrypted, as OpenAI's servers encrypt messages between agents."""
    return "" if len(words) >= _SHORTEST_CIPHER and words.isascii() and " " not in words else words


def message_text(payload: Payload) -> str:
    """Returns the text of a prompt, a reply or a message between agents. The last has its header removed."""
    words = text_of(payload.item.content if payload.item else payload.message or payload.content)
    return words.partition("Payload:\n")[2].strip() if payload.author and "Payload:\n" in words else words
