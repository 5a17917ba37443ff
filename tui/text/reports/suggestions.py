"""Suggestions as text: the thing and its saving, the evidence, and what to paste."""

from collections.abc import Sequence

from tokwatch.core.model.profile import Suggestion
from tokwatch.core.words import amount, estimate
from tokwatch.tui.text.kit import markdown
from tokwatch.tui.text.kit.spans import BLANK, Line, fit, flow, heading, plain, wrap

_HEADING = "What to change"
_LONGEST_TARGET = 60
_TITLES = {
    "cache-lifetime": "Change the {}",
    "compaction-window": "Set {}",
    "turn-cap": "Cap the turns of {}",
    "search-model": "Run {} on a cheaper model",
    "rebuilds": "Avoid cache rebuilds: {}",
    "upgrade": "Start-up grew with {}",
    "instructions": "Shorten {}",
    "unused-server": "Switch off the MCP server {}",
    "unused-skill": "Hide unused skills: {}",
    "unused-agent": "Hide unused agent types: {}",
    "large-result": "Take in less of {}",
}


def suggestion_section(suggestions: Sequence[Suggestion], width: int) -> list[Line]:
    return [BLANK, heading(_HEADING, width), *suggestion_lines(suggestions, width)] if suggestions else []


def suggestion_paragraphs(suggestions: Sequence[Suggestion]) -> list[str]:
    """The same in Markdown."""
    paragraphs = [f"## {_HEADING}"] if suggestions else []
    for suggestion in suggestions:
        where, _, to_paste = suggestion.fix.partition("\n")
        saving = " ".join(map(plain, _saving(suggestion)))
        paragraphs.append(f"### {markdown.escaped(_title(suggestion))}")
        paragraphs += [markdown.escaped(f"{saving}. {suggestion.message}"), markdown.escaped(where)]
        if to_paste:
            paragraphs.append("\n".join(markdown.code_block(to_paste)))
    return paragraphs


def suggestion_lines(suggestions: Sequence[Suggestion], width: int) -> list[Line]:
    lines: list[Line] = []
    for number, suggestion in enumerate(suggestions, 1):
        if lines:
            lines.append(BLANK)
        lead = f"{number}. "
        indent = (" " * len(lead), "")
        where, *to_paste = suggestion.fix.split("\n")
        lines += wrap(_title(suggestion), width, "bold", (lead, "bold"))
        lines += [[indent, *line] for line in flow(_saving(suggestion), (" ", ""), width - len(lead))]
        lines += wrap(suggestion.message, width, "dim", indent)
        lines += wrap(where, width, "", indent)
        lines += [line for text in to_paste for line in wrap(text, width, "accent", (f"{indent[0]}  ", ""))]
    return lines


def shortened(name: str, width: int) -> str:
    """A path keeps its end."""
    is_path = name.startswith(("/", "~", "\\")) or name[1:3] in (":\\", ":/")
    return fit(name[::-1], width)[::-1] if is_path else fit(name, width)


def _title(suggestion: Suggestion) -> str:
    subject = (
        shortened(suggestion.subject, _LONGEST_TARGET) if suggestion.kind == "large-result" else suggestion.subject
    )
    return _TITLES.get(suggestion.kind, "{}").format(subject)


def _saving(suggestion: Suggestion) -> list[Line]:
    figures = [] if suggestion.cost is None else [estimate(suggestion.cost)]
    if suggestion.tokens:
        figures.append(f"{'and ' if figures else ''}≈{amount(suggestion.tokens)} tokens")
    lead = "The rise took" if suggestion.kind == "upgrade" else "Would have saved"
    return [[(lead, "")], *([(figure, "good")] for figure in figures)]
