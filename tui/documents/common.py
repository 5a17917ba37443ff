"""Builders that the `--json` outputs share. Scripts rely on the field names, so those must not change."""

from typing import Any

from tokwatch.core.model.figures import Overhead
from tokwatch.core.model.totals import Totals
from tokwatch.core.words import clean

Document = dict[str, Any]

SCHEMA = 1


def totals_document(totals: Totals) -> Document:
    return {
        "calls": totals.calls,
        "input": totals.input,
        "cache_write": totals.cache_write,
        "cache_read": totals.cache_read,
        "output": totals.output,
        "cost_usd": rounded_usd(totals.cost),
        "partly_priced": totals.partly_priced,
        "unpriced_calls": totals.unpriced_calls,
    }


def rounded_usd(cost: float | None) -> float | None:
    return None if cost is None else round(cost, 8)


def unreadable_files_document(unreadable: dict[str, str]) -> list[Document]:
    return [{"path": clean(path, len(path)), "reason": reason} for path, reason in unreadable.items()]


def overhead_document(overhead: Overhead) -> Document:
    return {"paid_again": overhead.paid_again, "reread": overhead.reread, "cost_usd": rounded_usd(overhead.cost)}


def spent_document(spent: Totals) -> Document:
    return {"tokens": spent.tokens, "cost_usd": rounded_usd(spent.cost)}
