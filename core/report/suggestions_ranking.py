"""Which suggestions are worth a reader's time, and in what order."""

from collections.abc import Iterable

from tokwatch.core.model.profile import Suggestion
from tokwatch.core.model.totals import Totals

# A small share of the whole has to be a good sum. A large share may be a small one, as in a single short session.
_SMALL_SHARE, _GOOD_COST, _GOOD_TOKENS = 0.01, 1.0, 2_000_000
_LARGE_SHARE, _LEAST_COST, _LEAST_TOKENS = 0.05, 0.25, 25_000
_ABOUT_A_THING = ("instructions", "unused-server", "unused-skill", "unused-agent", "large-result")


def is_worthwhile(suggestion: Suggestion, whole: Totals) -> bool:
    share, cost, tokens = _share(suggestion, whole), suggestion.cost, suggestion.tokens
    if share < _SMALL_SHARE:
        return False
    if (tokens >= _GOOD_TOKENS) if cost is None else (cost >= _GOOD_COST):
        return True
    # Tokens that are only read again are cheap, so a large share of them may be a smaller share of the cost.
    is_large = share >= _LARGE_SHARE or (share >= _LARGE_SHARE / 2 and tokens >= _LARGE_SHARE * whole.tokens)
    # A file or a server will be there in later sessions too, so a small sum is enough for it.
    counts_by_tokens = cost is None or suggestion.kind in _ABOUT_A_THING
    return is_large and ((counts_by_tokens and tokens >= _LEAST_TOKENS) or (cost or 0) >= _LEAST_COST)


def ranked(suggestions: Iterable[Suggestion], whole: Totals) -> list[Suggestion]:
    worthwhile = [each for each in suggestions if is_worthwhile(each, whole)]
    return sorted(worthwhile, key=lambda each: (-_share(each, whole), each.kind, each.subject))


def _share(suggestion: Suggestion, whole: Totals) -> float:
    if suggestion.cost is not None and whole.cost:
        return suggestion.cost / whole.cost
    return suggestion.tokens / whole.tokens if whole.tokens else 0
