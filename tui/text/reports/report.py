"""What a report says: the findings first, then the figures behind them."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from tokwatch.core.archive.groups import ReadProblems
from tokwatch.core.archive.selection import Selection
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.projects import project_name
from tokwatch.core.report.findings import ReportFindings, SubagentStats, totals_by_harness
from tokwatch.core.report.plans import PlanSpend
from tokwatch.core.report.subtotals import Subtotal, WeekTotals
from tokwatch.core.runaways.wording import cost, sentence
from tokwatch.core.tree.plans import OPEN
from tokwatch.core.words import SECOND, age, amount, clean, dollars, local_time, percent, plural
from tokwatch.tui.text.kit.blocks import GAP, Block, Heading, Link, NumberedItem, PhraseRow, Sentence, Table, as_lines
from tokwatch.tui.text.kit.grid import Column
from tokwatch.tui.text.kit.spans import Line
from tokwatch.tui.text.monitor.header import cost_text, file_flaws, line_flaws, overhead_sentence, unlogged_sentence
from tokwatch.tui.text.monitor.table import cost_cell, short_model
from tokwatch.tui.text.reports.suggestions import suggestion_blocks

if TYPE_CHECKING:
    from tokwatch.core.report.runaways import PastRunaway  # the plain report has no use for the rules

_BRIEF_ROWS = 5
_BRIEF_PLANS = 12
_BEST_SUGGESTIONS = 3
_ENOUGH_FOR_A_TOP = 25
_TOKENS = Column("TOKENS", style="bold")
_SUMS = [_TOKENS, Column("≈COST"), Column("SHARE"), Column("CALLS")]
_SUMS += [Column("CACHE\nREAD"), Column("CACHE\nWRITE"), Column("OUTPUT")]


def report_page(findings: ReportFindings, width: int, in_full: bool = False) -> tuple[list[Line], dict[int, Link]]:
    """Returns the report's lines, and a map from line number to the session or agent that the line opens."""
    return as_lines(report_blocks(findings, in_full), width, every_column=in_full)


def report_blocks(findings: ReportFindings, in_full: bool, flags: Sequence[str] = ()) -> list[Block]:
    """Builds the report's content. `flags` are its filter options, such as --since, to repeat in suggested commands."""
    if not {"--since", "--until", "--project"} & set(flags):  # or `profile` would take only one session
        flags = ["--since", str(datetime.fromtimestamp(findings.first_call / SECOND).date()), *flags]
    same = clean(shlex.join(flags), 2000)
    return [
        *_opening_summary(findings),
        GAP,
        *(Sentence(finding, is_item=True) for finding in _headlines(findings)),
        *suggestion_blocks(findings.suggestions[:_BEST_SUGGESTIONS]),
        GAP,
        Sentence(f"`tokwatch profile {same}` names the files and commands that cost most.", "dim"),
        Sentence(f"`tokwatch report --runaways {same}` lists the spend that had nothing to show.", "dim"),
        *_weeks_section(findings.weeks, in_full),
        *_tokens_by_kind(findings),
        *_plans_section(findings, in_full),
        *_subagents_section(findings),
        *_outliers_section(findings, in_full),
        *_overhead_section(findings),
        *_sessions_section(findings, in_full),
    ]


def subtotal_blocks(by: str, subtotals: list[Subtotal]) -> list[Block]:
    whole = total(subtotal.totals for subtotal in subtotals)
    columns = [Column(by.upper(), True), *_SUMS]
    rows = [[subtotal.label, *_totals_cells(subtotal.totals, whole)] for subtotal in subtotals]
    rows.append(["total", *_totals_cells(whole, whole)])
    if len({subtotal.harness for subtotal in subtotals}) > 1:
        _add_client_column(columns, rows, [*(subtotal.harness for subtotal in subtotals), ""])
    bars = _bar_lengths([subtotal.totals.tokens for subtotal in subtotals])
    return [Table(columns, rows, bars, styles=[""] * len(subtotals) + ["bold"])]


def runaway_blocks(runaways: "list[PastRunaway]", selection: Selection) -> list[Block]:
    note = Sentence("Sessions whose transcripts have gone cannot be checked.", "dim")
    if not runaways:
        return [Sentence(clean(f"No runaways{selection}."), "bold"), note]
    # They may overlap, so they have no sum.
    blocks: list[Block] = [Sentence(f"{plural(len(runaways), 'runaway')}, the dearest first", "bold"), GAP]
    for number, (session, agent_name, runaway) in enumerate(runaways, 1):
        where = [local_time(runaway.start), project_name(session.folder), f"tokwatch {session.short_id}"]
        body: list[Block] = [
            Sentence(sentence(runaway, agent_name, is_over=True)),
            PhraseRow([(text, "dim") for text in where if text]),
        ]
        blocks.append(NumberedItem(number, f"{runaway.rule}, {cost(runaway)}", body))
    return [*blocks, GAP, note]


