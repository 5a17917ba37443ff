"""What `compare --json` prints."""

from collections import Counter

from tokwatch.core.report.compare import Side, ratio
from tokwatch.tui.documents.common import SCHEMA, Document, totals_document


def compare_document(sides: list[Side]) -> Document:
    return {"schema": SCHEMA, "sides": [_side(side, sides[0]) for side in sides]}


def _side(side: Side, first: Side) -> Document:
    return {
        "name": side.name,
        "harnesses": [traits.harness for traits in side.clients],
        "run_count": len(side.runs),
        "measures": {
            name: measure and measure._asdict() | {"ratio": ratio(side, first, name)}
            for name, measure in side.measures.items()
        },
        "controller_models": _models(side.controller_models),
        "subagent_models": _models(side.subagent_models),
        "runs": [
            {"session_id": run.id, "harness": run.traits.harness, "totals": totals_document(run.totals)}
            for run in side.runs
        ],
    }


def _models(counts: Counter[tuple[str, str]]) -> list[Document]:
    return [
        {"model": model, "effort": effort or None, "agents": count} for (model, effort), count in counts.most_common()
    ]
