"""Builds the dialogs that wrap up, stop or hand over an agent. Their slow work runs off the UI thread."""

from functools import partial

from tokwatch.core.archive.archive import Archive
from tokwatch.core.guard.arming import arm, armed, disarm
from tokwatch.core.guard.marks import NOTE_KEPT_FOR
from tokwatch.core.guard.requests import (
    EndRequest,
    ask_to_wrap_up,
    guard_obstacle,
    no_guard_message,
    stop_effect,
    stop_with_descendants,
)
from tokwatch.core.handover.note import hand_over
from tokwatch.core.model.snapshot import AT_WORK, Row, SessionView
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.report.runaways import brake_evidence
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.sources.protocol import HookSetup, Source
from tokwatch.core.words import MINUTE, amount, plural
from tokwatch.tui.app.host import Act, Host, Question, Step, TypedText


def end_agent_question(host: Host, session: SessionView, row: Row, act: Act) -> Question:
    """Builds the dialog that asks whether to stop an agent or to have it wrap up, or says why neither can be done."""
    if not session.traits.has_guard:
        return Question(f"Cannot reach {row.name}", no_guard_message(session.traits))
    if row.role == "helper" or (act == "wrap up" and row.role != "subagent"):
        return Question(
            f"{row.name} is a {row.role}", f"The guard cannot ask it to {act}.\n\n{session.traits.how_to_stop}"
        )
    standing, line = f"It is at turn {len(row.turns)} and has used {amount(row.totals.tokens)} tokens.", TypedText()

    def ask() -> None:
        if act == "stop":
            stop_with_descendants(session, _source_of(host, session).home, row, line.text)
        else:
            ask_to_wrap_up(row.id, EndRequest(row.since, line.text))

    if act == "stop":
        told = " Its parent is told that it is unfinished." if row.role == "subagent" else ""
        effect = stop_effect(session, row, host.snapshot.now) + told
        question = Question(f"Stop {row.name}?", f"{standing} {effect}", ask, "stop it", line=line)
    else:
        effect = "With its next tool call it is told to save its work and report. A model may ignore that."
        question = Question(f"Ask {row.name} to wrap up?", f"{standing} {effect}", ask, "ask it", line=line)
    if host.is_demo:
        return Question(question.title, f"{question.text}\n\nIn a real session, y does that. The demo changes nothing.")

    def check(may_install: bool = True) -> Question:
        source = _source_of(host, session)
        obstacle = guard_obstacle(source, session.cwd)
        setup = source.hook_setup(session.cwd) if may_install else None
        if obstacle and setup and source.hook_obstacle(session.cwd):
            title = f"{'Stop' if act == 'stop' else 'Wrap up'} {row.name}? It needs the hook"
            broken = f"\n\nThe guard cannot work: {obstacle}" if setup.is_upgrade else ""
            return _hook_setup_question(setup, title, effect + broken, after_setup)._replace(line=line)
        if obstacle:
            reason = f"The guard cannot work: {obstacle}\n\n{session.traits.how_to_stop}"
            return Question(f"Cannot reach {row.name}", reason)
        if act == "wrap up" or not source.hook_obstacle(session.cwd, needs_all=True):
            return question
        untold = question._replace(
            text=f"{standing} It ends at its next tool call. With this older hook, its parent may take it as finished."
        )
        if setup:
            offer = _hook_setup_question(setup, f"Upgrade the hook and stop {row.name}?", effect, after_setup)
            return offer._replace(no="not now", otherwise=lambda: untold)
        return untold

    def after_setup() -> Question | str | None:
        checked = check(may_install=False)
        if not checked.act:
            return checked
        checked.act()
        return _brake_question(host, session)

    return Question(question.title, "Checking the hook…", prepare=check)


