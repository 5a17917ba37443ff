"""What to call a thread: a subagent by its first line, and a session by the user's own words."""

import re

from tokwatch.core.secrets import masked
from tokwatch.core.sources.codex.records import Payload
from tokwatch.core.sources.codex.rollout import spawn_of, subagent_kind
from tokwatch.core.words import clean

_REVIEW = "review"  # the user asks for it with /review, so it is a task and no helper
_HELPERS = {"guardian": "approval reviewer", "compact": "compaction"}
_REQUEST_HEADING = r"(?m)^## My request(?: for Codex)?:"
_TEMPLATE_INPUT = r"(?ims)^#+ (?:user input|arguments):?\s+```\w*\n(.*?)(?:^```|\Z).*?(?=^#|\Z)"
_HEADING = r"(?m)^#+ .*"
_SHORT_HEADINGS = r"\A(?:\s*#+(?: \S+){1,2} *\n)+(?=\s*\S)"  # such as "## Goal". A longer one is a title.
_LINK = r"\[([^][\n]{1,100})\]\([^()\s]{1,500}\)"


def task_of(meta: Payload) -> str:
    """The name that a subagent's parent chose for its task. Older clients have none."""
    path = meta.agent_path or spawn_of(meta).get("agent_path", "")
    return masked(path.rpartition("/")[2]) or (_REVIEW if subagent_kind(meta) == _REVIEW else "")


def role_of(meta: Payload) -> str:
    return clean(meta.agent_role or spawn_of(meta).get("agent_role", ""))


def nickname_of(meta: Payload) -> str:
    return clean(meta.agent_nickname or spawn_of(meta).get("agent_nickname", ""), 40)


def helper_of(meta: Payload) -> str:
    """The name of one of Codex's own agents. Empty for any other thread."""
    kind = subagent_kind(meta)
    return "" if kind == _REVIEW else _HELPERS.get(kind, clean(kind.replace("_", " "), 40))


def without_preamble(prompt: str) -> str:
    """The prompt without the open files and the selection that an editor puts before it."""
    return re.split(_REQUEST_HEADING, prompt)[-1].strip()


def gist_of(prompt: str) -> str:
    """The part of a prompt that makes the best title: what the user typed, or else what the template is for."""
    prompt = without_preamble(prompt) or prompt
    if template := re.search(_TEMPLATE_INPUT, prompt):
        instructions = prompt[: template.start()] + prompt[template.end() :]
        prompt = template[1].strip() or re.sub(_HEADING, "", instructions)
    prompt = re.sub(r"\A\s*#+ ", "", re.sub(_SHORT_HEADINGS, "", prompt))
    return re.sub(_LINK, r"\1", prompt)
