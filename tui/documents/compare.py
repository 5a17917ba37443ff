"""What `compare --json` prints."""

from collections import Counter

from tokwatch.core.report.compare import PeriodSide, RunSide
from tokwatch.core.words import iso_time
from tokwatch.tui.documents.common import SCHEMA, Document, totals_document


def compare_document(sides: list[RunSide]) -> Document:
    return {"schema": SCHEMA, "sides": [_run_side_document(side, sides[0]) for side in sides]}


def periods_document(sides: list[PeriodSide]) -> Document:
    return {"schema": SCHEMA, "periods": [_period_document(side, sides[0]) for side in sides]}


def _period_document(side: PeriodSide, first: PeriodSide) -> Document:
    return {
        "name": side.name,
        "start": iso_time(side.period.start),
        "end": iso_time(side.period.end),
        "totals": totals_document(side.totals),
        "measures": {
            name: None if value is None else {"value": round(value, 8), "ratio": side.ratio(first, name)}
            for name, value in side.measures.items()
        },
    }


def _run_side_document(side: RunSide, first: RunSide) -> Document:
    return {
        "name": side.name,
        "harnesses": [traits.harness for traits in side.clients],
        "run_count": len(side.runs),
        "measures": {
            name: measure and measure._asdict() | {"ratio": side.ratio(first, name)}
            for name, measure in side.measures.items()
        },
        "controller_models": _model_documents(side.controller_models),
        "subagent_models": _model_documents(side.subagent_models),
        "runs": [
            {"session_id": run.id, "harness": run.traits.harness, "totals": totals_document(run.totals)}
            for run in side.runs
        ],
    }


def _model_documents(counts: Counter[tuple[str, str]]) -> list[Document]:
    return [
        {"model": model, "effort": effort or None, "agents": count} for (model, effort), count in counts.most_common()
    ]
