"""Which session to watch, from what the user typed and where they are."""

import codecs
import os
from typing import NamedTuple

from tokwatch.core.claude import layout
from tokwatch.core.claude.sidecars import is_safe_id
from tokwatch.core.errors import UserError, refuse_unreadable
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.places import absolute
from tokwatch.core.read.reader import glance
from tokwatch.core.words import clean

NEWEST_ON_DISK = "newest on disk"
_CANDIDATES_NAMED = 3


class Target(NamedTuple):
    """What the user asked for. With nothing set, the best session for the current folder."""

    session: str = ""
    file: str = ""  # a transcript or a headless log, which may be anywhere
    folder: str = ""  # a project's folder: only its sessions will do
    every_live: bool = False
    cwd: str = ""


class Choice(NamedTuple):
    session: str
    reason: str
    in_folder: str = ""  # the folder that it was chosen for


def resolve(argument: str | None, catalog: Catalog, cwd: str) -> Target:
    if not argument:
        return Target(cwd=cwd)
    path = os.path.realpath(absolute(argument))
    if os.path.isfile(path):
        return target_of_file(path)
    known = {*catalog.transcripts(), *catalog.clients, *(name for p in catalog.projects.values() for name in p.folders)}
    known.discard("memory")
    typed = argument.strip().lower()
    matches = [name for name in known if name.lower() == typed] or [n for n in known if n.lower().startswith(typed)]
    if os.path.isdir(path) and typed not in matches:
        if os.path.isdir(layout.agents_folder(path)):
            return Target(session=clean(os.path.basename(path)), file=f"{path}.jsonl")
        return Target(folder=path)
    if len(matches) > 1:
        named = ", ".join(sorted(matches)[:_CANDIDATES_NAMED]) + ", …" * (len(matches) > _CANDIDATES_NAMED)
        raise UserError(f"{argument!r} matches {len(matches)} sessions ({named}); type more of the id")
    if not matches:
        for source in (source for project in catalog.projects.values() for source in project.flat_agents):
            opening = catalog.glance(source.path, "agent").opening  # all that is left of some old sessions
            if opening and opening.session.lower().startswith(typed):
                return target_of_file(source.path)
        refuse_if_unreadable(catalog)
        raise UserError(f"no session id, file or folder matches {argument!r}; looked in {catalog.claude_dir}")
    return Target(session=matches[0])


def target_of_file(path: str) -> Target:
    """A subagent's transcript stands for its session."""
    try:
        with open(path, "rb") as file:
            if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # as Windows PowerShell redirects output
                raise UserError(f"{path} is UTF-16 text; save it as UTF-8")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    folder, name = os.path.split(path)
    for above in layout.ancestors(folder):
        session_folder = os.path.dirname(above)
        if above == layout.agents_folder(session_folder) and name.startswith("agent-"):
            return Target(session=clean(os.path.basename(session_folder)), file=f"{session_folder}.jsonl")
    digest = glance(path)
    named = clean(digest.opening.session) if digest.opening else ""
    in_a_project = os.path.basename(os.path.dirname(folder)) == layout.projects_folder("")
    if name.startswith("agent-") and is_safe_id(named):
        return Target(session=named, file=layout.transcript_path(folder, named))
    if in_a_project and name.endswith(".jsonl"):
        return Target(session=clean(name.removesuffix(".jsonl")), file=path)
    if not (digest.opening or digest.answers):
        raise UserError(f"{path} is neither a Claude Code transcript nor a stream-json log")
    return Target(session=named if is_safe_id(named) else clean(name.removesuffix(".jsonl")), file=path)


def refuse_if_unreadable(catalog: Catalog) -> None:
    problems = catalog.unreadable | {k: v for p in catalog.projects.values() for k, v in p.unreadable.items()}
    refuse_unreadable(problems)


def choose(target: Target, catalog: Catalog, live: list[str]) -> Choice | None:
    """`live` is newest first."""
    for folder in [target.folder] if target.folder else layout.ancestors(target.cwd):
        if session := next(iter(of_folder(live, folder, catalog)), None):
            here = folder in (target.folder, target.cwd)
            return Choice(session, "live in this folder" if here else f"live in {layout.project_name(folder)}", folder)
    if live and not target.folder:
        return Choice(live[0], "newest live session")
    on_disk = [session for _, session, transcript in catalog.last_active_first() if transcript]
    if target.folder:
        on_disk = of_folder(on_disk, target.folder, catalog)
    transcripts = catalog.transcripts()
    used = (session for session in on_disk if catalog.glance(transcripts[session]).opening)  # some files stay empty
    return Choice(next(used, on_disk[0]), NEWEST_ON_DISK, target.folder) if on_disk else None


def of_folder(sessions: list[str], folder: str, catalog: Catalog) -> list[str]:
    """Those that belong to a working folder or its worktrees, or to a folder under `projects`."""
    if not sessions:
        return []
    checkout = layout.main_checkout(folder)
    projects = [path for path in catalog.projects if os.path.realpath(path) == folder] if "projects" in folder else []
    projects += catalog.family(layout.project_family(layout.slug(checkout))) + catalog.family(layout.slug(folder))
    transcripts = catalog.transcripts(projects)

    def belongs(session: str) -> bool:
        for client in catalog.clients.get(session, ()):
            if layout.main_checkout(client.cwd) == checkout:
                return True
        if session not in transcripts:
            return False
        # Folder names are lossy: `a-b` and `a/b` share one. Only a live choice is worth a look inside.
        cwd = catalog.glance(transcripts[session]).cwd if len(sessions) < 50 else ""
        return layout.slug(cwd) != layout.slug(folder) or os.path.normcase(cwd) == os.path.normcase(folder)

    return [session for session in sessions if belongs(session)]
