"""A profile as JSON, and as folded stacks for flame-graph viewers."""

from collections.abc import Iterator

from tokwatch.core.model.profile import ProfilePart, Suggestion
from tokwatch.tui.documents.common import SCHEMA, Document, rounded_usd


def profile_document(tree: ProfilePart, suggestions: list[Suggestion], unpriced_calls: int) -> Document:
    return {
        "schema": SCHEMA,
        "tokens": tree.tokens,
        "cost_usd": rounded_usd(tree.cost),
        "unpriced_calls": unpriced_calls,
        "parts": [_part_document(part) for part in tree.parts],
        "suggestions": [suggestion_document(suggestion) for suggestion in suggestions],
    }


def _part_document(part: ProfilePart) -> Document:
    return {
        "name": part.name,
        "tokens": part.tokens,
        "cost_usd": rounded_usd(part.cost),
        "times": part.times,
        "size": part.size,
        "parts": [_part_document(each) for each in part.parts],
    }


def suggestion_document(suggestion: Suggestion) -> Document:
    return {
        "kind": suggestion.kind,
        "subject": suggestion.subject,
        "tokens": suggestion.tokens,
        "cost_usd": rounded_usd(suggestion.cost),
        "message": suggestion.message,
        "fix": str(suggestion.fix),
    }


def folded_stacks(whole: ProfilePart, above: str = "") -> Iterator[str]:
    """Yields "parent;child tokens" for each profile leaf, for flame-graph viewers. A name's ; becomes a comma."""
    for part in whole.parts:
        stack = above + " ".join(part.name.replace(";", ",").split())
        if part.parts:
            yield from folded_stacks(part, f"{stack};")
        else:
            yield f"{stack} {part.tokens}\n"
