"""Rules for spotting secrets in text, by their shape or by a cue: a keyword such as `ghp_`, `--user` or "password".

A rule's patterns match the text before and after its cue. Every repeat that can fail is bounded, to limit backtracking.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

_QUOTES = "\"'`\\"
_RANDOM_FROM = 20  # characters
_LONG_RUN = rf"[A-Za-z0-9+/_-]{{{_RANDOM_FROM},}}={{0,2}}"
_MAYBE_A_PASSWORD = r"""["'`(]?(?:[\w.@-]{2,80}(:))?([A-Za-z0-9][A-Za-z0-9!@#$%^&]{7,60})["'`).,;]{0,3}"""
_GIT_HASH_LENGTH = 40
_IDS = ("toolu_", "msg_", "req_", "call_", "ses_", "prt_", "resp_")  # of the clients' own calls and sessions
_ORDINARY = """a about after again all also always an and any are as ask at auth authentication avoid bad be before
blank bool boolean both box but by bytes can change changes check checks correct default do does done empty enough error
false field fields fine flow for form from good gone hash hashes header here hidden if in incorrect input int invalid is
it just keep kept known leave length login logic long manager may must never new next nil no none not now null number of
off ok old on only optional or out page pass password please policy present prompt public rejection reset resets right
rules safe same scheme secret secure see sent set short should shown so still str strength string strong support test
tests text that the then there this to token tokens too true undefined unique unknown unset use user valid value was
weak when which will with wrong yes autofill bcrypt scrypt cleartext plaintext fallback history hint meter toggle update
expires expiry prompts match mismatch lookup store storage vault screen dialog modal recovery entry email link"""
_ORDINARY_WORDS = frozenset(_ORDINARY.split())
_ENDINGS = ("ed", "ing", "ly", "ble", "ion", "ive", "ent", "ity", "ory", "less", "ance", "ness")
_STANDS_FOR_ONE = (
    r"\$[({A-Za-z_][\w:]*(?![\w!@#%^&*])|\$[({]|%\w+%|%s|\{|<|\[|\(|\*\*\*|\.\.\.|…|(?i:x{3,}$|your[_-])"
    r"|[\w.]+(?:\(|\[|<)|(?:process|os|import\.meta)\.env|[~.]{0,2}/[\w.-]+/"
)
_NAME_PART = r"(?:[A-Za-z]+|[A-Za-z]{1,2}\d{1,3}[a-z]?|\d{1,3})"
_DIMENSIONS = r"\d+x\d+[x_]\d"  # of a tensor
_TECHNICAL = (
    r"[A-Z][A-Z0-9]{0,9}-\d+\w?|(?i:(?:sha|md|base|utf|aes|rsa|[hre]s|ed|x|o?auth|argon|pbkdf|u?int|float|ipv|https?|tls"
    r"|win|python|node|rfc|iso|cve|step|task|phase|test|user|item|key|token)[-_]?\d[\d.-]*(?:id|mb4)?)|v?\d+(?:[.:,-]\d+)+\w*"
    r"|\d+-?[A-Za-z]{1,7}|[0-9a-f]{7}|[\w./\\@-]+\.[A-Za-z]{1,10}(?::[\d:-]+)?|\S*://\S*|[\w.@-]*(?:/[\w.@-]*)+"
    rf"|(?!(?:[A-Z][a-z]+-){{2,}}\d\d){_NAME_PART}(?:[_.:-]+{_NAME_PART})+|#\d+|-.*|{_DIMENSIONS}\w*"
)

compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)  # on first use: all at once would slow each launch

Judge = Callable[[re.Match[str]], bool]


class Rule(NamedTuple):
    cues: str  # in lower case, with spaces between. Each must begin a word, unless the rule is `within_words`.
    after: str  # what follows the cue. The secret is the group `value`; with no such group, the cue and all of this.
    judge: Judge | None = None  # whether the match holds a secret, where the pattern alone cannot tell
    before: str = ""  # what leads up to the cue. It may hold the group `value` instead.
    within_words: bool = False


