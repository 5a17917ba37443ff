"""Picks display names for Codex's sessions and subagents, from their metadata, saved titles or first prompts."""

import os
import re
from contextlib import suppress
from functools import lru_cache

from msgspec import Struct

from tokwatch.core.files import open_regular_file, version_of
from tokwatch.core.model.streams import Version
from tokwatch.core.secrets import masked
from tokwatch.core.sources import jsonl
from tokwatch.core.sources.codex.records import LINE, Payload, message_text
from tokwatch.core.sources.codex.rollout import open_rollout, subagent_field, subagent_kind
from tokwatch.core.sources.prompts import masked_title
from tokwatch.core.sources.records import Decoder
from tokwatch.core.words import clean

_REVIEW = "review"  # the user asks for it with /review, so it is a task and no helper
_HELPERS = {"guardian": "approval reviewer", "compact": "compaction"}
_REQUEST_HEADING = r"(?m)^## My request(?: for Codex)?:"
_COMMENTS = r"(?ms)^# (?:Diff comments|Review findings):.*?(?=^# |\Z)"
_TEMPLATE_INPUT = r"(?ims)^#+ (?:user input|arguments):?\s+```\w*\n(.*?)(?:^```|\Z).*?(?=^#|\Z)"
_HEADING = r"(?m)^#+ .*"
_SHORT_HEADINGS = r"\A(?:\s*#+(?: \S+){1,2} *\n)+(?=\s*\S)"  # such as "## Goal". A longer one is a title.
_LINK = r"\[([^][\n]{1,100})\]\([^()\s]{1,500}\)"
_START_BYTES = 512 << 10


def subagent_task_name(meta: Payload) -> str:
    """The name that a subagent's parent chose for its task. Older clients have none."""
    path = subagent_field(meta, "agent_path")
    return masked(path.rpartition("/")[2]) or (_REVIEW if subagent_kind(meta) == _REVIEW else "")


def internal_agent_name(meta: Payload) -> str:
    """Returns the name of an internal Codex agent, such as "approval reviewer", or "" for any other thread."""
    kind = subagent_kind(meta)
    return "" if kind == _REVIEW else _HELPERS.get(kind, clean(kind.replace("_", " "), 40))


def user_typed_text(prompt: str) -> str:
    """Returns the user's part of a prompt: without an editor's open files and selection, or a template's body."""
    *preamble, request = re.split(_REQUEST_HEADING, prompt)
    if template := re.search(_TEMPLATE_INPUT, request):
        request = f"(A command's template: {masked_title(_template_body(request, template))}) {template[1]}"
    return "\n".join([*re.findall(_COMMENTS, "".join(preamble)), request.strip()]).strip()


def _template_body(prompt: str, template: re.Match[str]) -> str:
    return re.sub(_HEADING, "", prompt[: template.start()] + prompt[template.end() :]).strip()


def title_text_of(prompt: str) -> str:
    """Returns the part of a prompt to use as a title: what the user typed, or else the text of a command's template."""
    prompt = re.split(_REQUEST_HEADING, prompt)[-1].strip() or prompt
    if template := re.search(_TEMPLATE_INPUT, prompt):
        prompt = template[1].strip() or _template_body(prompt, template)
    prompt = re.sub(r"\A\s*#+ ", "", re.sub(_SHORT_HEADINGS, "", prompt))
    return re.sub(_LINK, r"\1", prompt)


class _ThreadTitle(Struct, gc=False):
    id: str = ""
    thread_name: str = ""


def title_of(home: str, thread: str) -> str:
    path = os.path.join(home, "session_index.jsonl")
    return _read_thread_titles(path, version_of(path)).get(thread, "").strip()


@lru_cache(maxsize=4)
def _read_thread_titles(path: str, version: Version) -> dict[str, str]:
    with suppress(OSError), open_regular_file(path) as file:
        return {name.id: name.thread_name for _, name in jsonl.Lines(file, Decoder(_ThreadTitle), jsonl.Position())}
    return {}


@lru_cache(maxsize=4096)  # `version` makes it miss once the file has changed
def first_prompt_title(path: str, version: Version) -> str:
    with suppress(OSError), open_rollout(path) as file:
        lines = jsonl.Lines(file, LINE, jsonl.Position(), _START_BYTES)
        for payload in (line.payload for _, line in lines if line.payload):
            if helper := internal_agent_name(payload):
                return helper
            if payload.type == "user_message" or (payload.item and payload.item.type == "UserMessage"):
                return masked_title(title_text_of(message_text(payload)))
    return ""
