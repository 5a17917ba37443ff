"""Suggestions that come from token counts alone, without the context profile, and the ranking of all suggestions."""

from collections import Counter
from collections.abc import Iterable, Mapping

from tokwatch.core.assess.restart import READING_BACK_IN, SETTLING_TURNS
from tokwatch.core.costs.prices import model_key
from tokwatch.core.costs.turns import EXPIRED, SUMMARY_TOKENS
from tokwatch.core.model.clients import ClientTraits
from tokwatch.core.model.fixes import Fix, Fixes
from tokwatch.core.model.profile import Suggestion
from tokwatch.core.model.totals import Totals
from tokwatch.core.suggestions.savings import (
    MAIN_THREAD,
    SEARCH_MODEL,
    SUBAGENTS,
    Proposal,
    SavingTrial,
    merge_trials,
    net_of_auto_compaction,
)
from tokwatch.core.words import HOUR, amount, plural

# A small share of the whole has to be a good sum. A large share may be a small one, as in a single short session.
_SMALL_SHARE, _GOOD_COST, _GOOD_TOKENS = 0.01, 1.0, 2_000_000
_LARGE_SHARE, _LEAST_COST, _LEAST_TOKENS = 0.05, 0.25, 25_000
_LASTING_KINDS = ("instructions", "unused-server", "unused-skill", "unused-agent", "large-result")
_NEARLY_AS_GOOD = 0.75


def is_worthwhile(suggestion: Suggestion, whole: Totals) -> bool:
    """Whether a suggestion saves enough to be shown, both as a sum and as a share of the whole."""
    share, cost, tokens = _share_saved(suggestion, whole), suggestion.cost, suggestion.tokens
    if share < _SMALL_SHARE:
        return False
    if (tokens >= _GOOD_TOKENS) if cost is None else (cost >= _GOOD_COST):
        return True
    # Tokens that are only read again are cheap, so a large share of them may be a smaller share of the cost.
    is_large = share >= _LARGE_SHARE or (share >= _LARGE_SHARE / 2 and tokens >= _LARGE_SHARE * whole.tokens)
    # A file or a server will be there in later sessions too, so a small sum is enough for it.
    counts_by_tokens = cost is None or suggestion.kind in _LASTING_KINDS
    return is_large and ((counts_by_tokens and tokens >= _LEAST_TOKENS) or (cost or 0) >= _LEAST_COST)


def ranked(suggestions: Iterable[Suggestion], whole: Totals) -> list[Suggestion]:
    """The worthwhile suggestions, with the largest saving first."""
    worthwhile = [each for each in suggestions if is_worthwhile(each, whole)]
    return sorted(worthwhile, key=lambda each: (-_share_saved(each, whole), each.kind, each.subject))


def _share_saved(suggestion: Suggestion, whole: Totals) -> float:
    if suggestion.cost is not None and whole.cost:
        return suggestion.cost / whole.cost
    return suggestion.tokens / whole.tokens if whole.tokens else 0


_RESTART_COST = f"{amount(READING_BACK_IN)} read back in and {SETTLING_TURNS} more turns"
_HABITS = {
    "model changed": "Choose the model before the first prompt, or switch right after {clear}.",
    "effort changed": "Choose the effort before the first prompt, or change it right after {clear}.",
    "tools changed": "Connect MCP servers and plugins before the first prompt, or right after {clear}.",
    "system prompt changed": "After you upgrade {name} or change its output style, begin with {clear}, not a resume.",
    EXPIRED: "Before a long break, press h in tokwatch for a hand-over note; come back with {clear} and paste it.",
}


def from_figures(
    by_group: list[list[SavingTrial]], clients: Mapping[ClientTraits, Fixes], whole: Totals
) -> list[Suggestion]:
    """Turns simulated savings into ranked suggestions, each worded for the client that it concerns.

    `by_group` has each session group's simulations. Given several groups, a change must help at least two.
    """
    helped = Counter(each.change for own in by_group for each in own if (each.cost or each.tokens) > 0)
    found, trials = [], merge_trials(each for own in by_group for each in own)
    for client, fixes in clients.items():
        own = [trial for trial in trials if trial.change.harness == client.harness]
        own = net_of_auto_compaction(own, fixes.auto_compaction())
        candidates = {trial.change: _suggestion_for(trial, client, fixes) for trial in _without_old_lifetimes(own)}
        recurring = {change: each for change, each in candidates.items() if helped[change] >= min(len(by_group), 2)}
        worthwhile = {change: each for change, each in recurring.items() if each and is_worthwhile(each, whole)}
        found += _without_overlap(_mildest_values(worthwhile))
    return ranked(found, whole)


def _without_old_lifetimes(trials: list[SavingTrial]) -> list[SavingTrial]:
    """Keeps the newest cache-lifetime trial for the main thread and for subagents: the setting may have changed."""
    lifetimes = sorted((each for each in trials if each.change.kind == "cache-lifetime"), key=lambda each: each.last)
    latest = {trial.change.subject: trial for trial in lifetimes}
    return [*(trial for trial in trials if trial.change.kind != "cache-lifetime"), *latest.values()]


