"""The report as text: the findings first, then the figures behind them."""

from collections.abc import Iterator
from datetime import datetime

from tokwatch.core.analysis.plans import OPEN, names_several_tasks
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.projects import project_name
from tokwatch.core.report.families import Flaws
from tokwatch.core.report.findings import Findings, totals_by_harness
from tokwatch.core.report.groups import Group
from tokwatch.core.words import SECOND, age, amount, clean, dollars, estimate, percent, plural
from tokwatch.tui.text.grid import Column, bar, grid
from tokwatch.tui.text.header import cost_text, file_flaws, line_flaws, overhead_sentence, unlogged_sentence
from tokwatch.tui.text.spans import BLANK, Line, heading, wrap
from tokwatch.tui.text.table import cost_cell, short_model

Link = tuple[str, str]  # a session, and an agent or nothing

_BRIEF_ROWS = {"plans": 12, "outliers": 5, "sessions": 5}
_MOST_OUTLIERS = 50
_TRIMMED_PART = 4
_WIDTH_OF_ALL_PLAN_COLUMNS = 66


class _Page:
    def __init__(self, width: int, in_full: bool) -> None:
        self.width, self.in_full = width, in_full
        self.lines: list[Line] = []
        self.links: dict[int, Link] = {}

    def section(self, title: str) -> None:
        self.lines += [BLANK, heading(title, self.width)]

    def say(self, text: str, style: str = "", lead: str = "") -> None:
        self.lines += wrap(text, self.width, style, (lead, "accent"))

    def table(
        self, columns: list[Column], rows: list[list[str]], links: list[Link] | None = None, name: int = 0
    ) -> None:
        self.lines += grid(columns, rows, self.width, name)
        self.links |= dict(enumerate(links or (), len(self.lines) - len(rows)))


def report_page(findings: Findings, width: int, in_full: bool = False) -> tuple[list[Line], dict[int, Link]]:
    """The lines, and what some of them stand for."""
    page, totals = _Page(width, in_full), findings.totals
    period = " to ".join(dict.fromkeys(_day(time, year=True) for time in (findings.first_call, findings.last_call)))
    page.say(f"{amount(totals.tokens)} tokens, {cost_text(totals)} at API prices", "bold")
    counts = (
        plural(len(findings.sessions), "session"),
        plural(findings.spread.subagent_count, "subagent"),
        plural(totals.calls, "call"),
    )
    page.say(f"{period} · {' · '.join(counts)}", "dim")
    if findings.unlogged and findings.unlogged.tokens:
        page.say(unlogged_sentence(findings.unlogged))
    if findings.from_history.calls:
        share = percent(findings.from_history.tokens, totals.tokens)
        page.say(f"{amount(findings.from_history.tokens)} ({share}) is from history: its transcripts are gone.", "dim")
    for note in flaw_notes(findings.flaws, findings.unreadable, findings.history_problems):
        page.say(note, "warning")
    if totals.unpriced_calls:
        unpriced = plural(totals.unpriced_calls, "call")
        page.say(f"All dollars leave out {unpriced} with no known price; --by model names the models.", "warning")
    page.lines.append(BLANK)
    for finding in _headlines(findings):
        page.say(finding, lead="• ")
    for section in (_savings, _kinds, _plans, _subagents, _overhead, _sessions):
        section(page, findings)
    return page.lines, page.links


