"""Replaces every name, path and id in a report or profile with a numbered stand-in. The figures stay."""

from collections import defaultdict

from msgspec.structs import replace

from tokwatch.core.archive.selection import AgentCalls, SelectedCalls
from tokwatch.core.archive.spend import SessionLabel
from tokwatch.core.costs.prices import is_public_model
from tokwatch.core.model.calls import Calls
from tokwatch.core.model.fixes import Fix
from tokwatch.core.model.profile import OWN_PARTS, ProfilePart, Suggestion
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.profile.tree import MCP_PREFIX
from tokwatch.core.report.findings import ReportFindings
from tokwatch.core.report.runaways import PastRunaway
from tokwatch.core.report.subtotals import PERIODS, SubagentTotals, Subtotal
from tokwatch.core.report.windows import HeavyAgent, WindowReport, named_with_account

# The clients' own tools. Any other may be named after a user's server or plugin.
_BUILT_IN = (
    "read write edit multiedit notebookedit bash powershell grep glob ls list agent task skill toolsearch webfetch "
    "websearch todowrite taskcreate taskupdate taskoutput sendmessage askuserquestion exitplanmode patch apply_patch "
    "shell exec exec_command write_stdin spawn_agent wait_agent update_plan view_image subagent question"
)
_ABOUT_A_SETTING = ("cache-lifetime", "compaction-window", "restart", "rebuilds")
_ABOUT_A_TYPE = ("turn-cap", "search-model")
_PUBLIC_NAMES = {  # by kind: those that the clients bring with them, and our own words for none
    "agent": CONTROLLER,
    "model": "unknown",
    "effort": "unknown none minimal low medium high xhigh max ultra thinking",  # an OpenCode user can name others
    "type": "unknown controller general-purpose Explore Plan fork claude-code-guide statusline-setup "
    "general explore build plan default explorer worker",
}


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
                name = top.name if top.is_fold else self._tool_alias(top.name)
                parts.append(replace(top, name=name, parts=self._parts(top)))
        return replace(tree, parts=parts)

    def suggestion(self, suggestion: Suggestion) -> Suggestion:
        subject, fix = suggestion.subject, suggestion.fix
        if suggestion.kind in _ABOUT_A_TYPE:
            subject = self._stand_in("type", subject)
        elif suggestion.kind not in _ABOUT_A_SETTING:
            subject = self._stand_in("item", subject)
        if subject != suggestion.subject:
            fix = Fix("The line to paste holds a name. Run without --anonymous to see it.")
        elif fix.to_paste:  # its instruction names a folder of the user's
            fix = Fix("Run without --anonymous to see where this goes:", fix.to_paste)
        return replace(suggestion, subject=subject, tool=self._tool_alias(suggestion.tool), fix=fix)

    def runaway(self, past: PastRunaway) -> PastRunaway:
        agent, *others = (self._stand_in("agent", each) for each in (past.runaway.agent, *past.runaway.others))
        runaway = past.runaway._replace(agent=agent, about="", others=tuple(others))
        return PastRunaway(self._session(past.session), agent, runaway)

    def findings(self, findings: ReportFindings) -> ReportFindings:
        return findings._replace(
            sessions=[(self._session(session), totals) for session, totals in findings.sessions],
            outliers=list(map(self._subagent, findings.outliers)),
            plans=[
                spend._replace(session=self._session(spend.session), agents=list(map(self._subagent, spend.agents)))
                for spend in findings.plans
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
        alias = self._stand_in(by, subtotal.key)
        return subtotal._replace(key=alias, label=alias)

    def windows(self, report: WindowReport) -> WindowReport:
        """Anonymises `report --by window`, including the account folder in window names if there are several."""
        windows = []
        for window in report.windows:
            account = window.account._replace(folder=self._stand_in("account", window.account.folder))
            hidden = window._replace(account=account, heaviest=list(map(self._heavy_agent, window.heaviest)))
            windows.append(named_with_account(hidden) if report.has_several_accounts else hidden)
        return report._replace(windows=windows)

    def calls(self, selected: SelectedCalls) -> SelectedCalls:
        return SelectedCalls([], list(map(self._agent_calls, selected.by_agent)), selected.unlogged)

    def _stand_in(self, kind: str, name: str) -> str:
        if not name or name in _PUBLIC_NAMES.get(kind, "").split() or (kind == "model" and is_public_model(name)):
            return name
        numbers = self._numbers[kind]
        return f"{kind}-{numbers.setdefault(name, len(numbers) + 1)}"

    def _parts(self, parent: ProfilePart) -> list[ProfilePart]:
        named = ((part, part.name if part.is_fold else self._stand_in("item", part.name)) for part in parent.parts)
        return [replace(part, name=name, parts=self._parts(part)) for part, name in named]

    def _tool_alias(self, name: str) -> str:
        is_built_in = name.lower() in _BUILT_IN.split()
        return name if is_built_in else self._stand_in("server" if name.startswith(MCP_PREFIX) else "tool", name)

    def _session(self, session: SessionLabel) -> SessionLabel:
        alias = self._stand_in("session", session.id)
        return SessionLabel(alias, session.harness, self._stand_in("project", session.folder), "", alias)

    def _subagent(self, agent: SubagentTotals) -> SubagentTotals:
        session, alias = self._session(agent.session), self._stand_in("agent", agent.id)
        return agent._replace(session=session, id=alias, name=alias, model=self._stand_in("model", agent.model))

    def _heavy_agent(self, heavy: HeavyAgent) -> HeavyAgent:
        consumer = heavy.consumer
        session, agent = self._stand_in("session", consumer.session), self._stand_in("agent", consumer.agent)
        project, name = self._stand_in("project", consumer.project), f"{session} {agent}".strip()
        return heavy._replace(consumer=consumer._replace(session=session, agent=agent, name=name, project=project))

    def _agent_calls(self, spent: AgentCalls) -> AgentCalls:
        agent, alias = spent.agent, self._stand_in("agent", spent.agent.id)
        labels = [
            replace(label, model=self._stand_in("model", label.model), effort=self._stand_in("effort", label.effort))
            for label in spent.calls.labels
        ]
        return spent._replace(
            session=self._session(spent.session),
            made_in=self._stand_in("session", spent.made_in),
            agent=replace(agent, id=alias, name=alias, agent_type=self._stand_in("type", agent.agent_type)),
            calls=Calls(spent.calls.rows, labels),
        )