def missing_data_warnings(flaws: ReadProblems, unreadable: dict[str, str], history_problems: list[str]) -> list[str]:
    """A warning for each thing that may make the figures too low."""
    notes = line_flaws(flaws.damaged_lines, flaws.too_long_lines)
    if flaws.unreadable_replies:
        notes.append(
            f"Figures too low: no readable usage in {flaws.unreadable_replies:,} of the replies. Update tokwatch."
        )
    if flaws.missing_transcripts:
        notes.append(f"Figures too low: {plural(flaws.missing_transcripts, 'transcript')} missing.")
    return [*notes, *file_flaws(unreadable.items()), *(clean(problem, 2000) for problem in history_problems)]


def unit_cost(cost: float | None, of: Totals) -> str:
    """Writes a cost per turn or dispatch. A turn costs a few cents, so small figures keep a tenth of a cent."""
    if cost is None:
        return "–"
    figure = "<$0.001" if 0 < cost < 0.0005 else f"${cost:.3f}" if 0 < cost < 0.9995 else dollars(cost)
    return f"{figure}+" if of.partly_priced else figure


def _opening_summary(findings: ReportFindings) -> Iterator[Block]:
    totals = findings.totals
    period = " to ".join(dict.fromkeys(_day(time, year=True) for time in (findings.first_call, findings.last_call)))
    yield Sentence(f"{amount(totals.tokens)} tokens, {cost_text(totals)} at API prices", "bold")
    counts = (
        plural(len(findings.sessions), "session"),
        plural(findings.spread.subagent_count, "subagent"),
        plural(totals.calls, "call"),
    )
    yield PhraseRow([(text, "dim") for text in (period, *counts)])
    if findings.unlogged and findings.unlogged.tokens:
        yield Sentence(unlogged_sentence(findings.unlogged))
    if findings.from_history.calls:
        kept = findings.from_history.tokens
        why = "could not be read, or are gone" if findings.unreadable else "are gone"
        yield Sentence(
            f"{amount(kept)} ({percent(kept, totals.tokens)}) is from history: its transcripts {why}.", "dim"
        )
    for note in missing_data_warnings(findings.flaws, findings.unreadable, findings.history_problems):
        yield Sentence(note, "warning")
    if totals.unpriced_calls:
        unpriced = plural(totals.unpriced_calls, "call")
        yield Sentence(f"All dollars leave out {unpriced} with no known price; --by model names the models.", "warning")


def _headlines(findings: ReportFindings) -> Iterator[str]:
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
    yield from _top_subagents_sentence(spread)
    if after := sum(spend.after.tokens for spend in findings.plans):
        yield f"{amount(after)} ({percent(after, totals.tokens)}) was spent in a session whose plan had ended."


def _weeks_section(weeks: list[WeekTotals], in_full: bool) -> Iterator[Block]:
    if len(weeks) < 2:
        return
    shown = weeks if in_full else weeks[-_BRIEF_ROWS:]
    has_years = weeks[-1].monday.toordinal() - shown[0].monday.toordinal() > 300
    columns = [Column("WEEK OF", True), _TOKENS, Column("TOKENS\nPER TURN"), Column("TOKENS PER\nDISPATCH")]
    columns += [Column("≈COST", style="bold"), Column("≈COST\nPER TURN"), Column("≈COST PER\nDISPATCH")]
    yield Heading("Week by week")
    rows = [_week_row(week, has_years) for week in shown]
    yield Table(columns, rows, _bar_lengths([week.work.totals.tokens for week in shown]))
    yield from _note_if_cut("The last", len(shown), len(weeks), "weeks")


def _week_row(week: WeekTotals, with_year: bool) -> list[str]:
    work, monday = week.work, week.monday
    name = f"{monday.day} {monday:%b}" + (f" {monday.year}" if with_year else "")
    tokens = work.totals.tokens, work.per_turn(work.totals.tokens), work.per_dispatch(work.dispatched.tokens)
    return [
        f"{name} (part)" if week.is_part else name,
        *("–" if figure is None else amount(figure) for figure in tokens),
        cost_cell(work.totals),
        unit_cost(work.per_turn(work.totals.cost), work.totals),
        unit_cost(work.per_dispatch(work.dispatched.cost), work.dispatched),
    ]