def groups_page(by: str, groups: list[Group], flaws: list[str], width: int) -> list[Line]:
    whole = total(group.totals for group in groups)
    largest = max(group.totals.tokens for group in groups)
    columns = [
        Column(by.upper(), True),
        Column("TOKENS", style="bold"),
        Column("≈COST"),
        Column("SHARE"),
        Column("CALLS"),
    ]
    columns += [Column("READ"), Column("WRITTEN"), Column("OUTPUT"), Column("", True, "read")]

    def row(label: str, totals: Totals, drawn: str) -> list[str]:
        figures = [amount(totals.tokens), cost_cell(totals), percent(totals.tokens, whole.tokens), f"{totals.calls:,}"]
        return [label, *figures, *map(amount, (totals.cache_read, totals.cache_write, totals.output)), drawn]

    rows = [row(group.label, group.totals, bar(group.totals.tokens, largest, 12)) for group in groups]
    rows.append(row("total", whole, ""))
    if len({group.harness for group in groups}) > 1:
        _add_clients(columns, rows, [*(group.harness for group in groups), ""])
    *lines, last = grid(columns, rows, width)
    notes = [line for note in flaws for line in wrap(note, width, "warning")]
    return [*lines, [(text, "bold") for text, _ in last], *notes]


def flaw_notes(flaws: Flaws, unreadable: dict[str, str], history_problems: list[str]) -> list[str]:
    notes = line_flaws(flaws.damaged_lines, flaws.too_long_lines)
    if flaws.unreadable_replies:
        notes.append(
            f"Figures too low: no readable usage in {flaws.unreadable_replies:,} of the replies. Update tokwatch."
        )
    if flaws.missing_transcripts:
        notes.append(f"Figures too low: {plural(flaws.missing_transcripts, 'transcript')} missing.")
    return [*notes, *file_flaws(unreadable.items()), *(clean(problem, 2000) for problem in history_problems)]


def _headlines(findings: Findings) -> Iterator[str]:
    totals, spread = findings.totals, findings.spread
    read, output = _share(totals.cache_read + findings.overhead.resent, totals), _share(totals.output, totals)
    if len(clients := totals_by_harness(findings)) > 1:
        shares = (f"{name} {amount(each.tokens)} ({_share(each.tokens, totals)})" for name, each in clients.items())
        yield f"By client: {', '.join(shares)}."
    yield f"Re-reading context took {read} of the tokens; output was {output}."
    if spread.subagent_count:
        controllers, subagents = (
            percent(part.tokens, totals.tokens) for part in (findings.controllers, findings.subagents)
        )
        yield f"Controllers took {controllers}, subagents {subagents}."
    if spread.subagent_count >= 25:
        top, ten = percent(spread.top4_percent_share, 1), percent(spread.top10_share, 1)
        yield f"The top 4% of subagents took {top} of their tokens, the top ten {ten}."
    if after := sum(spend.after.tokens for spend in findings.plans):
        yield f"{amount(after)} ({percent(after, totals.tokens)}) was spent in a session whose plan had ended."


def _savings(page: _Page, findings: Findings) -> None:
    clearing, splitting, overhead = findings.saved_by_clearing, findings.saved_by_splitting, findings.overhead
    expired = next((rebuilds for rebuilds in findings.rebuilds if rebuilds.cause == "cache expired"), None)
    clear = " or ".join(dict.fromkeys(client.clear for client in findings.clients))
    ideas = [
        (clearing.cost, clearing.tokens, f"{clear} whenever a restart was due ({plural(clearing.restarts, 'time')})"),
        (
            splitting.cost,
            splitting.tokens,
            f"A fresh agent for long subagents ({plural(splitting.restarts, 'hand-over')})",
        ),
        (
            overhead.cost / _TRIMMED_PART,
            (overhead.paid_again + overhead.reread) // _TRIMMED_PART,
            "A quarter less start-up context (tools, instructions)",
        ),
        (expired.premium if expired else 0, 0, "Coming back before the cache expired"),
    ]
    worthwhile = sorted(
        (idea for idea in ideas if idea[0] >= 0.005 or (findings.totals.cost is None and idea[1] > 0)), reverse=True
    )[:3]
    if worthwhile:
        page.section("What would have saved most (estimates)")
    for cost, tokens, what in worthwhile:
        figures = [f"≈{amount(tokens)} tokens"] if tokens > 0 else []
        if cost > 0:
            figures.append(estimate(cost))
        page.say(f"{what}: {', '.join(figures)}.", lead="• ")


