"""Masks the secrets in text, and leaves every other word as it is."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from tokwatch.core.secret_rules import RULES, Rule, compiled, secrets_by_shape
from tokwatch.core.words import clean, printable

MASK = "[masked]"
_REACH = 200  # characters that are read beyond a cut, or before a cue, so that a secret is seen whole
_CUES_BY_INITIAL: dict[str, list[tuple[str, Rule]]] = {}
for _rule in RULES:
    for _cue in _rule.cues.split():
        _CUES_BY_INITIAL.setdefault(_cue[0], []).append((_cue, _rule))

_Clue = tuple[int, int, Rule | None]  # where a word has a rule's cue; or with no rule, a secret known by its shape


def mask_secrets(text: str, is_path: bool = False) -> str:
    """Replaces each secret with MASK. With `is_path`, names are not masked merely for looking random."""
    suspects = list(filter(_suspect_spans, text.split()))
    if not suspects:
        return text
    pieces, done = [], 0
    for start, end in sorted(_secrets_in(text, suspects, is_path)):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


@lru_cache(maxsize=1024)
def masked(text: str, limit: int = 200, is_path: bool = False) -> str:
    """Masks secrets, then cuts the text to one short line. In the other order, a cut secret could go unrecognised."""
    return clean(mask_secrets(printable(text[: limit + _REACH]), is_path), limit)


def _secrets_in(text: str, suspects: list[str], is_path: bool) -> Iterator[tuple[int, int]]:
    """Yields the span of each secret. `suspects` are the text's words with a rule's keyword or a secret's shape."""
    within = range(0)  # the last secret found. A look at each cue deep within it would take quadratic time.
    word_end = 0
    for word in suspects:
        offset = _index_of_word(text, word, word_end)
        word_end = offset + len(word)
        for start, end, rule in _suspect_spans(word):
            start, end = start + offset, end + offset
            if rule is None:
                if not is_path:
                    yield start, end
            elif start not in within and (span := _secret_at(text, start, end, rule)):
                yield span
                within = range(span[0], span[1] - _REACH)


def _index_of_word(text: str, word: str, start: int) -> int:
    """Returns where the word next stands by itself, and not as a part of a longer one."""
    index = text.index(word, start)
    while text[max(index - 1, 0) : index + len(word) + 1].strip() != word:
        index = text.index(word, index + len(word))
    return index


def _secret_at(text: str, start: int, end: int, rule: Rule) -> tuple[int, int] | None:
    """Returns the span of the secret that a rule finds around its keyword at text[start:end], or None."""
    before = None
    if rule.before and not (before := compiled(rule.before + r"\Z").search(text, max(start - _REACH, 0), start)):
        return None
    if not (after := compiled(rule.after).match(text, end)):
        return None
    found = before if before and "value" in before.re.groupindex else after
    if rule.judge and not rule.judge(found):
        return None
    return found.span("value") if "value" in found.re.groupindex else (start, after.end())


@lru_cache(maxsize=1 << 14)
def _suspect_spans(word: str) -> tuple[_Clue, ...]:
    """Returns the spans in a word that are a rule's keyword or look like a secret. Cached, as words recur often."""
    clues: list[_Clue] = [(start, end, None) for start, end in secrets_by_shape(word)]
    lower = word.replace("İ", "I").lower()  # the one letter whose lower case is longer
    start = -1
    while found := _keyword_regex().search(lower, start + 1):  # keywords may overlap
        start = found.start()
        for cue, rule in _CUES_BY_INITIAL[lower[start]]:
            if lower.startswith(cue, start) and (rule.within_words or _begins_a_word(word, start)):
                clues.append((start, start + len(cue), rule))
    return tuple(clues)


def _begins_a_word(word: str, start: int) -> bool:
    """Whether `start` is at a word boundary, counting the place after an escape such as %3D or a non-Latin letter."""
    before = word[max(start - 3, 0) : start]
    return not (before[-1:].isalnum() and before[-1].isascii()) or before[-2:-1] == "\\" or before[-3:-2] == "%"


@cache
def _keyword_regex() -> re.Pattern[str]:
    """Builds a regex that finds any rule's keyword. Grouping by first letter makes it much faster."""
    endings = {initial: {re.escape(cue[1:]) for cue, _ in cues} for initial, cues in _CUES_BY_INITIAL.items()}
    return re.compile("|".join(f"{re.escape(initial)}(?:{'|'.join(rest)})" for initial, rest in endings.items()))