def _tokens_by_kind(findings: ReportFindings) -> Iterator[Block]:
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
    is_priced = totals.cost is not None and is_split
    rows = [
        [kind, amount(tokens), _share(tokens, totals), dollars(cost) + more if is_priced else "n/a"]
        for kind, tokens, cost in kinds
    ]
    costs = [cost for _, _, cost in kinds]
    if totals.client_cost:
        rows.append(["client's price", "", "", dollars(totals.client_cost)])
        costs.append(totals.client_cost)
    for who, sums in (("by controllers", findings.controllers), ("by subagents", findings.subagents)):
        rows.append([who, amount(sums.tokens), _share(sums.tokens, totals), cost_cell(sums)])
        costs.append(sums.cost or 0)
    yield Heading("Tokens and cost")
    yield Table([Column("", True), _TOKENS, Column("SHARE"), Column("≈COST")], rows, _bar_lengths(costs))


def _plans_section(findings: ReportFindings, in_full: bool) -> Iterator[Block]:
    plans = findings.plans
    if not plans:
        return
    controllers, subagents = total(spend.controller for spend in plans), total(spend.subagents for spend in plans)
    whole = total((controllers, subagents))
    yield Heading("Plans")
    yield Sentence(
        f"{plural(len(plans), 'plan')} took {amount(whole.tokens)} tokens, {cost_text(whole)}: "
        f"controllers {amount(controllers.tokens)}, subagents {amount(subagents.tokens)}."
    )
    if in_full:
        if (spread := findings.in_plans).subagent_count:
            yield Sentence(f"Of their {plural(spread.subagent_count, 'subagent')}, the median took {_median(spread)}.")
        yield from map(Sentence, _top_subagents_sentence(spread))
        after = total(spend.after for spend in plans)
        parts = {"in plans": whole, "  controllers": controllers, "  subagents": subagents, "after plans": after}
        yield Table(
            [Column("", True), *_SUMS], [[who, *_totals_cells(sums, findings.totals)] for who, sums in parts.items()]
        )
        yield GAP
    shown = plans if in_full else plans[-_BRIEF_PLANS:]
    columns = [Column("PROJECT", True), Column("BEGAN"), _TOKENS, Column("≈COST"), Column("AGENTS"), Column("LASTED")]
    columns += [Column("MEDIAN\nCONTROLLER\nCONTEXT"), Column("CONTROLLER\nTURNS PER\nAGENT")]
    columns.append(Column("TOKENS\nAFTER\nPLAN"))
    yield Table(
        columns, [_plan_row(spend, in_full) for spend in shown], links=[(each.session.id, "") for each in shown]
    )
    yield from _note_if_cut("The last", len(shown), len(plans), "plans")


def _plan_row(spend: PlanSpend, with_time: bool) -> list[str]:
    plan, agents, whole = spend.plan, len(spend.agents), total((spend.controller, spend.subagents))
    lasted = "ongoing" if plan.end == OPEN else ("≈" if plan.inferred else "") + age(plan.end - plan.start)
    return [
        project_name(spend.session.folder),
        _day(plan.start) + (f" {datetime.fromtimestamp(plan.start / SECOND):%H:%M}" if with_time else ""),
        amount(whole.tokens),
        cost_cell(whole),
        str(agents),
        lasted,
        amount(spend.median_context),
        f"{spend.controller_turns / agents:.1f}" if agents else "–",
        amount(spend.after.tokens) if spend.after.calls else "–",
    ]


def _subagents_section(findings: ReportFindings) -> Iterator[Block]:
    spread = findings.spread
    if not spread.subagent_count:
        return
    yield Heading("Subagents")
    yield Sentence(f"The median one took {_median(spread)}.")
    bands = findings.bands[: max(index for index, band in enumerate(findings.bands) if band.agents) + 1]
    tokens = [band.tokens for band in bands]
    rows = [
        [
            f"{band.least_turns}–{band.most_turns}" if band.most_turns else f"{band.least_turns}+",
            str(band.agents),
            amount(band.tokens),
            percent(band.tokens, sum(tokens)),
        ]
        for band in bands
    ]
    yield Table([Column("TURNS", True), Column("AGENTS"), _TOKENS, Column("SHARE")], rows, _bar_lengths(tokens))