def handover_question(host: Host, session: SessionView, agent: str) -> Question:
    """Builds the dialog that writes, shows and copies a hand-over note. A live session's next /clear gets it too."""
    clear, line, still_running = session.traits.clear, TypedText(), _still_running_note(session)
    to_paste = f"Copied. Type {clear}, then paste it.{still_running}"

    def build() -> Question:
        note = hand_over(Sources(host.homes), session, agent, say=armed(session.id).say)
        if agent != CONTROLLER:
            shown = Question(
                f"Hand-over of {session.rows[agent].name}", f"Copied. Paste it for a fresh agent.\n\n{note}"
            )
        elif host.is_demo:
            lead = f"In a real session this is copied, and the next {clear} receives it. The demo changes nothing."
            return Question("Hand-over", f"{lead}\n\n{note}")
        elif session.live:
            shown = deliver(note) if session.traits.has_guard else Question("Hand-over", f"{to_paste}\n\n{note}")
        else:
            shown = Question("Hand-over", f"Copied. This session is not live, so paste it into a new one.\n\n{note}")
        return shown._replace(copy=note)

    def keep() -> str | None:
        if line.text:
            arm(session.id, hand_over(Sources(host.homes), session, say=line.text), say=line.text)
        return f"Armed, with your line. Type {clear}." if line.text else None

    def take_back() -> str:
        disarm(session.id)
        return f"Disarmed. The next {clear} receives no note."

    def deliver(note: str, may_install: bool = True) -> Question:
        source = _source_of(host, session)
        obstacle = source.hook_obstacle(session.cwd, needs_all=True) or guard_obstacle(source, session.cwd)
        if not obstacle:
            arm(session.id, note, say=armed(session.id).say)
            lead = f"Copied. Type {clear} within {NOTE_KEPT_FOR // MINUTE} minutes, and the new session receives it."
            shown = Question("Hand-over armed", f"{lead}{still_running}\n\n{note}")
            return shown._replace(act=keep, yes="keep it", no="disarm", otherwise=take_back, line=line)
        if may_install and (setup := source.hook_setup(session.cwd)):
            benefit = f"{to_paste}\n\nWith the hook, {clear} receives it by itself."
            offer = _hook_setup_question(setup, "Hand-over", benefit, partial(deliver, note, may_install=False))
            return offer._replace(no="see the note", otherwise=lambda: Question("Hand-over", f"{to_paste}\n\n{note}"))
        return Question("Hand-over", f"{to_paste}\n\nThe hook cannot deliver it: {obstacle}\n\n{note}")

    return Question("Writing the hand-over…", "Reading the transcripts.", prepare=build)


def _brake_question(host: Host, session: SessionView) -> Question | None:
    """Builds the dialog that offers the runaway brake, with what it would have done. None if it is on or disabled."""
    source = _source_of(host, session)
    setup = source.hook_setup(session.cwd, adds_brake=True) if host.settings.guard.brake else None
    if setup is None:
        return None
    archive = Archive(Sources([Home(source.traits.harness, source.home)]), host.cache, None, host.clock())
    evidence = brake_evidence(archive, host.settings, host.settings.guard.brake)
    return Question("Done. Turn the brake on too?", evidence, setup.apply, "turn it on", "not now")


def _source_of(host: Host, session: SessionView) -> Source:
    return Sources(host.homes).of_harness(session.traits.harness)


def _hook_setup_question(setup: HookSetup, title: str, lead: str, after_setup: Step) -> Question:
    def apply() -> Question | str | None:
        setup.apply()
        return after_setup()

    verb = "upgrade" if setup.is_upgrade else "install"
    change = "\n".join([f"To {verb} the hook, this changes in {setup.path}:", *setup.lines])
    return Question(title, f"{lead}\n\n{change}", apply, verb)


def _still_running_note(session: SessionView) -> str:
    rows = [session.rows[agent] for agent in session.active]
    count = sum(row.role in ("subagent", "teammate") and row.state in AT_WORK for row in rows)
    return f" {plural(count, 'agent')} {'is' if count == 1 else 'are'} still running." if count else ""
