"""A report's data with a numbered stand-in for every name, path and id that is not known to be public."""

from msgspec.structs import replace

from tokwatch.core.analysis.prices import is_public
from tokwatch.core.model.calls import Calls
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.report.findings import Findings
from tokwatch.core.report.groups import PERIODS, Group
from tokwatch.core.report.profile_anonymous import anonymous_suggestions
from tokwatch.core.report.selection import Selected, Stretch
from tokwatch.core.report.spend import SessionName
from tokwatch.core.report.stand_ins import StandIns
from tokwatch.core.report.windows import Heavy, PastWindow, WindowReport, with_account

# An OpenCode user can name an effort freely.
_PUBLIC_EFFORTS = ("unknown", "none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "thinking")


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

    def group(self, by: str, group: Group) -> Group:
        if by in (*PERIODS, "harness"):
            return group
        keeps_public_names = {"type": self.of_type, "model": self._model, "effort": self._effort}
        alias = keeps_public_names[by](group.key) if by in keeps_public_names else self.of(by, group.key)
        return group._replace(key=alias, label=alias)

    def windows(self, report: WindowReport) -> WindowReport:
        """With several accounts, a window's name holds its account's folder."""
        windows = [self._window(window) for window in report.windows]
        if report.has_several_accounts:
            windows = [with_account(window) for window in windows]
        return report._replace(windows=windows)

    def calls(self, selected: Selected) -> Selected:
        return Selected([], [self._stretch(stretch) for stretch in selected.stretches], selected.unlogged)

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

    def _heavy(self, heavy: Heavy) -> Heavy:
        session, agent = self.of("session", heavy.user.session), self._agent(heavy.user.agent)
        project = self.of("project", heavy.user.project)
        name = f"{session} {agent}".strip()
        return heavy._replace(user=heavy.user._replace(session=session, agent=agent, name=name, project=project))

    def _stretch(self, stretch: Stretch) -> Stretch:
        agent, alias = stretch.agent, self._agent(stretch.agent.id)
        name = "controller" if agent.role == "controller" else alias
        labels = [
            replace(label, model=self._model(label.model), effort=self._effort(label.effort))
            for label in stretch.calls.labels
        ]
        return stretch._replace(
            session=self._session(stretch.session),
            made_in=self.of("session", stretch.made_in),
            agent=replace(agent, id=alias, name=name, agent_type=self.of_type(agent.agent_type)),
            calls=Calls(stretch.calls.rows, labels),
        )
