r"""Masks what may be a secret. It would rather mask too much than too little.

Every pattern takes linear time: a repeat is either bounded, or ends a match and so is read once.
"""

import re
from collections.abc import Callable

MASK = "[masked]"

# A quote that is never closed runs to the end of its line, since the text may have been cut.
_VALUE = r"""(?P<value>(?:\\?"(?:\\.|[^"\n])*"?|'[^'\n]*'?|`[^`\n]*`?|\S+)[^\s,}]*)"""
_PASSWORD = r"(?:pass(?:w(?:or)?d|wort|phrase|code)|mot de passe|contraseña|senha|wachtwoord|пароль)"
_NAME = (
    rf"(?:{_PASSWORD}|(?<!tests )pass(?![a-z])|pwd|(?<![a-z])(?:pw|pin|pat|psk|otp|sig|jwt|dsn|salt|creds)(?![a-z])"
    r"|secret|token(?!s\b|iz)|credential|key(?![a-z])|(?:api|access|auth)_?(?:keys|tokens)|auth(?![a-z])|signature"
    r"|session_?id|webhook)[\w-]{0,40}"
)
_NOUN = rf"(?<![a-z])(?:{_PASSWORD}|pwd?|pin|token|secret|(?:api)?key|credential|creds|login)s?\b"
_GAP = r"\s{1,40}"
_SAME_COMMAND = r"\b[^\n|;&]{0,200}?\s"
_ALWAYS = (
    r"(?s)(?P<value>-----BEGIN [A-Z0-9 ]{1,60}-----.*?(?:-----END [A-Z0-9 ]{1,60}-----|\Z))",
    r"(?<![A-Za-z0-9])(?P<value>(?:sk-|[srp]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|gl(?:pat|rt|dt)-"
    r"|xox[a-z][-.]|xapp-|AIza|ya29\.|GOCSPX-|eyJ|SG\.|hvs\.|dop_v1_|shp(?:at|ss)_|AGE-SECRET-KEY-)[\w.+/=-]+"
    r"|(?:AKIA|ASIA)[A-Z0-9]{2,}|(?:npm_|hf_|gsk_|pypi-|xai-)[A-Za-z0-9]{16}[\w-]*)",
    r"(?:hooks\.slack\.com/services|/api/webhooks)/(?P<value>\S+)",
    r"""(?i)(?:authorization|cookie)\\?["']?[ \t]{0,40}[:=][ \t]{0,40}\\?["']?(?P<value>[^\n"']+)""",
    r"\bauth ?= ?(?P<value>\([^)\n]{1,300}\))",
    rf"""(?i){_NAME}["']?,?\s{{0,40}}(?:"value":|value:|--value|--body)[ \t]{{0,40}}{_VALUE}""",
    rf"""(?i)(?:{_PASSWORD}|secret)(?:\(|["'],? )(?=["'](?!value")){_VALUE}""",  # an argument in code
    r":(?P<value>[^\s:@]{1,200})@(?:tcp|unix)\(",
    r"\bsqlplus [^/\n]{1,80}/(?P<value>[^\s@]+)",
    rf"(?i)(?:@[\w.-]{{1,80}}|\b(?:login|log in|sign in) (?:with|as) \S{{1,80}}) / {_VALUE}",
    rf"(?<!\S)-u \S{{1,80}} -[pP] (?=[\d:.]{{0,40}}[^\d:.\s]){_VALUE}",
    rf"\bcurl{_SAME_COMMAND}-b {_VALUE}",
    rf"(?i){_PASSWORD}(?::| is)? (?P<value>(?:[a-z]{{4}} ){{3}}[a-z]{{4}})(?!\w| \w)",  # as Google writes them
    rf"(?i)\bbearer{_GAP}{_VALUE}",
    r"://(?P<value>[^\s/:@]{0,200}:\S{1,300}|[^\s/@]{1,300})(?=@)",
    rf"""(?i){_NAME}\\?["'`*\]]{{0,2}}[ \t]{{0,40}}(?::=|=>|={{1,3}}|:(?!:)\*{{0,2}})"""
    rf"\s{{0,40}}(?:[|>]-?{_GAP})?{_VALUE}",
    rf"(?i)<[\w-]{{0,40}}{_NAME}>(?P<value>[^<\n]+)",
    rf"(?i)(?<![\w-])--?[\w-]{{0,40}}?{_NAME}{_GAP}(?!-){_VALUE}",
    rf"\b(?:mysql|mariadb|7z)\w{{0,10}}{_SAME_COMMAND}-p{_VALUE}",
    rf"\b(?:sshpass|login|mongo\w{{0,10}}|mysql){_SAME_COMMAND}-p[ \t]{{0,40}}{_VALUE}",
    rf"\b(?:redis-cli{_SAME_COMMAND}-a|(?:sqlcmd|(?:un)?zip){_SAME_COMMAND}-P) ?{_VALUE}",
    rf"\b(?:ldap\w{{1,10}}{_SAME_COMMAND}-w|smbclient{_SAME_COMMAND}-U) ?{_VALUE}",
    rf"\b(?:openssl{_SAME_COMMAND}-[kK]|redis-cli{_SAME_COMMAND}(?i:auth)) {_VALUE}",
    rf"\bnet use{_SAME_COMMAND}/user:\S{{1,80}} {_VALUE}",
    r"\bhtpasswd -\w{0,6}b\w{0,6} (?P<value>[^\n|;&]+)",
    rf"(?i)\bconvertto-securestring(?: -\w{{1,20}}){{0,3}} (?!-){_VALUE}",
    rf"\b(?:setx|setenv|ENV) (?i:\w{{0,40}}{_NAME}) {_VALUE}",
    rf"(?<!\S)(?:-[a-zA-Z]{{0,6}}[uU]|-a|--(?:proxy-)?user)[ =]{{0,40}}(?=[^\s:]{{0,200}}:){_VALUE}",
    # A passphrase may be several words, so the rest of its line is masked.
    rf"(?im)(?:^[ \t-]{{0,40}}\w{{0,40}}{_PASSWORD}:|passphrase(?::| is)) (?P<value>.+)",
    r"\b(?:echo|printf) (?P<value>[^|\n]{1,200})\| ?(?:sudo -S|[^|\n]{0,200}?(?:-stdin|passwd|-token|secret))",
    rf"(?i)\b(?:aws_[a-z_]{{1,30}}(?:key|token)|identified by){_GAP}{_VALUE}",
    rf"(?i)(?:_(?:{_PASSWORD}|token|secret|key)|authtoken)[ \t]{{1,40}}(?=\S{{0,40}}[\d\"']){_VALUE}",
)
_AFTER_PASSWORD = (
    rf"(?i)\b(?:{_PASSWORD}|pw|pass(?= is))"
    r"(?: (?:for|of|on|to)(?: \S{1,60}){1,4}? (?:is|was|to)| is| was| to| as|'s| will be)?"
    rf"(?: now| still| just| set to)?:?[ \t]{{1,40}}{_VALUE}"
)
_AFTER_TOKEN = rf"(?i)(?:\b(?:token|secret|api key) is|\buse (?:token|secret|api key)){_GAP}{_VALUE}"
_QUOTED_AFTER_NOUN = rf"(?i){_NOUN}(?: is| was)? (?=[\"'`]){_VALUE}"
_NEAR_A_NOUN = rf"(?i)(?:{_NOUN}|\bbasic\b|\b(?:log|sign) in\b)(?P<value>(?:[,:]?\s{{1,8}}\S+){{1,7}})"
_BEFORE_A_NOUN = rf"(?i)(?<!\S)(?P<value>\S{{4,200}}) (?:is|as|for) (?:the|my|our|a)(?: \w{{1,20}})? {_NOUN}"
_BEFORE_LOGGING_IN = r"(?i)(?<!\S)(?P<value>\S{4,200}) to (?:log|sign) ?in\b"
_ORDINARY = """a an and are as at be box but by can change changes check checks correct does empty expired field fields
for form from has hash hashes hashing if in incorrect input invalid is it length login manager missing must never no
not of on or page policy prompt required reset resets rules sent set should so still stored strength that the then to
too used valid validation was when which will with wrong"""
_PATH = r"(?:[~.]{0,2}/[\w./-]+|[\w./-]+\.[a-z]{1,4})(?::\d+)?"
_GIT_HASH_LENGTH = 40
_RANDOM_FROM = 20  # characters