def _kinds(page: _Page, findings: Findings) -> None:
    totals = findings.totals
    kinds = [
        ("cache read", totals.cache_read, totals.read_cost),
        ("cache write", totals.cache_write, totals.write_cost),
        ("output", totals.output, totals.output_cost),
        ("input", totals.input, totals.input_cost),
    ]
    if totals.search_cost:
        kinds.append(("web search", 0, totals.search_cost))
    is_split = any(cost for _, _, cost in kinds) or not totals.client_cost
    more = "+" if totals.partly_priced or totals.client_cost else ""
    rows = [
        [
            kind,
            amount(tokens),
            _share(tokens, totals),
            dollars(cost) + more if totals.cost is not None and is_split else "n/a",
            bar(cost, totals.cost or 0, 30),
        ]
        for kind, tokens, cost in kinds
    ]
    if totals.client_cost:
        rows.append(
            ["client's price", "", "", dollars(totals.client_cost), bar(totals.client_cost, totals.cost or 0, 30)]
        )
    for who, sums in (("controllers", findings.controllers), ("subagents", findings.subagents)):
        rows.append(
            [
                who,
                amount(sums.tokens),
                _share(sums.tokens, totals),
                cost_cell(sums),
                bar(sums.cost or 0, totals.cost or 0, 30),
            ]
        )
    page.section("Tokens and cost")
    page.table(
        [Column("", True), Column("TOKENS", style="bold"), Column("SHARE"), Column("≈COST"), Column("", True, "read")],
        rows,
    )
    page.lines.insert(len(page.lines) - 2, BLANK)


def _plans(page: _Page, findings: Findings) -> None:
    if not findings.plans:
        return
    plans = findings.plans if page.in_full else findings.plans[-_BRIEF_ROWS["plans"] :]
    rows = []
    for spend in plans:
        plan, agents = spend.plan, len(spend.agents)
        whole = total((spend.controller, spend.subagents))
        took = "open" if plan.end == OPEN else age(plan.end - plan.start)
        per_dispatch = f"{spend.controller_turns / agents:.1f}" if agents else "–"
        rows.append(
            [
                project_name(spend.session.folder),
                f"{_day(plan.start)} {datetime.fromtimestamp(plan.start / SECOND):%H:%M}",
                f"~{took}" if plan.inferred else took,
                amount(whole.tokens),
                str(agents),
                amount(spend.median_context),
                per_dispatch,
                amount(spend.after.tokens) if spend.after.calls else "–",
                cost_cell(whole),
            ]
        )
    page.section(
        "Plans" if len(plans) == len(findings.plans) else f"The last {len(plans)} of {len(findings.plans)} plans"
    )
    columns = [
        Column("PROJECT", True),
        Column("BEGAN"),
        Column("TOOK"),
        Column("TOKENS", style="bold"),
        Column("AGENTS"),
    ]
    columns += [Column("CTX"), Column("TURNS"), Column("AFTER"), Column("≈COST")]
    page.table(columns, rows, [(spend.session.id, "") for spend in plans])
    inferred = " ~ marks an inferred end." if any(spend.plan.inferred for spend in plans) else ""
    if page.width >= _WIDTH_OF_ALL_PLAN_COLUMNS:
        page.say(f"CTX and TURNS are the controller's: median context, turns per dispatch.{inferred}", "dim")


