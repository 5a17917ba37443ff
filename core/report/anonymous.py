"""Replaces every name, path and id in a report or profile with a numbered stand-in. The figures stay."""

import re
from collections import defaultdict

from msgspec.structs import replace

from tokwatch.core.archive.selection import AgentCalls, Selected
from tokwatch.core.archive.spend import SessionName
from tokwatch.core.costs.prices import is_public
from tokwatch.core.model.calls import Calls
from tokwatch.core.model.profile import OWN_PARTS, ProfilePart, Suggestion
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.profile.tree import MCP_PREFIX
from tokwatch.core.projects import project_name
from tokwatch.core.report.findings import Findings
from tokwatch.core.report.subtotals import PERIODS, Subtotal
from tokwatch.core.report.windows import HeavyAgent, PastWindow, WindowReport, with_account

# The clients' own tools. Any other may be named after a user's server or plugin.
_BUILT_IN = (
    "read write edit multiedit notebookedit bash powershell grep glob ls list agent task skill toolsearch webfetch "
    "websearch todowrite taskcreate taskupdate taskoutput sendmessage askuserquestion exitplanmode patch apply_patch "
    "shell exec exec_command write_stdin spawn_agent wait_agent update_plan view_image subagent question"
)
_ABOUT_A_SETTING = ("cache-lifetime", "compaction-window", "restart", "rebuilds", "upgrade")
_ABOUT_A_TYPE = ("turn-cap", "search-model")
_NO_FIX = "The line to paste holds a name. Run without --anonymous to see it."
# An OpenCode user can name an effort freely.
_PUBLIC_EFFORTS = ("unknown", "none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "thinking")

# Those that the clients bring with them, and our own words for no type.
_PUBLIC_TYPES = frozenset(
    ("", "unknown", "controller", "general-purpose", "Explore", "Plan", "fork", "claude-code-guide", "statusline-setup")
) | frozenset(("general", "explore", "build", "plan", "default", "explorer", "worker"))


class StandIns:
    """One thing keeps one stand-in throughout a report."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def of(self, kind: str, name: str) -> str:
        numbers = self._numbers[kind]
        return f"{kind}-{numbers.setdefault(name, len(numbers) + 1)}" if name else ""

    def of_type(self, agent_type: str) -> str:
        return agent_type if agent_type in _PUBLIC_TYPES else self.of("type", agent_type)


def anonymous(tree: ProfilePart, suggestions: list[Suggestion]) -> tuple[ProfilePart, list[Suggestion]]:
    stand_ins = StandIns()

    def hidden(part: ProfilePart) -> ProfilePart:
        name = part.name if part.is_fold else stand_ins.of("item", part.name)
        return replace(part, name=name, parts=[*map(hidden, part.parts)])

    def top(part: ProfilePart) -> ProfilePart:
        if part.name in OWN_PARTS:  # the names one level below these are tokwatch's own too
            return replace(part, parts=[replace(ours, parts=[*map(hidden, ours.parts)]) for ours in part.parts])
        name = part.name if part.is_fold else _tool(part.name, stand_ins)
        return replace(part, name=name, parts=[*map(hidden, part.parts)])

    return replace(tree, parts=[*map(top, tree.parts)]), anonymous_suggestions(suggestions, stand_ins)


def anonymous_suggestions(suggestions: list[Suggestion], stand_ins: StandIns) -> list[Suggestion]:
    return [_suggestion(suggestion, stand_ins) for suggestion in suggestions]


def _tool(name: str, stand_ins: StandIns) -> str:
    if name.lower() in _BUILT_IN.split():
        return name
    return stand_ins.of("server" if name.startswith(MCP_PREFIX) else "tool", name)


def _suggestion(suggestion: Suggestion, stand_ins: StandIns) -> Suggestion:
    subject = suggestion.subject
    if suggestion.kind in _ABOUT_A_TYPE:
        subject = stand_ins.of_type(subject)
    elif suggestion.kind not in _ABOUT_A_SETTING:
        subject = stand_ins.of("item", subject)
    names = {
        suggestion.subject: subject,
        suggestion.tool: _tool(suggestion.tool, stand_ins),
        project_name(suggestion.folder): stand_ins.of("project", suggestion.folder),
    }
    message = suggestion.message
    if choices := "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True))):
        message = re.sub(rf"(?<!\w)(?:{choices})(?!\w)", lambda found: names[found[0]], message)
    fix = suggestion.fix if subject == suggestion.subject else _NO_FIX
    if to_paste := fix.partition("\n")[2]:  # the first line names a folder of the user's
        fix = f"Run without --anonymous to see where this goes:\n{to_paste}"
    return Suggestion(suggestion.kind, subject, suggestion.tokens, suggestion.cost, message, fix)


class Aliases(StandIns):
    def findings(self, findings: Findings) -> Findings:
        return findings._replace(
            sessions=[(self._session(session), totals) for session, totals in findings.sessions],
            plans=[spend._replace(session=self._session(spend.session)) for spend in findings.plans],
            outliers=[
                agent._replace(
                    session=self._session(agent.session),
                    id=self.of("agent", agent.id),
                    name=self.of("agent", agent.id),
                    model=self._model(agent.model),
                )
                for agent in findings.outliers
            ],
            suggestions=anonymous_suggestions(findings.suggestions, self),
            unreadable=self.unreadable(findings.unreadable),
            history_problems=self.history_problems(findings.history_problems),
        )

    def unreadable(self, reasons: dict[str, str]) -> dict[str, str]:
        """A reason may quote a path too."""
        return {self.of("file", path): "reason left out" for path in reasons}

    def history_problems(self, problems: list[str]) -> list[str]:
        return ["History had a problem, so figures may be too low."] if problems else []

    def subtotal(self, by: str, subtotal: Subtotal) -> Subtotal:
        if by in (*PERIODS, "harness"):
            return subtotal
        keeps_public_names = {"type": self.of_type, "model": self._model, "effort": self._effort}
        alias = keeps_public_names[by](subtotal.key) if by in keeps_public_names else self.of(by, subtotal.key)
        return subtotal._replace(key=alias, label=alias)

    def windows(self, report: WindowReport) -> WindowReport:
        """With several accounts, a window's name holds its account's folder."""
        windows = [self._window(window) for window in report.windows]
        if report.has_several_accounts:
            windows = [with_account(window) for window in windows]
        return report._replace(windows=windows)

    def calls(self, selected: Selected) -> Selected:
        return Selected([], [self._stretch(spent) for spent in selected.by_agent], selected.unlogged)

    def _session(self, session: SessionName) -> SessionName:
        alias = self.of("session", session.id)
        return SessionName(alias, session.harness, self.of("project", session.folder), "", alias)

    def _model(self, name: str) -> str:
        return name if name == "unknown" or is_public(name) else self.of("model", name)

    def _effort(self, name: str) -> str:
        return name if name in _PUBLIC_EFFORTS else self.of("effort", name)

    def _agent(self, identifier: str) -> str:
        return identifier if identifier == CONTROLLER else self.of("agent", identifier)

    def _window(self, window: PastWindow) -> PastWindow:
        account = window.account._replace(folder=self.of("account", window.account.folder))
        return window._replace(account=account, heaviest=[self._heavy(agent) for agent in window.heaviest])

    def _heavy(self, heavy: HeavyAgent) -> HeavyAgent:
        session, agent = self.of("session", heavy.user.session), self._agent(heavy.user.agent)
        project = self.of("project", heavy.user.project)
        name = f"{session} {agent}".strip()
        return heavy._replace(user=heavy.user._replace(session=session, agent=agent, name=name, project=project))

    def _stretch(self, spent: AgentCalls) -> AgentCalls:
        agent, alias = spent.agent, self._agent(spent.agent.id)
        name = "controller" if agent.role == "controller" else alias
        labels = [
            replace(label, model=self._model(label.model), effort=self._effort(label.effort))
            for label in spent.calls.labels
        ]
        return spent._replace(
            session=self._session(spent.session),
            made_in=self.of("session", spent.made_in),
            agent=replace(agent, id=alias, name=name, agent_type=self.of_type(agent.agent_type)),
            calls=Calls(spent.calls.rows, labels),
        )