def _is_common_word(value: str) -> bool:
    """Whether the value is an everyday word that often follows "password", such as "reset", and so is no secret."""
    word = value.strip(_QUOTES + ".,;:?!").lower()
    return len(word) < 4 or word in _ORDINARY_WORDS or (word.isalpha() and word.endswith(_ENDINGS))


def _is_literal(value: str) -> bool:
    """Whether the text is a literal value, and not a variable, a function call or a placeholder."""
    bare = value.strip(_QUOTES)
    return bool(bare.strip()) and not re.match(_STANDS_FOR_ONE, bare)


def _looks_secret(value: str) -> bool:
    """Whether the value mixes letters with digits or symbols, and is no ticket, version, identifier or path."""
    word = value.strip(_QUOTES + ".,;:?*").removesuffix("!")
    if len(word) < 6 or word.isalpha() or not re.fullmatch(r"[\w!@#$%^&*+/=.~?-]+", word, re.ASCII):
        return False
    is_mixed = re.search("[A-Za-z]", word) and re.search(r"\d|\w[!@#$%^&*]", word) and "=" not in word.rstrip("=")
    return bool(is_mixed) and _is_literal(word) and not re.fullmatch(_TECHNICAL, word)


def secrets_by_shape(word: str) -> list[tuple[int, int]]:
    """Returns the spans in a word that look secret by themselves: a strong password, or a long random string."""
    found = list(_random_spans(word)) if len(word) >= _RANDOM_FROM else []
    if len(word) >= 8 and not (word.islower() or word.isalpha()):
        strong = compiled(_MAYBE_A_PASSWORD).fullmatch(word)
        if strong and _is_strong_password(strong[2], follows_a_user=bool(strong[1])):
            found.append(strong.span(2))
    return found


def _random_spans(word: str) -> Iterator[tuple[int, int]]:
    for run in compiled(_LONG_RUN).finditer(word):
        if re.match(r"(?:\.\d+)*\.[a-z]{1,6}\b", word[run.end() : run.end() + 12]):  # a file's name
            continue
        if run[0].startswith(_IDS) or re.match(_DIMENSIONS, run[0]):
            continue
        if _looks_like_base64(run[0]):
            yield run.span()
            continue
        for part in re.compile(rf"[A-Za-z0-9]{{{_RANDOM_FROM},}}").finditer(word, *run.span()):
            if _is_random(part[0]) and not _is_checksum_or_path(word[max(part.start() - 300, 0) : part.start()]):
                yield part.span()


def _is_strong_password(word: str, follows_a_user: bool) -> bool:
    if not (re.search("[A-Z]", word) and re.search("[a-z]", word) and re.search(r"\d", word)):
        return False
    return (follows_a_user or not word.isalnum()) and _looks_secret(word)


def _looks_like_base64(run: str) -> bool:
    """Whether the text looks like Base64, and not like short names joined by slashes or dashes."""
    capitals, small, signs = sum(map(str.isupper, run)), sum(map(str.islower, run)), len(re.findall("[+/_-]", run))
    return min(capitals, small) > len(run) / 5 and signs <= len(run) / 10 and _is_jumbled(run)


def _is_checksum_or_path(before: str) -> bool:
    """Whether a random-looking string is a checksum or part of a file path, judging by the text `before` it."""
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
    """Whether the text switches between capitals, small letters and digits more often than a camelCase name does."""
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", run)
    return sum(map(len, pieces)) < 3.2 * len(pieces)


def _has_literal_value(found: re.Match[str]) -> bool:
    return _is_literal(found["value"])


def _has_secret_shape(found: re.Match[str]) -> bool:
    return _looks_secret(found["value"])


