"""Tells a secret from a word, a name or a path by its shape."""

import re
from collections.abc import Iterator

_QUOTES = "\"'`\\"
_RANDOM_FROM = 20  # characters
_GIT_HASH_LENGTH = 40
_IDS = ("toolu_", "msg_", "req_", "call_", "ses_", "prt_", "resp_")  # of the clients' own calls and sessions
_ORDINARY = """a about after again all also always an and any are as ask at auth authentication avoid bad be before
blank bool boolean both box but by bytes can change changes check checks correct default do does done empty enough error
false field fields fine flow for form from good gone hash hashes header here hidden if in incorrect input int invalid is
it just keep kept known leave length login logic long manager may must never new next nil no none not now null number of
off ok old on only optional or out page pass password please policy present prompt public rejection reset resets right
rules safe same scheme secret secure see sent set short should shown so still str strength string strong support test
tests text that the then there this to token tokens too true undefined unique unknown unset use user valid value was
weak when which will with wrong yes"""
_ORDINARY_WORDS = frozenset(_ORDINARY.split())
_ENDINGS = ("ed", "ing", "ly", "ble", "ion", "ive", "ent", "ity", "ory", "less")
_STANDS_FOR_ONE = (
    r"\$[({A-Za-z_][\w:]*(?![\w!@#%^&*])|\$[({]|%\w+%|%s|\{|<|\[|\(|\*\*\*|\.\.\.|…|(?i:x{3,}$|your[_-])"
    r"|[\w.]+(?:\(|\[|<)|(?:process|os|import\.meta)\.env|[~.]{0,2}/[\w.-]+/"
)
_TECHNICAL = (
    r"[A-Z][A-Z0-9]{0,9}-\d+\w?|(?i:(?:sha|md|base|utf|aes|rsa|[hre]s|ed|x|o?auth|argon|pbkdf|u?int|float|ipv|https?|tls"
    r"|win|python|node|rfc|iso|cve|step|task|phase|test|user|item|key|token)[-_]?\d[\d.-]*(?:id)?)|v?\d+(?:[.:,-]\d+)+\w*"
    r"|\d+-?[A-Za-z]{1,7}|[0-9a-f]{7}|[\w./\\@-]+\.[A-Za-z]{1,10}(?::[\d:-]+)?|\S*://\S*|[\w.@-]*(?:/[\w.@-]*)+"
    r"|(?:[A-Za-z]+|[A-Za-z]\d+|\d{1,3})(?:[_.:-]+(?:[A-Za-z]+|[A-Za-z]\d+[a-z]?|\d{1,3}))+|#\d+|-.*"
)


def is_ordinary(value: str) -> bool:
    """Whether it is a word that sentences and code often have after "password"."""
    word = value.strip(_QUOTES + ".,;:?!").lower()
    return len(word) < 4 or word in _ORDINARY_WORDS or (word.isalpha() and word.endswith(_ENDINGS))


def is_literal(value: str) -> bool:
    """Whether it is a value itself, and not a variable, a call or a placeholder."""
    bare = value.strip(_QUOTES)
    return bool(bare.strip()) and not re.match(_STANDS_FOR_ONE, bare)


def looks_secret(value: str) -> bool:
    """Whether it mixes letters with digits or signs, as no word, ticket, version, identifier or path does."""
    word = value.strip(_QUOTES + ".,;:?*").removesuffix("!")
    if len(word) < 6 or word.isalpha() or not re.fullmatch(r"[\w!@#$%^&*+/=.~?-]+", word, re.ASCII):
        return False
    is_mixed = re.search("[A-Za-z]", word) and re.search(r"\d|\w[!@#$%^&*]", word) and "=" not in word.rstrip("=")
    return bool(is_mixed) and is_literal(word) and not re.fullmatch(_TECHNICAL, word)


def secrets_by_shape(word: str) -> Iterator[tuple[int, int]]:
    """The spans of a word that are secret with no cue beside them: a strong password, or a long random run."""
    if len(word) < 8 or (word.islower() and len(word) < _RANDOM_FROM):
        return
    strong = re.fullmatch(r"""["'`(]?(?:[\w.@-]{2,80}(:))?([A-Za-z0-9][A-Za-z0-9!@#$%^&*]{7,60})["'`).,;]{0,3}""", word)
    if strong and _is_strong(strong[2], follows_a_user=bool(strong[1])):
        yield strong.span(2)
    for run in re.finditer(rf"[A-Za-z0-9+/_-]{{{_RANDOM_FROM},}}={{0,2}}", word):
        if re.match(r"(?:\.\d+)*\.[a-z]{1,6}\b", word[run.end() : run.end() + 12]):  # a file's name
            continue
        if run[0].startswith(_IDS):
            continue
        if _is_encoded(run[0]):
            yield run.span()
            continue
        for part in re.compile(rf"[A-Za-z0-9]{{{_RANDOM_FROM},}}").finditer(word, *run.span()):
            if _is_random(part[0]) and not _is_an_address(word[: part.start()][-300:]):
                yield part.span()


def _is_strong(word: str, follows_a_user: bool) -> bool:
    if not (re.search("[A-Z]", word) and re.search("[a-z]", word) and re.search(r"\d", word)):
        return False
    return (follows_a_user or not word.isalnum()) and looks_secret(word)


def _is_encoded(run: str) -> bool:
    """Whether it looks like Base64, and not like a list of short names."""
    capitals, small, signs = sum(map(str.isupper, run)), sum(map(str.islower, run)), len(re.findall("[+/_-]", run))
    return min(capitals, small) > len(run) / 5 and signs <= len(run) / 10 and _is_jumbled(run)


def _is_an_address(before: str) -> bool:
    """Whether what follows is a checksum, or part of a path on disk."""
    return before.endswith(("sha256:", "sha256-", "sha256=")) or (
        "://" not in before and re.search(r"/[\w.-]*\Z", before) is not None
    )


def _is_random(word: str) -> bool:
    if word.isdigit():
        return False
    if re.fullmatch("[0-9a-f]+", word):
        return len(word) != _GIT_HASH_LENGTH
    return _is_jumbled(word) or len(re.findall(r"\d+", word)) > 2


def _is_jumbled(run: str) -> bool:
    """Names are made of words, so they change between capitals, small letters and digits less often."""
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", run)
    return sum(map(len, pieces)) < 3.2 * len(pieces)
