"""Everything on disk. A question is answered for each family, and the answer kept until one of its files changes."""

import pickle
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from tokwatch.core.claude.layout import Listing
from tokwatch.core.claude.sidecars import read_registry
from tokwatch.core.errors import UserError, refuse_unreadable
from tokwatch.core.history.families import Family, Flaws, tied_together
from tokwatch.core.history.reading import Bundle, Present, Reading, bundles_of
from tokwatch.core.history.selection import Selected, Selection, sessions_of_project
from tokwatch.core.read.cache import Cache
from tokwatch.core.read.store import BYTES_WORTH_A_POOL, Progress, Store

Answer = TypeVar("Answer")

_MOST_ANSWERS_KEPT = 12
_FEWEST_SHARES = 4  # where one session is most of the data, the store's workers share out its files instead


class Archive:
    def __init__(self, claude_dirs: list[str], store: Store, now: int, progress: Progress | None = None) -> None:
        self._claude_dirs, self._store, self._progress = claude_dirs, store, progress
        self._listing, self._present = Listing(), Present(now, {})
        for claude_dir in claude_dirs:
            for project in self._listing.projects(claude_dir):
                self._listing.add_project(project)
            for client in filter(None, read_registry(claude_dir).values()):
                self._present.clients.setdefault(client.session, []).append(client)
        self._bundles = bundles_of(self._listing.sources)
        self._reading = Reading(store, self._present, progress)
        known: list[Family] = (store.cache.load_note(repr(claude_dirs)) if store.cache else None) or []
        self._families = list(filter(self._still_stands, known))
        self._has_news = len(self._families) < len(known)
        if store.cache and store.cache.forget_deleted([source.path for source in self._listing.sources]):
            self._has_news = True

    @property
    def flaws(self) -> Flaws:
        return Flaws(*map(sum, zip(*(family.flaws for family in self._families), strict=True)))

    @property
    def unreadable(self) -> dict[str, str]:
        files = {path: reason for family in self._families for path, reason in family.unreadable.items()}
        return self._listing.unreadable | files | self._store.unreadable

    def ask(self, question: str, selection: Selection, answer: Callable[[Selected], Answer]) -> list[Answer]:
        """`question` names all that the answer depends on besides the files. If it is empty, no answer is kept."""
        self._add_new_families(question, answer)
        families = [family for family in self._families if family.first_call]
        if not families:
            self._save()
            refuse_unreadable(self.unreadable)
            raise UserError(self._why_nothing())
        members = [member for family in families for member in family.members]
        wanted = sessions_of_project(members, selection.project) if selection.project else {m.id for m in members}
        chosen: list[tuple[Family, str]] = []
        for family in families:
            inside = [member.id in wanted for member in family.members]
            if any(inside) and family.first_call < selection.until and family.last_call >= selection.since:
                chosen.append((family, question if all(inside) and selection.covers(family) else ""))
        self._reading.read(self._bundles_of(family for family, kept_as in chosen if kept_as not in family.answers))
        answers: list[Answer] = []
        for family, kept_as in chosen:
            if kept_as in family.answers:
                answers.append(pickle.loads(family.answers[kept_as]))
            elif (selected := self._reading.select(family, selection, wanted)).stretches:
                answers.append(answer(selected))
                if kept_as:
                    _keep(family, kept_as, answers[-1])
                    self._has_news = True
        self._save()
        if not answers:
            raise UserError(f"no calls{selection}")
        return answers

    def _still_stands(self, family: Family) -> bool:
        bundles = self._bundles
        is_unchanged = all(
            name in bundles and bundles[name].fingerprint == old for name, old in family.fingerprints.items()
        )
        # A file that could not be read may be readable now, with no change to its stamp.
        return is_unchanged and not family.unreadable and family.live == self._present.live(family.members)

    def _bundles_of(self, families: Iterable[Family]) -> list[Bundle]:
        return [self._bundles[name] for family in families for name in family.fingerprints]

    def _outside(self, families: list[Family]) -> list[Bundle]:
        inside = {name for family in families for name in family.fingerprints}
        return [self._bundles[name] for name in sorted(self._bundles.keys() - inside)]

    def _add_new_families(self, question: str, answer: Callable[[Selected], object]) -> None:
        if not (bundles := self._outside(self._families)):
            return
        families = self._families + self._from_workers(bundles, question, answer)
        families += self._reading.families(self._outside(families))
        # Each of those was formed in ignorance of the others. Any that turn out to be tied are formed again as one.
        groups = [[families[index] for index in tied] for tied in tied_together([family.ties for family in families])]
        families = [group[0] for group in groups if len(group) == 1]
        families += self._reading.families(self._outside(families))
        self._families, self._has_news = sorted(families, key=lambda family: min(family.fingerprints)), True

    def _from_workers(self, bundles: list[Bundle], question: str, answer: Callable[[Selected], object]) -> list[Family]:
        sizes = {bundle: bundle.size for bundle in bundles}
        total, done = sum(sizes.values()), 0
        if not self._store.parallel or total < max(BYTES_WORTH_A_POOL, _FEWEST_SHARES * max(sizes.values())):
            return []
        from tokwatch.core.read.pool import in_parallel  # multiprocessing is slow to import

        families = []
        for batch, found in in_parallel(partial(_work_out, self._store.cache, self._present, question, answer), sizes):
            families += found
            done += sum(bundle.size for bundle in batch)
            if self._progress:
                self._progress(done, total)
        return families

    def _save(self) -> None:
        self._store.save()
        if self._store.cache and self._has_news:
            self._store.cache.save_note(repr(self._claude_dirs), self._families)
        self._has_news = False

    def _why_nothing(self) -> str:
        if self.flaws.unreadable_replies:
            return "no reply has usage that tokwatch can read; the format may have changed, so update tokwatch"
        return f"no Claude Code calls in {', '.join(self._claude_dirs)}; try --claude-dir"


def _work_out(
    cache: Cache | None, present: Present, question: str, answer: Callable[[Selected], object], bundles: list[Bundle]
) -> list[Family]:
    """A worker's share. Its digests go straight to the cache, and only the families come back."""
    store = Store(cache)
    reading = Reading(store, present)
    families = reading.families(bundles)
    for family in families if question else ():
        if (selected := reading.select(family, Selection())).stretches:
            _keep(family, question, answer(selected))
    store.save()
    return families


def _keep(family: Family, question: str, answer: object) -> None:
    if len(family.answers) >= _MOST_ANSWERS_KEPT:
        del family.answers[next(iter(family.answers))]
    family.answers[question] = pickle.dumps(answer, pickle.HIGHEST_PROTOCOL)