def _is_password(found: re.Match[str]) -> bool:
    """Whether the matched value is a password. A plain word counts only if it is unusual and ends its clause."""
    value = found["value"]
    if _looks_secret(value) or (value[0] in "\"'" and _is_literal(value) and not _is_common_word(value)):
        return True
    ends_clause = re.compile(_END_OF_CLAUSE).match(found.string, found.end("value"))
    return bool(ends_clause) and value.isalnum() and not _is_common_word(value) and not re.fullmatch(_TECHNICAL, value)


def _is_a_passphrase(found: re.Match[str]) -> bool:
    words = found["value"].split()
    return sum(map(_is_common_word, words)) * 2 < len(words)


def _is_assigned_secret(found: re.Match[str]) -> bool:
    """Whether `name = value` holds a secret: the value must look like one, unless the name clearly means a secret."""
    start = re.search(r"[\w-]*\Z", found.string[max(found.start() - 40, 0) : found.start()])
    name, value, sign = (start[0] if start else "") + found["rest"], found["value"], found["sign"]
    if not _is_literal(value) or re.search(_ABOUT_A_SECRET, name):
        return False
    if not re.search(_NAMES_A_SECRET, name):
        return len(value.strip("\"'`\\")) >= 6 and _looks_secret(value)
    if value[0] in "\"'\\" or (sign == "=" and name.isupper()):
        return True
    if sign == "=" or name.startswith("-"):
        return not _is_common_word(value) and not re.fullmatch(_VARIABLE, value)
    return _is_password(found)


_END_OF_CLAUSE = r"[ \t]*(?:[\n\r]|\Z|[.,!)\"'`](?!\S))| (?:and|then|but|so|\w{1,30}:) "
_VARIABLE = r"[A-Za-z_]+(?:[._][A-Za-z_]+)+|[a-z]+(?:[A-Z][a-z]+)+"
_NAMES_A_SECRET = (
    r"(?i:pass(?:w|phrase|code)|(?<!\w)--?(?:pass|token)$|[_-](?:pass|pwd?)$|secret|(?:[a-z]_|auth|access|api)token$"
    r"|(?:api|access|auth|private|licen[sc]e|master|encryption|signing|account)[_-]?(?:key|token)s?$"
    r"|^passe$|contraseña|senha|wachtwoord|пароль)|(?:_KEY|TOKEN|_PSK|_PAT)$"
)
_ABOUT_A_SECRET = (
    r"(?i)(?:file|path|dir|name|type|length|count|field|url|env|stdin|hash|ref|prompt|label|(?<!api.)(?<!api)(?<!auth.)"
    r"(?<!access.)(?:tokens|keys)|secrets|(?<!session.)(?<!session)id|(?<![a-z])(?:max|min|num|next|page|primary|sort|cache)\w*)$"
    r"|^(?:old)?pwd$(?-i:(?<=PWD))|tokeniz|keyword|keyboard|passwords$|author(?!iz)|pass(?:ed|es|ing)|bypass"
)
# A quote that is never closed runs to the end of its line, since the text may have been cut.
_VALUE = (
    r"""(?P<value>\\"[^"\n]{0,500}"?|"(?:\\.|[^"\n]){0,500}"?|'[^'\n]{0,500}'?|`[^`\n]{0,500}`?"""
    r"""|(?:[^\s"'`,;&.)}]|[,;.)}]{1,3}(?=[^\s"'`,;.)}])|&(?!&|\w{1,40}=)){1,300})"""
)
_GAP = r"[ \t]{1,40}"
_SAME_COMMAND = r"\b(?:[^\n|;&]|(?<=\\)\n){0,200}?\s"
_PASSWORD = "password passwd passphrase passcode passwort contraseña senha wachtwoord пароль"
_NAME = f"{_PASSWORD} secret token key credential"
_SHORT_NAME = "pass pwd pw pat psk otp sig signature jwt dsn salt creds auth session_id sessionid webhook"
_ASSIGNED = (
    r"""\\?["'`*\]]{0,2}(?P<sign>[ \t]{0,40}(?::=|=>|={1,3}|[:\uff1a](?!:)\*{0,2}))"""
    rf"(?:(?<!\w=)[ \t]{{0,40}}(?:[|>]-?\s{{1,40}})?)?{_VALUE}"
)
_IS = r"(?: (?:for|of|on|to)(?: \S{1,60}){1,4}?)?(?: (?:is|was|ist|es|est|will be|should be)|'s)(?: now| still| just)?"
_USER = r"[\w.@-]{1,80}(?: ?[/:] ?|, | and )"
_KEY_BODY = r"(?=[\w.+/=-]{0,60}(?:\d|[a-z][A-Z]|[A-Za-z]{16}))[\w.+/=-]{2,}(?<!\.)"

