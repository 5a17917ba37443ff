"""`report --by window` as text: a few lines for each usage-limit window."""

from datetime import datetime

from tokwatch.core.model.limits import FIVE_HOUR, points, short_name
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.model.totals import Totals
from tokwatch.core.report.windows import HeavyAgent, PastWindow, WindowReport
from tokwatch.core.words import MINUTE, SECOND, amount, clean, plural
from tokwatch.tui.text.kit.blocks import Block, Heading, PhraseRow, Sentence, Table
from tokwatch.tui.text.kit.grid import Column
from tokwatch.tui.text.kit.spans import Span
from tokwatch.tui.text.monitor.header import cost_text
from tokwatch.tui.text.monitor.table import cost_cell


def window_blocks(report: WindowReport, now: int) -> list[Block]:
    blocks: list[Block] = []
    names_accounts = report.has_several_accounts
    for window in report.windows:
        blocks.append(Heading(_title(window, now)))
        if names_accounts:
            blocks.append(Sentence(clean(window.account.folder, 1000), "dim"))
        peak = f"peak {window.peak:.4g}%", "bold"
        blocks += [
            PhraseRow([peak, *_lockout_phrase(window.locked_out), _spend_phrase(window.subtotal.totals)]),
            *_consumer_table(window),
        ]
    if report.has_outside_use:
        blocks += [
            Heading("In no known window"),
            PhraseRow([*_lockout_phrase(report.locked_outside), _spend_phrase(report.outside.totals)]),
        ]
    if report.windows:
        locked_out = report.locked_outside + sum(window.locked_out for window in report.windows)
        count = plural(len(report.windows), "window"), ""
        blocks += [Heading("Total"), PhraseRow([count, *_lockout_phrase(locked_out), _spend_phrase(report.totals)])]
        blocks.append(Sentence("Peaks are measured. Tokens are this machine's. ≈ marks an estimate.", "dim"))
    return blocks


def window_notes(report: WindowReport) -> list[str]:
    if report.has_readings:
        return []
    return ["No readings of a limit yet. With a subscription, `tokwatch install statusline` records them."]


def _title(window: PastWindow, now: int) -> str:
    start, end, today = (datetime.fromtimestamp(time / SECOND) for time in (window.start, window.end, now))
    year = "" if start.year == today.year else f" {start.year}"
    state = ", open" if now < window.end else ""
    if window.name == FIVE_HOUR:
        return f"{start:%a} {start.day} {start:%b}{year} {start:%H:%M}–{end:%H:%M}{state}"
    return f"{short_name(window.name)}, {start.day} {start:%b}{year} {start:%H:%M}–{end.day} {end:%b}{state}"


def _lockout_phrase(elapsed: int) -> list[Span]:
    if not elapsed:
        return []
    hours, minutes = divmod(elapsed // MINUTE, 60)
    length = f"{hours}h {minutes:02}m" if hours else f"{minutes or '<1'}m"
    return [(f"locked out {length}", "warning")]


def _spend_phrase(totals: Totals) -> Span:
    return f"{amount(totals.tokens)} tokens, {cost_text(totals)}" if totals.calls else "no calls here", ""


def _agent_name(agent: HeavyAgent, window: PastWindow) -> str:
    """The name to show for an agent. For a controller (the main agent), that is its session's title."""
    consumer = agent.consumer
    return (
        clean(window.titles.get(consumer.session, consumer.name), 60) if consumer.agent == CONTROLLER else consumer.name
    )


def _consumer_table(window: PastWindow) -> list[Block]:
    rows = [
        [
            _agent_name(agent, window),
            "" if agent.points is None else points(agent.points) if agent.points else "–",
            amount(agent.totals.tokens),
            cost_cell(agent.totals),
            agent.consumer.project[:20],
        ]
        for agent in window.heaviest
    ]
    if shares := window.shares:
        if shares.elsewhere:
            rows.append(["elsewhere", points(shares.elsewhere), "", "", ""])
        if shares.before:
            rows.append(["before readings", f"{shares.before:.4g}%", "", "", ""])
    columns = [Column("SESSION OR AGENT", True), Column("LIMIT" if shares else "", style="bold"), Column("TOKENS")]
    return [Table([*columns, Column("≈COST"), Column("PROJECT", True, "dim")], rows)] if rows else []
