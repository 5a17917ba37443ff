"""Extracts what tokwatch keeps of a prompt: an excerpt, a title, a checksum, and any plan file that it names."""

import re
from functools import lru_cache

from tokwatch.core.secrets import masked
from tokwatch.core.sources.commands import checksum
from tokwatch.core.words import title_of_prompt

_PLAN = r"[Pp]lan(?:s|ning)?(?![a-z])|PLAN(?:S|NING)?(?![A-Z])"  # not as in "explanation"
_HEAD, _TAIL = 500, 100  # enough to tell apart prompts from one template


@lru_cache(maxsize=16)  # a client's own agents begin with a copy of the session's first prompt
def masked_excerpt(prompt: str) -> str:
    """Returns a prompt's start and end as an excerpt. Secrets are masked before cutting, so that none is missed."""
    prompt = prompt.strip()
    if len(prompt) <= _HEAD + _TAIL:
        return masked(prompt, _HEAD + _TAIL)
    ending = masked(prompt[-_HEAD:], 2 * _HEAD)[-_TAIL:]
    return f"{masked(prompt, _HEAD)} … {ending.partition(' ')[2]}".rstrip()


def masked_title(prompt: str) -> str:
    """Returns a prompt's first words as a title. Secrets are masked before the text is cut."""
    return title_of_prompt(masked(prompt.strip()))


def prompt_key(prompt: str) -> int:
    return checksum(prompt.strip())


def plan_named_in(text: str) -> str:
    """Returns the first Markdown file that the text names with the word `plan` in its path, or ""."""
    return next((path for path in _markdown_files(text) if re.search(_PLAN, path)), "")


def markdown_file_in(arguments: str) -> str:
    return plan_named_in(arguments) or next(iter(_markdown_files(arguments)), "")


def _markdown_files(text: str) -> list[str]:
    return re.findall(r"(?<![\w./\\:~-])[\w./\\:~-]{1,300}\.md\b", text[:20_000]) if ".md" in text else []
