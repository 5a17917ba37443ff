"""Parses the text in `user` records: prompts, slash commands, notices that an agent ended, and Claude Code's notes."""

import re

from msgspec import Struct

from tokwatch.core.model import events
from tokwatch.core.model.events import AgentFacts, Asked, Detail, Ending, Event
from tokwatch.core.model.streams import Kind
from tokwatch.core.secrets import masked
from tokwatch.core.sources.actions import mcp_names
from tokwatch.core.sources.claude.cursor import Cursor
from tokwatch.core.sources.claude.records import Block, Record, text_of
from tokwatch.core.sources.prompts import markdown_file_in, plan_named_in, prompt_key
from tokwatch.core.sources.records import Decoder, time_of
from tokwatch.core.words import SECOND, clean

ENDINGS: dict[str, Ending] = {"completed": "done", "failed": "failed", "killed": "stopped", "stopped": "stopped"}
_NOTIFICATION = r"(?s)<task-id>([^<]{1,200})</task-id>.{0,2000}?<status>(\w+)</status>"
_COMMAND = r"<command-name>/?([^<]{1,200})</command-name>"
_TEAM_TAGS = r"</?teammate-message[^>]*>"
_LOCAL_OUTPUT = ("<local-command-", "<bash-", "Caveat: The messages below")
_ADDED = (
    r"(?s)<(system-reminder|ide_\w{1,30}|task-notification|(?:bash|local-command)-std(?:out|err)"
    r"|user-prompt-submit-hook|teammate-message)\b.*?(?:</\1>|\Z)"
)
_CLIENTS_OWN = ("This session is being continued from", "Base directory for this skill:", "Unknown skill: ")
_HOOK_FEEDBACK = re.compile(r"\w+ hook (?:feedback|blocking error)\b")
_PROMPT_FOLLOWS_WITHIN = 5 * SECOND
_BEFORE_FEEDBACK = "the user said:\n"
_OF_A_QUESTION = re.compile(rb'\{\s*"(?:questions|answers)"')


class _AnswerNotes(Struct):
    notes: str = ""


class _DialogAnswers(Struct):
    answers: dict[str, str | list[str]] = {}  # by question, as is the next
    annotations: dict[str, _AnswerNotes] = {}


_ANSWERS = Decoder(_DialogAnswers)


