"""A question whose answer takes a second, detailed reading of a family's streams. It may run in a worker."""

from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple

from tokwatch.core.model.streams import Stream
from tokwatch.core.report.families import Bundle
from tokwatch.core.report.forming import Answer, Former
from tokwatch.core.report.selection import Selected, Selection, select
from tokwatch.core.report.spend import Spend
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.codec import decode, encode, storable


class Inquiry(NamedTuple, Generic[Answer]):
    name: str  # all that the answer depends on besides the streams
    answer: Callable[[Selected, Mapping[str, Stream], Sources], Answer]  # the streams are by their storable ids
    shape: type[Answer]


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
            streams = {storable(stream.id): stream for bundle in case.bundles for stream in bundle.streams}
            packed = case.spend or spends.get(case.family)
            for content in [packed] if packed else [formed.spend for formed in self.former.form(None, case.bundles)]:
                if (selected := select(decode(content, Spend), self.selection, self.wanted)).stretches:
                    found.append((case.family, encode(self.inquiry.answer(selected, streams, sources))))
        return found