def _amount_saved(suggestion: Suggestion) -> float:
    return suggestion.cost or suggestion.tokens


def _mildest_values(suggestions: Mapping[Proposal, Suggestion]) -> dict[Proposal, Suggestion]:
    """For each setting, keeps the highest limit that saves nearly as much as the best, as lower ones lose detail."""
    by_setting: dict[Proposal, list[Proposal]] = {}
    for change in sorted(suggestions, reverse=True):
        by_setting.setdefault(change._replace(value=0), []).append(change)
    chosen = []
    for changes in by_setting.values():
        enough = _NEARLY_AS_GOOD * max(_amount_saved(suggestions[change]) for change in changes)
        chosen.append(next(change for change in changes if _amount_saved(suggestions[change]) >= enough))
    return {change: suggestions[change] for change in chosen}


def _without_overlap(suggestions: Mapping[Proposal, Suggestion]) -> list[Suggestion]:
    """Keeps only the best of the suggestions to compact or restart, as they would all save the same tokens."""
    keeps_cache_longer = any(change.subject == MAIN_THREAD and change.value == HOUR for change in suggestions)
    cuts, others = [], []
    for change, suggestion in suggestions.items():
        is_after_a_break = change.kind == "rebuilds" and change.subject == EXPIRED
        if not is_after_a_break and change.kind not in ("compaction-window", "restart"):
            others.append(suggestion)
        elif not (is_after_a_break and keeps_cache_longer):
            cuts.append(suggestion)
    # A setting is less trouble than a habit, so it need only be nearly as good.
    cuts.sort(key=lambda each: _amount_saved(each) * (1 if each.kind == "compaction-window" else _NEARLY_AS_GOOD))
    return others + cuts[-1:]


def _suggestion_for(trial: SavingTrial, client: ClientTraits, fixes: Fixes) -> Suggestion | None:
    """Turns a simulated saving into a worded suggestion. Returns None if the client cannot make that change."""
    _, kind, subject, value = trial.change
    match kind:
        case "cache-lifetime":
            message, fix = _cache_lifetime_message(trial), fixes.cache_lifetime(value, subject == SUBAGENTS)
            subject = f"cache lifetime of the {subject}"
        case "compaction-window":
            subject, fix = f"compaction at {amount(value)}", fixes.compact_at(value)
            message = (
                f"{plural(trial.agents, 'session')} passed {amount(value)} of context, up to {amount(trial.most)}. "
                f"Replayed with {plural(trial.times, 'compaction')} there, each taken to cost a summary of "
                f"{amount(SUMMARY_TOKENS)}, {_RESTART_COST}."
            )
        case "restart":
            subject = f"{client.clear} when it is due"
            message = (
                f"A restart was due {plural(trial.times, 'time')} in {plural(trial.agents, 'session')}, whose context "
                f"reached {amount(trial.most)}. Replayed with each one taken to cost {_RESTART_COST}."
            )
            fix = Fix(
                f"When tokwatch advises it, press h for a hand-over note, then {client.clear} and paste the note."
            )
        case "turn-cap":
            message = (
                f"{plural(trial.agents, '{subject} agent')} ran past {value} turns, up to {trial.most}. Replayed "
                f"with a fresh agent taking over every {value} turns, each taken to cost {_RESTART_COST}."
            )
            fix = fixes.turn_cap(subject, value) or fixes.add_instruction(
                f"Give each {subject} agent a task that fits in {value} turns; split larger ones."
            )
        case "search-model":
            message = (
                f"{plural(trial.agents, '{subject} agent')} searched for {plural(trial.times, 'turn')} "
                f"on a top-priced model. Repriced at {model_key(SEARCH_MODEL)}, assuming the same tokens."
            )
            fix = fixes.search_model(subject, SEARCH_MODEL)
        case "rebuilds":
            message = (
                f"Up to {amount(trial.most)} of context was sent again {plural(trial.times, 'time')} ({{subject}}). "
            )
            if subject == EXPIRED:
                message += f"Counts only what was beyond a fresh start, with {amount(READING_BACK_IN)} read back in."
            else:
                message += "Counts what that cost beyond reading it from the cache."
            fix = Fix(_HABITS[subject].format(clear=client.clear, name=client.name)) if subject in _HABITS else None
    return Suggestion(kind, subject, max(trial.tokens, 0), trial.cost or None, message, fix) if fix else None


def _cache_lifetime_message(trial: SavingTrial) -> str:
    who, pauses = trial.change.subject, f"{plural(trial.times, 'pause')} of 5 to 60 minutes"
    if trial.change.value == HOUR:
        return (
            f"The {who} lost the cache in {pauses}. Replayed on those pauses with a cache that lasts an hour, "
            "less its dearer writes."
        )
    return (
        f"The {who} paid for a cache that lasts an hour, and needed it for {pauses}. Replayed on the real pauses "
        "with one that lasts 5 minutes, less what it would have rebuilt there and on each first turn."
    )