def mask_secrets(text: str) -> str:
    for pattern in (*_ALWAYS, _QUOTED_AFTER_NOUN):
        text = _rewrite(pattern, text, lambda value: MASK)
    for pattern in (_AFTER_PASSWORD, _AFTER_TOKEN):
        text = _rewrite(pattern, text, _unless_ordinary)
    for pattern in (_NEAR_A_NOUN, _BEFORE_A_NOUN, _BEFORE_LOGGING_IN):
        text = _rewrite(pattern, text, lambda words: re.sub(r"\S+", _unless_a_word, words))
    return re.sub(rf"[A-Za-z0-9+/_-]{{{_RANDOM_FROM},}}={{0,2}}", _unless_readable, text)


def _rewrite(pattern: str, text: str, change: Callable[[str], str]) -> str:
    def rewritten(found: re.Match[str]) -> str:
        start, end = found.span("value")
        return text[found.start() : start] + change(found["value"]) + text[end : found.end()]

    return re.sub(pattern, rewritten, text)


def _unless_ordinary(word: str) -> str:
    return word if word.lower().rstrip(".,;:?!") in _ORDINARY.split() else MASK


def _unless_a_word(found: re.Match[str]) -> str:
    word = found[0].strip(".,;:?!()\"'`")
    if len(word) < 4 or MASK in word or (len(word) < 200 and re.fullmatch(_PATH, word)):
        return found[0]
    return MASK if re.search(r"\d|\w[!@#$%^&*]", word) else found[0]


def _unless_readable(found: re.Match[str]) -> str:
    run = found[0]
    capitals, small = sum(map(str.isupper, run)), sum(map(str.islower, run))
    is_a_file = "/" in run and re.match(r"\.[a-z]{1,6}\b", found.string[found.end() : found.end() + 8])
    if not is_a_file and min(capitals, small) > len(run) / 5 and _is_jumbled(run):
        return MASK
    return re.sub(rf"[A-Za-z0-9]{{{_RANDOM_FROM},}}", lambda part: MASK if _is_random(part[0]) else part[0], run)


def _is_random(word: str) -> bool:
    if re.fullmatch("[0-9a-f]+", word):
        return len(word) != _GIT_HASH_LENGTH
    return _is_jumbled(word) or len(re.findall(r"\d+", word)) > 2 or sum(map(str.isdigit, word)) > 5


def _is_jumbled(run: str) -> bool:
    """Names are made of words, so they change between capitals, small letters and digits less often."""
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", run)
    return sum(map(len, pieces)) < 3.2 * len(pieces)