def _subagents(page: _Page, findings: Findings) -> None:
    spread = findings.spread
    if not spread.subagent_count:
        return
    page.section("Subagents")
    page.say(f"The median one took {plural(spread.median_turns, 'turn')} and {amount(spread.median_tokens)} tokens.")
    tokens, largest = sum(band.tokens for band in findings.bands), max(band.tokens for band in findings.bands)
    last = max(index for index, band in enumerate(findings.bands) if band.agents)
    rows = [
        [
            f"{band.least_turns}–{band.most_turns}" if band.most_turns else f"{band.least_turns}+",
            str(band.agents),
            amount(band.tokens),
            percent(band.tokens, tokens),
            bar(band.tokens, largest, min(30, max(page.width - 34, 4))),
        ]
        for band in findings.bands[: last + 1]
    ]
    page.table(
        [
            Column("TURNS", True),
            Column("AGENTS"),
            Column("TOKENS", style="bold"),
            Column("SHARE"),
            Column("", True, "read"),
        ],
        rows,
    )
    if not findings.outliers:
        return
    outliers = findings.outliers[: _MOST_OUTLIERS if page.in_full else _BRIEF_ROWS["outliers"]]
    rows = [
        [
            o.name,
            str(o.turns),
            amount(o.totals.tokens),
            short_model(o.model),
            "several" if names_several_tasks(o.name) else "one",
            cost_cell(o.totals),
            project_name(o.session.folder),
        ]
        for o in outliers
    ]
    title = (
        "OUTLIERS"
        if len(outliers) == len(findings.outliers)
        else f"TOP {len(outliers)} OF {len(findings.outliers)} OUTLIERS"
    )
    columns = [
        Column(title, True),
        Column("TURNS"),
        Column("TOKENS", style="bold"),
        Column("MODEL", True),
        Column("TASKS", True),
    ]
    page.lines.append(BLANK)
    page.table(
        [*columns, Column("≈COST"), Column("PROJECT", True, "dim")], rows, [(o.session.id, o.id) for o in outliers]
    )


def _overhead(page: _Page, findings: Findings) -> None:
    page.section("Start-up overhead and cache rebuilds")
    overhead = overhead_sentence(findings.overhead, findings.totals)
    page.say(f"The median agent starts with {amount(findings.median_startup)} of context. {overhead}".strip())
    rows = [
        [cause, str(count), amount(tokens), dollars(premium) if premium else "n/a"]
        for cause, count, tokens, premium in findings.rebuilds
    ]
    if rows:
        page.table(
            [Column("REBUILT BECAUSE", True), Column("TIMES"), Column("TOKENS", style="bold"), Column("≈PREMIUM")], rows
        )
    else:
        page.say("No cache was rebuilt.")


def _sessions(page: _Page, findings: Findings) -> None:
    """Where there are plans, their table names the sessions that matter."""
    if findings.plans and not page.in_full:
        return
    sessions = findings.sessions if page.in_full else findings.sessions[: _BRIEF_ROWS["sessions"]]
    rows = [
        [
            session.title or session.id,
            amount(totals.tokens),
            cost_cell(totals),
            project_name(session.folder)[:20],
            session.short_id,
        ]
        for session, totals in sessions
    ]
    page.section("The heaviest sessions")
    columns = [
        Column("SESSION", True),
        Column("TOKENS", style="bold"),
        Column("≈COST"),
        Column("PROJECT", True),
        Column("ID", True, "dim"),
    ]
    if len(totals_by_harness(findings)) > 1:
        _add_clients(columns, rows, [session.harness for session, _ in sessions])
    page.table(columns, rows, [(session.id, "") for session, _ in sessions])


def _add_clients(columns: list[Column], rows: list[list[str]], harnesses: list[str]) -> None:
    """After the tokens and the cost."""
    columns.insert(3, Column("CLIENT", True, "dim"))
    for row, harness in zip(rows, harnesses, strict=True):
        row.insert(3, harness)


def _share(tokens: int, totals: Totals) -> str:
    return percent(tokens, totals.tokens, 2 if tokens * 100 < totals.tokens else 1)


def _day(time: int, year: bool = False) -> str:
    moment = datetime.fromtimestamp(time / SECOND)
    return f"{moment.day} {moment:%b}" + (f" {moment.year}" if year else "")