def _outliers_section(findings: ReportFindings, in_full: bool) -> Iterator[Block]:
    shown = findings.outliers if in_full else findings.outliers[:_BRIEF_ROWS]
    if not shown:
        return
    rows = [
        [
            agent.name,
            str(agent.turns),
            amount(agent.totals.tokens),
            short_model(agent.model),
            cost_cell(agent.totals),
            "several" if agent.has_several_tasks else "one",
            project_name(agent.session.folder)[:20],
        ]
        for agent in shown
    ]
    columns = [Column("AGENT", True), Column("TURNS"), _TOKENS, Column("MODEL", True), Column("≈COST")]
    columns += [Column("TASKS\nGIVEN", True), Column("PROJECT", True, "dim")]
    yield Heading("Outliers: long or heavy subagents")
    yield Table(columns, rows, links=[(agent.session.id, agent.id) for agent in shown])
    yield from _note_if_cut("The heaviest", len(shown), len(findings.outliers), "outliers")


def _overhead_section(findings: ReportFindings) -> Iterator[Block]:
    yield Heading("Start-up overhead and cache rebuilds")
    overhead = overhead_sentence(findings.overhead, findings.totals)
    yield Sentence(f"The median agent starts with {amount(findings.median_startup)} of context. {overhead}".strip())
    rows = [
        [each.cause, str(each.rebuilds), amount(each.tokens), dollars(each.premium) if each.premium else "n/a"]
        for each in findings.rebuilds
    ]
    if rows:
        yield Table([Column("CACHE REBUILT\nBECAUSE", True), Column("TIMES"), _TOKENS, Column("≈EXTRA\nCOST")], rows)
    else:
        yield Sentence("No cache was rebuilt.")


def _sessions_section(findings: ReportFindings, in_full: bool) -> Iterator[Block]:
    """The table of the heaviest sessions. A brief report omits it if there is a table of plans, which covers them."""
    if findings.plans and not in_full:
        return
    shown = findings.sessions if in_full else findings.sessions[:_BRIEF_ROWS]
    rows = [
        [
            session.title or session.id,
            amount(totals.tokens),
            cost_cell(totals),
            project_name(session.folder)[:20],
            session.short_id,
        ]
        for session, totals in shown
    ]
    columns = [Column("SESSION", True), _TOKENS, Column("≈COST"), Column("PROJECT", True), Column("ID", True, "dim")]
    if len(totals_by_harness(findings)) > 1:
        _add_client_column(columns, rows, [session.harness for session, _ in shown])
    yield Heading("The heaviest sessions")
    yield Table(columns, rows, links=[(session.id, "") for session, _ in shown])
    yield from _note_if_cut("The heaviest", len(shown), len(findings.sessions), "sessions")


def _note_if_cut(which: str, shown: int, count: int, things: str) -> Iterator[Block]:
    if shown < count:
        yield Sentence(f"{which} {shown} of {count:,} {things}; --full lists all.", "dim")


def _median(spread: SubagentStats) -> str:
    return f"{plural(spread.median_turns, 'turn')} and {amount(spread.median_tokens)} tokens"


def _top_subagents_sentence(spread: SubagentStats) -> Iterator[str]:
    if spread.subagent_count >= _ENOUGH_FOR_A_TOP:
        top, ten = percent(spread.top4_percent_share, 1), percent(spread.top10_share, 1)
        yield f"The top 4% of subagents took {top} of their tokens, the top ten {ten}."


def _totals_cells(totals: Totals, whole: Totals) -> list[str]:
    figures = [amount(totals.tokens), cost_cell(totals), percent(totals.tokens, whole.tokens), f"{totals.calls:,}"]
    return [*figures, *map(amount, (totals.cache_read, totals.cache_write, totals.output))]


def _bar_lengths(figures: Sequence[float]) -> list[float]:
    """Scales figures so that the largest is 1."""
    largest = max(figures) or 1
    return [figure / largest for figure in figures]


def _add_client_column(columns: list[Column], rows: list[list[str]], harnesses: list[str]) -> None:
    """Inserts a column of clients after the tokens and the cost."""
    columns.insert(3, Column("CLIENT", True, "dim"))
    for row, harness in zip(rows, harnesses, strict=True):
        row.insert(3, harness)


def _share(tokens: int, totals: Totals) -> str:
    return percent(tokens, totals.tokens, 2 if tokens * 100 < totals.tokens else 1)


def _day(time: int, year: bool = False) -> str:
    moment = datetime.fromtimestamp(time / SECOND)
    return f"{moment.day} {moment:%b}" + (f" {moment.year}" if year else "")
