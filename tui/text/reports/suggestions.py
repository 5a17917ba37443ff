"""Formats cost-saving suggestions: what to change, what it would have saved, the evidence, and a setting to paste."""

from collections.abc import Sequence

from tokwatch.core.model.profile import Suggestion
from tokwatch.core.words import amount, estimate
from tokwatch.tui.text.kit.blocks import Block, CodeBlock, Heading, NumberedItem, PhraseRow, Sentence
from tokwatch.tui.text.kit.spans import fit

_LONGEST_TARGET = 60
_TITLES = {
    "runaway": "Catch runaways: {}",
    "cache-lifetime": "Change the {}",
    "compaction-window": "Set {}",
    "turn-cap": "Cap the turns of {}",
    "search-model": "Run {} on a cheaper model",
    "rebuilds": "Avoid cache rebuilds: {}",
    "instructions": "Shorten {}",
    "unused-server": "Switch off the MCP server {}",
    "unused-skill": "Hide unused skills: {}",
    "unused-agent": "Hide unused agent types: {}",
    "large-result": "Take in less of {}",
}


def suggestion_blocks(suggestions: Sequence[Suggestion]) -> list[Block]:
    entries = [NumberedItem(number, _title(each), _body(each)) for number, each in enumerate(suggestions, 1)]
    return [Heading("What to change"), *entries] if entries else []


def _title(suggestion: Suggestion) -> str:
    kind, subject = suggestion.kind, suggestion.subject
    return _TITLES.get(kind, "{}").format(shortened(subject, _LONGEST_TARGET) if kind == "large-result" else subject)


def _body(suggestion: Suggestion) -> list[Block]:
    figures = [] if suggestion.cost is None else [estimate(suggestion.cost)]
    if suggestion.tokens:
        figures.append(f"{'and ' if figures else ''}≈{amount(suggestion.tokens)} tokens")
    saving = PhraseRow([("Would have saved", ""), *((figure, "good") for figure in figures)], separator=(" ", ""))
    blocks: list[Block] = [saving, Sentence(suggestion.message, "dim"), Sentence(suggestion.fix.instruction)]
    return [*blocks, CodeBlock(suggestion.fix.to_paste)] if suggestion.fix.to_paste else blocks


def shortened(name: str, width: int) -> str:
    """Cuts a name to a width. A path keeps its end, and anything else its start."""
    is_path = name.startswith(("/", "~", "\\")) or name[1:3] in (":\\", ":/")
    return fit(name[::-1], width)[::-1] if is_path else fit(name, width)