class UserTextReader:
    """Turns the text of `user` records into events, which it adds to `found`."""

    def __init__(self, kind: Kind, cursor: Cursor, detail: Detail, found: list[Event]) -> None:
        self._kind, self._cursor, self._events = kind, cursor, found
        self._tells_sizes, self._tells_all = detail != "figures", detail == "all"

    def read(self, record: Record, words: str, beside_results: bool, agent: str, at: int) -> None:
        cursor, time = self._cursor, time_of(record.timestamp)
        is_announced = record.origin is not None and record.origin.kind == "task-notification"
        if not record.is_meta or is_announced or words.startswith(_LOCAL_OUTPUT):  # a command's text is none of these
            cursor.first_command = None
        machine = None if beside_results or is_announced else self._automatic_sender(record, words, time)
        if machine:
            self._events.append(events.Prompted(agent, time, at, "", prompt_key(words), len(words), machine))
        if words.startswith("[Request interrupted by user"):
            self._events.append(events.Ended(agent, time, at, "stopped", "interrupted"))
        elif words.startswith("<command-") and (command := re.search(_COMMAND, words)):
            self._read_command(clean(command[1]), words, record.uuid or "", agent, time, at, is_typed=not machine)
        elif machine:
            cursor.prompts += 1
        elif self.read_agent_reports(words, "delivered", agent, time, at, is_announced) or beside_results or not words:
            return
        elif (
            record.is_compact_summary or words.startswith(_LOCAL_OUTPUT) or (record.is_meta and not record.is_sidechain)
        ):
            if self._tells_sizes:
                part = "summary" if record.is_compact_summary else "notices"
                self._events.append(events.ContextLoaded(agent, time, at, part, "", len(words)))
            if self._tells_all and record.is_compact_summary:
                self._events.append(events.Summarized(agent, time, at))
        else:
            self._read_prompt(record, words, agent, time, at)

    def _automatic_sender(self, record: Record, words: str, time: int) -> events.Sender | None:
        """Returns "timer" or "hook" if one sent this text, else None. For older clients a timer is inferred by time."""
        has_just_fired, self._cursor.timer_fired = 0 <= time - self._cursor.timer_fired < _PROMPT_FOLLOWS_WITHIN, 0
        could_be_sent = record.is_meta or words.startswith("<command-")
        is_unmarked = not (record.turn_origin or record.origin)
        if record.turn_origin == "scheduled" or (time and has_just_fired and is_unmarked and could_be_sent):
            return "timer"
        return "hook" if is_unmarked and _HOOK_FEEDBACK.match(words) else None

    def _read_command(
        self, name: str, words: str, record_id: str, agent: str, time: int, at: int, is_typed: bool
    ) -> None:
        given = words.partition("<command-args>")[2].partition("</command-args>")[0].strip()
        is_for_the_model = words.startswith("<command-message>")  # the client's own commands start with their name
        about = name, record_id, masked(given), markdown_file_in(given)  # the cursor may keep it
        invoked = events.SkillInvoked(agent, time, at, *about, is_for_the_model, mcp_names(name)[0], prompt_key(words))
        self._events.append(invoked)
        if not is_for_the_model and not self._cursor.has_replies and name != "clear":
            self._cursor.first_command = invoked
        if is_typed and (is_for_the_model or " " in given):  # `/model opus` asks for nothing, but a sentence does
            self.add_typed_request(f"/{name} {given}", agent, time, at)
        self._cursor.prompts += 1

    def _read_prompt(self, record: Record, words: str, agent: str, time: int, at: int) -> None:
        cursor = self._cursor
        plain = re.sub(_TEAM_TAGS, "", words) if "teammate-message" in words else words
        opening = "" if agent in cursor.prompted else plain.strip()
        sender: events.Sender = "user"
        # The client sends a skill's text, say, and news of a background task that has not ended.
        if record.origin.kind == "task-notification" if record.origin else record.is_meta:
            sender = "client"
        elif plain is not words or record.is_sidechain or (record.origin and record.origin.kind != "human"):
            sender = "agent"
        cursor.prompted.add(agent)
        cursor.prompts += 1
        self._events.append(events.Prompted(agent, time, at, opening, prompt_key(plain), len(words), sender))
        self.note_plan_file(words, agent, time, at)
        if sender == "user" or (sender == "agent" and record.is_sidechain and not record.is_meta):
            self.add_typed_request(words, agent, time, at, record.parent_uuid or "")
        if opening == "Warmup":
            self._events.append(events.AgentDescribed(agent, time, at, AgentFacts(helper="warm-up")))

    def add_typed_request(self, words: str, agent: str, time: int, at: int, follows: str = "") -> None:
        if self._tells_all and (typed := _user_typed_text(words)):
            self._events.append(Asked(agent, time, at, typed, follows))

    def read_dialog_answer(self, record: Record, result: Block, agent: str, time: int, at: int) -> None:
        """Records the user's answer to a question or permission dialog. It trusts record fields, not tool output."""
        details = record.tool_use_result or record.headless_tool_result
        if record.tool_denial_kind == "user-rejected":
            if feedback := text_of(result.content).partition(_BEFORE_FEEDBACK)[2].strip():
                self.add_typed_request(f"(On refusing a tool call) {feedback}", agent, time, at)
        elif _OF_A_QUESTION.match(details) and (given := _ANSWERS.one(details)):
            lines = []
            for question, answer in given.answers.items():
                lines.append(f'(Asked "{question}") {answer if isinstance(answer, str) else ", ".join(answer)}')
                if annotation := given.annotations.get(question):
                    lines.append(annotation.notes)
            self.add_typed_request("\n".join(lines), agent, time, at)

    def read_agent_reports(
        self, words: str, route: events.Route, agent: str, time: int, at: int, announced: bool = False
    ) -> bool:
        # A person or a file may quote a notification; a real one opens the message.
        if "<task-notification>" not in words or not (
            announced or words.lstrip().startswith(("<task-", "<system-", "["))
        ):
            return False
        found = [(about, ENDINGS[status]) for about, status in re.findall(_NOTIFICATION, words) if status in ENDINGS]
        self._events += [
            events.EndReport(agent, time, at, *report, route, len(words) // len(found)) for report in found
        ]
        return bool(found)

    def note_plan_file(self, prompt: str, agent: str, time: int, at: int) -> None:
        if self._kind == "controller" and (path := plan_named_in(prompt)):
            self._events.append(events.PlanNamed(agent, time, at, path))


def _user_typed_text(words: str) -> str:
    """Returns what the user typed, without the reminders and other text that the client put around it."""
    words = re.sub(_ADDED, "", words).strip()
    return "" if words.startswith(_CLIENTS_OWN) else words