RULES = (
    # Keys that name their own kind
    Rule("-----begin", r"(?s) [A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z0-9 ]{1,60}-----|\Z)"),
    Rule(
        "sk- sk_live_ sk_test_ rk_live_ rk_test_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glrt- gldt- xoxb- "
        "xoxp- xoxa- xoxs- xoxr- xoxe xapp- ya29. gocspx- hvs. dop_v1_ shpat_ shpss_ age-secret-key- dckr_pat_",
        _KEY_BODY,
    ),
    Rule("aiza eyj sg.", r"(?:(?<=AIza)|(?<=eyJ|SG\.))[\w.+/=-]{6,}(?<!\.)"),
    Rule("akia asia", r"(?<=AKIA|ASIA)(?=[A-Z]{0,16}\d|[A-Z]{16})[A-Z0-9]{2,}"),
    Rule("npm_ hf_ gsk_ pypi- xai- sbp_ lin_api_ ntn_ pplx- pul- figd_ sb_secret_", r"[A-Za-z0-9]{16}[\w-]*"),
    # HTTP
    Rule(
        "hooks.slack.com/ api/webhooks/ webhook.office.com/ hooks.zapier.com/",
        r"""(?:services/)?(?P<value>\w[^\s"'`/]{0,200}/[^\s"'`]+)""",
    ),
    Rule("api.telegram.org/bot", r"(?P<value>\d+:[\w-]+)"),
    Rule(
        "bearer",
        rf"{_GAP}{_VALUE}",
        lambda found: _is_password(found) or bool(re.fullmatch(r"[\w.+/=~-]{16,}", found["value"])),
    ),
    Rule(
        "authorization",
        rf"""\\?["']?[ \t]{{0,40}}[:=][ \t]{{0,40}}\\?["']?(?:(?i:basic|token|bot|digest|api-?key) )?{_VALUE}""",
        lambda found: _is_password(found) and found["value"].lower() != "bearer",
    ),
    Rule("cookie", r"""\\?["']?: ?\\?["']?(?P<value>[\w.-]{1,80}=[^\n"']+)"""),
    Rule("://", r"[^\s/:@]{0,200}:(?P<value>(?!\d{1,5}/)[^\s\"']{1,300})@", _has_literal_value, within_words=True),
    Rule("://", r"(?P<value>[^\s/:@]{16,300})@", _has_secret_shape, within_words=True),
    Rule("://", r"[\w.-]{1,200}:(?P<value>[A-Za-z][^\s/@]{0,300})\Z", within_words=True),  # cut before its @
    Rule("@tcp( @unix(", "", before=r":(?P<value>[^\s:@]{1,200})", within_words=True),
    # Settings and code
    Rule(_NAME, rf"(?P<rest>[\w-]{{0,40}}){_ASSIGNED}", _is_assigned_secret, within_words=True),
    Rule(f"{_SHORT_NAME} passe", rf"(?P<rest>){_ASSIGNED}", _is_assigned_secret),
    Rule(
        _NAME,
        rf"(?P<rest>[\w-]{{0,40}})(?P<sign>{_GAP})(?![-<>|]){_VALUE}",
        _is_assigned_secret,
        before=r"(?<![\w-])--?[\w-]{0,40}",
        within_words=True,
    ),
    Rule(
        f"{_NAME} _pass",
        rf"""\w{{0,40}}["']?,?\s{{0,40}}(?:"value":|value:|--value|--body)[ \t]{{0,40}}{_VALUE}""",
        _has_literal_value,
        within_words=True,
    ),
    Rule(f"{_PASSWORD} secret token apikey", r">(?P<value>[^<\n]{1,500})</", _has_literal_value, within_words=True),
    Rule(
        f"{_PASSWORD} secret #pass #pw",
        rf"""(?:\(|["'\]]{{1,3}}, ?|["'\]/i)}} ]{{1,6}}\.(?:fill|type|send_?[kK]eys|setValue)\()(?=["']){_VALUE}""",
        lambda found: (
            _is_password(found)
            and not re.search("(?i:passw(or)?d|secret|token)|Key|(?i:(?<![a-z])key)", found["value"])
        ),
        within_words=True,
    ),
    Rule("login signin sign_in", rf"""\w{{0,20}}\(["'][^,)\n]{{1,100}}, ?(?=["']){_VALUE}""", _is_password),
    Rule("auth", r""" ?= ?\w{0,20}\([^,)\n]{1,100}, ?(?P<value>["'][^)\n]{1,200})\)"""),
    Rule("identified", rf"(?i)(?: with \w{{1,40}})? by {_VALUE}", lambda found: found["value"][0] in "\"'"),
    # Commands
    Rule("mysql mariadb 7z", rf"\w{{0,10}}{_SAME_COMMAND}-p{_VALUE}", _has_literal_value),
    Rule(
        "sshpass mongo unlock-keychain",
        rf"\w{{0,10}}{_SAME_COMMAND}-p[ \t]{{0,40}}(?!\d{{1,5}}:){_VALUE}",
        _has_literal_value,
    ),
    Rule("login", rf"(?= ){_SAME_COMMAND}-p[ =]{_VALUE}", _has_literal_value),
    Rule("-u", rf" \S{{1,80}} -[pP] (?=[\d:.]{{0,40}}[^\d:.\s]){_VALUE}", _has_literal_value),
    Rule(
        "-u --user --proxy-user",
        rf"""[ =]?["']?[\w.@-]{{1,80}}(?::|,(?=\w+\d))(?!\d{{1,5}}\b|//){_VALUE}""",
        _has_literal_value,
    ),
    Rule("curl", rf"""{_SAME_COMMAND}(?:-[a-zA-Z]{{1,6}}u ["']?[^\s:]{{1,80}}:|-b (?=\S{{1,80}}=)){_VALUE}"""),
    Rule("http", rf"s?(?= ){_SAME_COMMAND}(?:-a|--auth) [^\s:]{{1,80}}:{_VALUE}", _has_literal_value),
    Rule("redis-cli", rf"{_SAME_COMMAND}(?:-a|(?i:auth)) {_VALUE}", _has_literal_value),
    Rule("sqlcmd zip unzip", rf"{_SAME_COMMAND}-P ?{_VALUE}", _has_literal_value),
    Rule("ldap", rf"\w{{1,10}}{_SAME_COMMAND}-w ?{_VALUE}", _has_literal_value),
    Rule("smbclient", rf"{_SAME_COMMAND}-U ?[^\s%]{{1,80}}%{_VALUE}", _has_literal_value),
    Rule("openssl", rf"{_SAME_COMMAND}(?:-[kK] |pass:){_VALUE}", _has_literal_value),
    Rule("ssh-keygen", rf"{_SAME_COMMAND}-[NP] {_VALUE}", _has_literal_value),
    Rule("net", rf" user \S{{1,80}} (?![/*]){_VALUE}", _is_password),
    Rule("sqlplus", r" [^/\n]{1,80}/(?P<value>[^\s@]+)"),
    Rule("/user:", rf"\S{{1,80}} (?!/){_VALUE}", _has_literal_value),
    Rule("htpasswd", r" -\w{0,6}b\w{0,6} (?P<value>[^\n|;&]+)"),
    Rule("convertto-securestring", rf"(?: -\w{{1,20}}){{0,3}} (?!-){_VALUE}", _has_literal_value),
    Rule("setx setenv env", rf" [A-Z_]{{0,40}}(?:PASS|SECRET|TOKEN|_KEY)[A-Z_]{{0,40}} {_VALUE}", _has_literal_value),
    Rule("aws_secret_access_key aws_session_token authtoken", rf"{_GAP}{_VALUE}", _is_password),
    Rule("-storepass -keypass --pin", rf"(?:=|{_GAP})(?!-){_VALUE}", _has_literal_value),
    Rule(
        "echo printf",
        r" (?:-n )?(?P<value>[^|\n;]{1,200}?) ?\| ?"
        r"(?:sudo(?: -\w{1,9}){0,3} -\w?S|[^|\n;&]{0,200}?(?:-stdin|passwd\b|-with-token|secret (?:set|put|create)))",
        _has_literal_value,
    ),
    Rule("sudo passwd chpasswd -stdin -with-token", rf"\b[^\n|;&]{{0,200}}?<<< ?{_VALUE}", _is_password),
    # Sentences
    Rule(f"{_PASSWORD} pw pwd", rf"{_IS}:?{_GAP}{_VALUE}", _is_password),
    Rule(_PASSWORD, rf"{_GAP}{_VALUE}", _is_password, before=r"(?i)\b(?:with|and|use|using) "),
    Rule(
        _PASSWORD,
        rf" (?:to|as) {_VALUE}",
        _is_password,
        before=r"(?i)\b(?:set|change|reset)\w{0,3} (?:\w{1,20} ){0,2}",
    ),
    Rule(_PASSWORD, r"(?::| is)? (?P<value>(?:[a-z]{4} ){3}[a-z]{4})(?!\w| \w)", before="(?i)app "),  # Google's
    Rule("passphrase", r"(?::| is) (?P<value>[^\n.,;]{1,200})", _is_a_passphrase),
    Rule(f"{_PASSWORD} secret token key", rf"(?:{_IS})?:?\s{{1,8}}{_VALUE}", _has_secret_shape, within_words=True),
    Rule("pass pw pwd", rf"(?:{_IS})?{_GAP}{_VALUE}", _has_secret_shape),
    Rule("pin passcode otp", r"(?: code)?(?: is|:|=) ?(?P<value>\d{4,8})\b"),
    Rule(
        f"{_PASSWORD} credentials creds login",
        rf"(?: (?:for|of|on)(?: \w{{1,20}}){{1,3}}?)?(?: is| are)?:? (?:{_USER})?{_VALUE}",
        _has_secret_shape,
    ),
    Rule(
        "密码 密碼 パスワード 비밀번호",
        r"[是为は:\uff1a= ]{1,3}(?P<value>[!-~]{4,200})",
        _is_password,
        within_words=True,
    ),
    Rule("log sign", rf" ?in (?:with|as|using) {_USER}{_VALUE}", _has_secret_shape),
    Rule("@", rf"[\w-]{{1,80}}\.[\w.]{{2,40}} / {_VALUE}", _is_password, within_words=True),
    Rule(
        f"{_PASSWORD} token secret key",
        r"\b",
        _has_secret_shape,
        before=r"(?<!\S)(?P<value>\S{4,100}) (?:is|as) (?:the|my|our)(?: \w{1,20})? ",
    ),
    Rule("log sign", r" ?in\b", _has_secret_shape, before=r"(?<!\S)(?P<value>\S{4,100}) to "),
)
