"""Answers an inquiry about families that are already formed, by a second reading. It may run in a worker."""

from typing import Generic, NamedTuple

from tokwatch.core.report.families import Bundle
from tokwatch.core.report.forming import Answer, Details, Former, Inquiry
from tokwatch.core.report.selection import Selection, select
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.codec import encode


class Case(NamedTuple):
    family: str
    bundles: list[Bundle]
    spend: bytes | None  # None where the cache should have it


class Inquirer(NamedTuple, Generic[Answer]):
    inquiry: Inquiry[Answer]
    selection: Selection
    wanted: set[str] | None
    former: Former
    spend_shelf: str

    def answers(self, cases: list[Case]) -> list[tuple[str, bytes]]:
        """Packed, each with its family's name."""
        sources, cache, found = Sources(self.former.homes), self.former.cache, []
        spends = cache.load(self.spend_shelf, [case.family for case in cases]) if cache else {}
        for case in cases:
            details = Details(sources, case.bundles, {})
            for spend in self.former.spends(case.spend or spends.get(case.family), case.bundles):
                if (selected := select(spend, self.selection, self.wanted)).stretches:
                    found.append((case.family, encode(self.inquiry.answer(selected, details))))
        return found
