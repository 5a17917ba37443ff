"""Masks the secrets in text, and leaves every other word as it is."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate, compress
from typing import NamedTuple

from tokwatch.core.secret_rules import RULES, Rule, secrets_by_shape
from tokwatch.core.words import clean, printable

MASK = "[masked]"
_REACH = 200  # characters that are read beyond a cut, or before a cue, so that a secret is seen whole
_CUES_BY_INITIAL: dict[str, list[tuple[str, Rule]]] = {}
for _rule in RULES:
    for _cue in _rule.cues.split():
        _CUES_BY_INITIAL.setdefault(_cue[0], []).append((_cue, _rule))


class _Lead(NamedTuple):
    """A part of a word: a rule's cue, or with no rule, a secret that its shape gives away."""

    start: int
    end: int
    rule: Rule | None = None


def mask_secrets(text: str, is_path: bool = False) -> str:
    """Replaces each secret with MASK. In a path, a name that only looks random stays."""
    if not any(map(_leads_in, text.split())):
        return text
    pieces, done = [], 0
    for start, end in sorted(_secrets_in(text, is_path)):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


@lru_cache(maxsize=1024)
def masked(text: str, limit: int = 200, is_path: bool = False) -> str:
    """One short line. It is masked before it is cut, as half of a secret looks harmless."""
    return clean(mask_secrets(printable(text[: limit + _REACH]), is_path), limit)


def _secrets_in(text: str, is_path: bool) -> Iterator[tuple[int, int]]:
    within = range(0)  # the last secret found. A look at each cue deep within it would take quadratic time.
    words = re.split(r"(\s+)", text)
    leads = list(map(_leads_in, words))
    for offset, found in compress(zip(accumulate(map(len, words), initial=0), leads, strict=False), leads):
        for start, end, rule in found:
            start, end = start + offset, end + offset
            if rule is None:
                if not is_path:
                    yield start, end
            elif start not in within and (span := _secret_at(text, start, end, rule)):
                yield span
                within = range(span[0], span[1] - _REACH)


def _secret_at(text: str, start: int, end: int, rule: Rule) -> tuple[int, int] | None:
    """The secret that a rule finds around its cue, which is at text[start:end]."""
    before = None
    if rule.before and not (before := _compiled(rule.before + r"\Z").search(text, max(start - _REACH, 0), start)):
        return None
    if not (after := _compiled(rule.after).match(text, end)):
        return None
    found = before if before and "value" in before.re.groupindex else after
    if rule.judge and not rule.judge(found):
        return None
    return found.span("value") if "value" in found.re.groupindex else (start, after.end())


@lru_cache(maxsize=1 << 14)
def _leads_in(word: str) -> tuple[_Lead, ...]:
    """Remembered for each word, since most words come again and again, and hold none."""
    leads = [_Lead(*span) for span in secrets_by_shape(word)]
    lower = word.replace("İ", "I").lower()  # the one letter whose lower case is longer
    for found in _start_of_a_cue().finditer(lower):
        start = found.start()
        for cue, rule in _CUES_BY_INITIAL[found[0]]:
            if lower.startswith(cue, start) and (rule.within_words or _begins_a_word(word, start)):
                leads.append(_Lead(start, start + len(cue), rule))
    return tuple(leads)


def _begins_a_word(word: str, start: int) -> bool:
    """It may also follow an escape such as \\n or %3D, or a script that has no spaces."""
    before = word[max(start - 3, 0) : start]
    return not (before[-1:].isalnum() and before[-1].isascii()) or before[-2:-1] == "\\" or before[-3:-2] == "%"


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use, as compiling every rule would slow each launch."""
    return re.compile(pattern)


@cache
def _start_of_a_cue() -> re.Pattern[str]:
    """Matches a cue's first character. Grouping the cues by it makes the search several times quicker."""
    endings = {initial: {re.escape(cue[1:]) for cue, _ in cues} for initial, cues in _CUES_BY_INITIAL.items()}
    return re.compile("|".join(f"{re.escape(initial)}(?={'|'.join(rest)})" for initial, rest in endings.items()))
