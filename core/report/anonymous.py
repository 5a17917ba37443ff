"""Replaces every name, path and id in a report or profile with a numbered stand-in. The figures stay."""

from collections import defaultdict

from msgspec.structs import replace

from tokwatch.core.archive.selection import AgentCalls, Selected
from tokwatch.core.archive.spend import SessionName
from tokwatch.core.costs.prices import is_public
from tokwatch.core.model.calls import Calls
from tokwatch.core.model.fixes import Fix
from tokwatch.core.model.profile import OWN_PARTS, ProfilePart, Suggestion
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.profile.tree import MCP_PREFIX
from tokwatch.core.report.findings import Findings
from tokwatch.core.report.runaways import PastRunaway
from tokwatch.core.report.subtotals import PERIODS, Subtotal
from tokwatch.core.report.windows import HeavyAgent, PastWindow, WindowReport, named_with_account

# The clients' own tools. Any other may be named after a user's server or plugin.
_BUILT_IN = (
    "read write edit multiedit notebookedit bash powershell grep glob ls list agent task skill toolsearch webfetch "
    "websearch todowrite taskcreate taskupdate taskoutput sendmessage askuserquestion exitplanmode patch apply_patch "
    "shell exec exec_command write_stdin spawn_agent wait_agent update_plan view_image subagent question"
)
_ABOUT_A_SETTING = ("cache-lifetime", "compaction-window", "restart", "rebuilds")
_ABOUT_A_TYPE = ("turn-cap", "search-model")
# An OpenCode user can name an effort freely.
_PUBLIC_EFFORTS = ("unknown", "none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "thinking")

# The agent types that the clients bring with them, and our own words for no type.
_PUBLIC_TYPES = frozenset(
    ("", "unknown", "controller", "general-purpose", "Explore", "Plan", "fork", "claude-code-guide", "statusline-setup")
) | frozenset(("general", "explore", "build", "plan", "default", "explorer", "worker"))


class Anonymiser:
    """Each method returns its argument with stand-ins for names. One thing keeps one stand-in throughout."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def profile(self, tree: ProfilePart) -> ProfilePart:
        parts = []
        for top in tree.parts:
            if top.name in OWN_PARTS:  # the names one level below these are tokwatch's own too
                parts.append(replace(top, parts=[replace(ours, parts=self._parts(ours)) for ours in top.parts]))
            else:
                parts.append(
                    replace(top, name=top.name if top.is_fold else self._tool(top.name), parts=self._parts(top))
                )
        return replace(tree, parts=parts)

    def suggestion(self, suggestion: Suggestion) -> Suggestion:
        subject, fix = suggestion.subject, suggestion.fix
        if suggestion.kind in _ABOUT_A_TYPE:
            subject = self._type(subject)
        elif suggestion.kind not in _ABOUT_A_SETTING:
            subject = self._stand_in("item", subject)
        if subject != suggestion.subject:
            fix = Fix("The line to paste holds a name. Run without --anonymous to see it.")
        elif fix.to_paste:  # its instruction names a folder of the user's
            fix = Fix("Run without --anonymous to see where this goes:", fix.to_paste)
        return replace(suggestion, subject=subject, tool=self._tool(suggestion.tool), fix=fix)

    def runaway(self, past: PastRunaway) -> PastRunaway:
        agent = self._agent(past.runaway.agent)
        runaway = past.runaway._replace(agent=agent, about="", others=tuple(map(self._agent, past.runaway.others)))
        return PastRunaway(self._session(past.session), agent, runaway)

    def findings(self, findings: Findings) -> Findings:
        return findings._replace(
            sessions=[(self._session(session), totals) for session, totals in findings.sessions],
            plans=[spend._replace(session=self._session(spend.session)) for spend in findings.plans],
            outliers=[
                agent._replace(
                    session=self._session(agent.session),
                    id=self._stand_in("agent", agent.id),
                    name=self._stand_in("agent", agent.id),
                    model=self._model(agent.model),
                )
                for agent in findings.outliers
            ],
            suggestions=list(map(self.suggestion, findings.suggestions)),
            unreadable=self.unreadable(findings.unreadable),
            history_problems=self.history_problems(findings.history_problems),
        )

    def unreadable(self, reasons: dict[str, str]) -> dict[str, str]:
        """Hides the paths of unreadable files, and the reasons too, which may quote a path."""
        return {self._stand_in("file", path): "reason left out" for path in reasons}

    def history_problems(self, problems: list[str]) -> list[str]:
        return ["History had a problem, so figures may be too low."] if problems else []

    def subtotal(self, by: str, subtotal: Subtotal) -> Subtotal:
        if by in (*PERIODS, "harness"):
            return subtotal
        keeps_public_names = {"type": self._type, "model": self._model, "effort": self._effort}
        alias = keeps_public_names[by](subtotal.key) if by in keeps_public_names else self._stand_in(by, subtotal.key)
        return subtotal._replace(key=alias, label=alias)

    def windows(self, report: WindowReport) -> WindowReport:
        """Hides the names in a report by window. With several accounts, a window's own name holds a folder too."""
        windows = [self._window(window) for window in report.windows]
        if report.has_several_accounts:
            windows = [named_with_account(window) for window in windows]
        return report._replace(windows=windows)

    def calls(self, selected: Selected) -> Selected:
        return Selected([], [self._agent_calls(spent) for spent in selected.by_agent], selected.unlogged)

    def _stand_in(self, kind: str, name: str) -> str:
        numbers = self._numbers[kind]
        return f"{kind}-{numbers.setdefault(name, len(numbers) + 1)}" if name else ""

    def _parts(self, parent: ProfilePart) -> list[ProfilePart]:
        return [
            replace(
                part, name=part.name if part.is_fold else self._stand_in("item", part.name), parts=self._parts(part)
            )
            for part in parent.parts
        ]

    def _tool(self, name: str) -> str:
        is_built_in = name.lower() in _BUILT_IN.split()
        return name if is_built_in else self._stand_in("server" if name.startswith(MCP_PREFIX) else "tool", name)

    def _type(self, name: str) -> str:
        return name if name in _PUBLIC_TYPES else self._stand_in("type", name)

    def _session(self, session: SessionName) -> SessionName:
        alias = self._stand_in("session", session.id)
        return SessionName(alias, session.harness, self._stand_in("project", session.folder), "", alias)

    def _model(self, name: str) -> str:
        return name if name == "unknown" or is_public(name) else self._stand_in("model", name)

    def _effort(self, name: str) -> str:
        return name if name in _PUBLIC_EFFORTS else self._stand_in("effort", name)

    def _agent(self, identifier: str) -> str:
        return identifier if identifier == CONTROLLER else self._stand_in("agent", identifier)

    def _window(self, window: PastWindow) -> PastWindow:
        account = window.account._replace(folder=self._stand_in("account", window.account.folder))
        return window._replace(account=account, heaviest=[self._heavy(agent) for agent in window.heaviest])

    def _heavy(self, heavy: HeavyAgent) -> HeavyAgent:
        session, agent = self._stand_in("session", heavy.consumer.session), self._agent(heavy.consumer.agent)
        project = self._stand_in("project", heavy.consumer.project)
        name = f"{session} {agent}".strip()
        return heavy._replace(
            consumer=heavy.consumer._replace(session=session, agent=agent, name=name, project=project)
        )

    def _agent_calls(self, spent: AgentCalls) -> AgentCalls:
        agent, alias = spent.agent, self._agent(spent.agent.id)
        name = "controller" if agent.role == "controller" else alias
        labels = [
            replace(label, model=self._model(label.model), effort=self._effort(label.effort))
            for label in spent.calls.labels
        ]
        return spent._replace(
            session=self._session(spent.session),
            made_in=self._stand_in("session", spent.made_in),
            agent=replace(agent, id=alias, name=name, agent_type=self._type(agent.agent_type)),
            calls=Calls(spent.calls.rows, labels),
        )
