"""The places where a secret stands: after a key's prefix, a name, a command's flag, or a noun in a sentence.

A rule is matched outwards from one of its cues, so the cue is part of the match. Every repeat that can fail is bounded.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from tokwatch.core.secret_shapes import is_literal, is_ordinary, looks_secret

Judge = Callable[[re.Match[str]], bool]


class Rule(NamedTuple):
    cues: str  # in lower case, with spaces between. Each must begin a word, unless the rule is `within_words`.
    after: str  # what follows the cue. The secret is the group `value`; with no such group, the cue and all of this.
    judge: Judge | None = None  # whether the match holds a secret, where the pattern alone cannot tell
    before: str = ""  # what leads up to the cue. It may hold the group `value` instead.
    within_words: bool = False


def _is_given(found: re.Match[str]) -> bool:
    return is_literal(found["value"])


def _looks_secret(found: re.Match[str]) -> bool:
    return looks_secret(found["value"])


def _is_said(found: re.Match[str]) -> bool:
    """In a sentence, a plain word is taken for a password only if it is unusual and ends its clause."""
    value = found["value"]
    if looks_secret(value) or (value[0] in "\"'" and is_literal(value) and not is_ordinary(value)):
        return True
    ends_clause = re.compile(_END_OF_CLAUSE).match(found.string, found.end("value"))
    return bool(ends_clause) and value.isalnum() and not is_ordinary(value)


def _is_a_phrase(found: re.Match[str]) -> bool:
    words = found["value"].split()
    return sum(map(is_ordinary, words)) * 2 < len(words)


def _is_assigned(found: re.Match[str]) -> bool:
    """Much that is called a key or a token is none, so the value must look secret unless the name leaves no doubt."""
    start = re.search(r"[\w-]*\Z", found.string[max(found.start() - 40, 0) : found.start()])
    name, value, sign = (start[0] if start else "") + found["rest"], found["value"], found["sign"]
    if not is_literal(value) or re.search(_ABOUT_A_SECRET, name):
        return False
    if not re.search(_NAMES_A_SECRET, name):
        return len(value.strip("\"'`\\")) >= 6 and looks_secret(value)
    if value[0] in "\"'\\" or (sign == "=" and name.isupper()):
        return True
    if sign == "=" or name.startswith("-"):
        return not is_ordinary(value) and not re.fullmatch(_VARIABLE, value)
    return _is_said(found)


_END_OF_CLAUSE = r"[ \t]*(?:[\n\r]|\Z|[.,!)\"'`](?!\S))| (?:and|then|but|so|\w{1,30}:) "
_VARIABLE = r"[A-Za-z_]+(?:[._][A-Za-z_]+)+|[a-z]+(?:[A-Z][a-z]+)+"
_NAMES_A_SECRET = (
    r"(?i:pass(?:w|phrase|code)|(?<!\w)--?(?:pass|token)$|[_-](?:pass|pwd?)$|secret|(?:[a-z]_|auth|access|api)token$"
    r"|(?:api|access|auth|private|licen[sc]e|master|encryption|signing|account)[_-]?(?:key|token)s?$"
    r"|^passe$|contraseña|senha|wachtwoord|пароль)|(?:_KEY|TOKEN|_PIN|_PSK|_PAT)$"
)
_ABOUT_A_SECRET = (
    r"(?i)(?:file|path|dir|name|type|length|count|field|url|env|stdin|hash|ref|prompt|label|(?<!api.)(?<!api)(?<!auth.)"
    r"(?<!access.)(?:tokens|keys)|secrets|(?<!session.)(?<!session)id|(?<![a-z])(?:max|min|num|next|page|primary|sort|cache)\w*)$"
    r"|^(?:old)?pwd$(?-i:(?<=PWD))|tokeniz|keyword|author(?!iz)|pass(?:ed|es|ing)|bypass"
)
# A quote that is never closed runs to the end of its line, since the text may have been cut.
_VALUE = (
    r"""(?P<value>\\"[^"\n]{0,500}"?|"(?:\\.|[^"\n]){0,500}"?|'[^'\n]{0,500}'?|`[^`\n]{0,500}`?"""
    r"""|(?:[^\s"'`,;&.)}]|[,;.)}]{1,3}(?=[^\s"'`,;.)}])|&(?!&|\w{1,40}=)){1,2000})"""
)
_GAP = r"[ \t]{1,40}"
_SAME_COMMAND = r"\b(?:[^\n|;&]|(?<=\\)\n){0,200}?\s"
_PASSWORD = "password passwd passphrase passcode passwort contraseña senha wachtwoord пароль"
_NAME = f"{_PASSWORD} secret token key credential"
_SHORT_NAME = "pass pwd pw pin pat psk otp sig signature jwt dsn salt creds auth session_id sessionid webhook"
_ASSIGNED = (
    r"""\\?["'`*\]]{0,2}(?P<sign>[ \t]{0,40}(?::=|=>|={1,3}|[:\uff1a](?!:)\*{0,2}))"""
    rf"(?:(?<!\w=)[ \t]{{0,40}}(?:[|>]-?\s{{1,40}})?)?{_VALUE}"
)
_IS = r"(?: (?:for|of|on|to)(?: \S{1,60}){1,4}?)?(?: (?:is|was|ist|es|est|will be|should be)|'s)(?: now| still| just)?"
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
    Rule("npm_ hf_ gsk_ pypi- xai- sbp_ lin_api_ ntn_ pplx-", r"[A-Za-z0-9]{16}[\w-]*"),
    # HTTP
    Rule(
        "hooks.slack.com/ api/webhooks/ webhook.office.com/ hooks.zapier.com/",
        r"""(?:services/)?(?P<value>\w[^\s"'`/]{0,200}/[^\s"'`]+)""",
    ),
    Rule("api.telegram.org/bot", r"(?P<value>\d+:[\w-]+)"),
    Rule(
        "bearer",
        rf"{_GAP}{_VALUE}",
        lambda found: _is_said(found) or bool(re.fullmatch(r"[\w.+/=~-]{16,}", found["value"])),
    ),
    Rule(
        "authorization",
        rf"""\\?["']?[ \t]{{0,40}}[:=][ \t]{{0,40}}\\?["']?(?:(?i:basic|token|bot|digest|api-?key) )?{_VALUE}""",
        lambda found: _is_said(found) and found["value"].lower() != "bearer",
    ),
    Rule("cookie", r"""\\?["']?: ?\\?["']?(?P<value>[\w.-]{1,80}=[^\n"']+)"""),
    Rule("://", r"[^\s/:@]{0,200}:(?P<value>(?!\d{1,5}/)[^\s\"']{1,300})@", _is_given, within_words=True),
    Rule("://", r"(?P<value>[^\s/:@]{16,300})@", _looks_secret, within_words=True),
    Rule("://", r"[\w.-]{1,200}:(?P<value>[A-Za-z][^\s/@]{0,300})\Z", within_words=True),  # cut before its @
    Rule("@tcp( @unix(", "", before=r":(?P<value>[^\s:@]{1,200})", within_words=True),
    # Settings and code
    Rule(_NAME, rf"(?P<rest>[\w-]{{0,40}}){_ASSIGNED}", _is_assigned, within_words=True),
    Rule(f"{_SHORT_NAME} passe", rf"(?P<rest>){_ASSIGNED}", _is_assigned),
    Rule(
        _NAME,
        rf"(?P<rest>[\w-]{{0,40}})(?P<sign>{_GAP})(?![-<>|]){_VALUE}",
        _is_assigned,
        before=r"(?<![\w-])--?[\w-]{0,40}",
        within_words=True,
    ),
    Rule(
        f"{_NAME} _pass",
        rf"""\w{{0,40}}["']?,?\s{{0,40}}(?:"value":|value:|--value|--body)[ \t]{{0,40}}{_VALUE}""",
        _is_given,
        within_words=True,
    ),
    Rule(f"{_PASSWORD} secret token apikey", r">(?P<value>[^<\n]{1,500})</", _is_given, within_words=True),
    Rule(
        f"{_PASSWORD} secret",
        rf"""(?:\(|["'\]]{{1,3}}, ?|["'\]/i)}} ]{{1,6}}\.(?:fill|type|send_?[kK]eys|setValue)\()(?=["']){_VALUE}""",
        lambda found: _is_said(found) and not re.search("(?i)passw(or)?d|secret|token|key", found["value"]),
        within_words=True,
    ),
    Rule("auth", r""" ?= ?\w{0,20}\([^,)\n]{1,100}, ?(?P<value>["'][^)\n]{1,200})\)"""),
    Rule("identified", rf"(?i)(?: with \w{{1,40}})? by {_VALUE}", lambda found: found["value"][0] in "\"'"),
    # Commands
    Rule("mysql mariadb 7z", rf"\w{{0,10}}{_SAME_COMMAND}-p{_VALUE}", _is_given),
    Rule("sshpass mongo", rf"\w{{0,10}}{_SAME_COMMAND}-p[ \t]{{0,40}}(?!\d{{1,5}}:){_VALUE}", _is_given),
    Rule("login", rf"(?= ){_SAME_COMMAND}-p[ =]{_VALUE}", _is_given),
    Rule("-u", rf" \S{{1,80}} -[pP] (?=[\d:.]{{0,40}}[^\d:.\s]){_VALUE}", _is_given),
    Rule("-u --user --proxy-user", rf"""[ =]?["']?[\w.@-]{{1,80}}:(?!\d{{1,5}}\b|//){_VALUE}""", _is_given),
    Rule("curl", rf"""{_SAME_COMMAND}(?:-[a-zA-Z]{{1,6}}u ["']?[^\s:]{{1,80}}:|-b (?=\S{{1,80}}=)){_VALUE}"""),
    Rule("http", rf"s?(?= ){_SAME_COMMAND}(?:-a|--auth) [^\s:]{{1,80}}:{_VALUE}", _is_given),
    Rule("redis-cli", rf"{_SAME_COMMAND}(?:-a|(?i:auth)) {_VALUE}", _is_given),
    Rule("sqlcmd zip unzip", rf"{_SAME_COMMAND}-P ?{_VALUE}", _is_given),
    Rule("ldap", rf"\w{{1,10}}{_SAME_COMMAND}-w ?{_VALUE}", _is_given),
    Rule("smbclient", rf"{_SAME_COMMAND}-U ?[^\s%]{{1,80}}%{_VALUE}", _is_given),
    Rule("openssl", rf"{_SAME_COMMAND}(?:-[kK] |pass:){_VALUE}", _is_given),
    Rule("sqlplus", r" [^/\n]{1,80}/(?P<value>[^\s@]+)"),
    Rule("/user:", rf"\S{{1,80}} (?!/){_VALUE}", _is_given),
    Rule("htpasswd", r" -\w{0,6}b\w{0,6} (?P<value>[^\n|;&]+)"),
    Rule("convertto-securestring", rf"(?: -\w{{1,20}}){{0,3}} (?!-){_VALUE}", _is_given),
    Rule("setx setenv env", rf" [A-Z_]{{0,40}}(?:PASS|SECRET|TOKEN|_KEY)[A-Z_]{{0,40}} {_VALUE}", _is_given),
    Rule("aws_secret_access_key aws_session_token authtoken", rf"{_GAP}{_VALUE}", _is_said),
    Rule(
        "echo printf",
        r" (?:-n )?(?P<value>[^|\n;]{1,200}?) ?\| ?"
        r"(?:sudo(?: -\w{1,9}){0,3} -\w?S|[^|\n;&]{0,200}?(?:-stdin|passwd\b|-with-token|secret (?:set|put|create)))",
        _is_given,
    ),
    Rule("sudo passwd chpasswd -stdin -with-token", rf"\b[^\n|;&]{{0,200}}?<<< ?{_VALUE}", _is_said),
    # Sentences
    Rule(f"{_PASSWORD} pw pwd", rf"{_IS}:?{_GAP}{_VALUE}", _is_said),
    Rule(_PASSWORD, rf"{_GAP}{_VALUE}", _is_said, before=r"(?i)\b(?:with|and|use|using) "),
    Rule(_PASSWORD, rf" (?:to|as) {_VALUE}", _is_said, before=r"(?i)\b(?:set|change|reset)\w{0,3} (?:\w{1,20} ){0,2}"),
    Rule(_PASSWORD, r"(?::| is)? (?P<value>(?:[a-z]{4} ){3}[a-z]{4})(?!\w| \w)", before="(?i)app "),  # Google's
    Rule("passphrase", r"(?::| is) (?P<value>[^\n.,;]{1,200})", _is_a_phrase),
    Rule(f"{_PASSWORD} secret token key", rf"(?:{_IS})?:?\s{{1,8}}{_VALUE}", _looks_secret, within_words=True),
    Rule("pass pw pwd pin", rf"(?:{_IS})?{_GAP}{_VALUE}", _looks_secret),
    Rule("pin passcode otp", r"(?: code)?(?: is|:|=) ?(?P<value>\d{4,8})\b"),
    Rule(
        f"{_PASSWORD} credentials creds login",
        rf"(?: \w{{1,20}}){{0,4}}:? (?:[\w.@-]{{1,80}}(?: ?[/:] ?|, | and ))?{_VALUE}",
        _looks_secret,
    ),
    Rule("log sign", rf" ?in (?:with|as|using) [\w.@-]{{1,80}}(?: ?[/:] ?|, | and ){_VALUE}", _looks_secret),
    Rule("@", rf"[\w-]{{1,80}}\.[\w.]{{2,40}} / {_VALUE}", _is_said, within_words=True),
    Rule(
        f"{_PASSWORD} token secret key",
        r"\b",
        _looks_secret,
        before=r"(?<!\S)(?P<value>\S{4,100}) (?:is|as) (?:the|my|our)(?: \w{1,20})? ",
    ),
    Rule("log sign", r" ?in\b", _looks_secret, before=r"(?<!\S)(?P<value>\S{4,100}) to "),
)
