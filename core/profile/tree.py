"""Sums tokens and cost by what filled the context, for one session or many, and builds the profile tree from them."""

from array import array
from collections.abc import Callable, Iterable
from heapq import nlargest
from itertools import chain
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from tokwatch.core.model.fixes import LoadKind
from tokwatch.core.model.profile import START_UP, ProfilePart, ToolCallOrigin

Path = tuple[str, ...]  # a part's name, after those of the parts that it is in

WHOLE = "all"
INSTRUCTION_FILES, MCP_SERVERS, SKILLS, AGENT_TYPES = "instruction files", "MCP servers", "skills", "agent types"
MCP_PREFIX = "MCP "  # before a server's name, at the top level
ENOUGH = 2000  # tokens that an instruction file, or one result, is taken to need
LARGE = 2 * ENOUGH
SMALL = "\0"  # stands for the names that were let go to save memory
_SLOTS = 1 << 17  # names that share one can only make each other look larger, so no large name is missed
_MOST_SLOTS_NAMED = 2000
_LOAD_KINDS: dict[str, LoadKind] = {
    INSTRUCTION_FILES: "instructions",
    MCP_SERVERS: "mcp",
    SKILLS: "skill",
    AGENT_TYPES: "agent type",
}
_MOST_PARTS = 200


class LoadedItem(NamedTuple):
    """An instruction file, MCP server, skill or agent type that the client put in the context, used or not."""

    kind: LoadKind
    name: str  # an instruction file's is its path
    tokens: int  # tokens and cost are over all the calls that carried it
    cost: float | None
    size: int  # its tokens in one agent's context, on average
    agents: int  # that loaded it


class LargeResults(Struct, array_like=True, gc=False):
    """Totals for the results of one tool and target that were each LARGE tokens or more."""

    times: int = 0
    size: int = 0
    largest: int = 0
    tokens: int = 0  # over all the calls that carried them
    spare_tokens: int = 0  # spare is what was beyond ENOUGH each time
    spare_cost: float = 0

    def add(self, other: "LargeResults") -> None:
        self.times += other.times
        self.size += other.size
        self.largest = max(self.largest, other.largest)
        self.tokens += other.tokens
        self.spare_tokens += other.spare_tokens
        self.spare_cost += other.spare_cost


class Profile(NamedTuple):
    """What filled the context, as a tree of parts. The levels below its root are:

    start-up / "instruction files", "MCP servers", "skills" or "agent types" / a name
    a tool's name / a file's path, a command, or a subagent's description
    "MCP " and a server's name / one of its tools
    """

    tree: ProfilePart
    loaded: list[LoadedItem]  # the largest first. This and the next leave out what only one of several sessions had.
    large_results: dict[Path, LargeResults]  # by tool and target
    uses: set[tuple[LoadKind, str]]  # by name, of what is in no listing too
    unpriced_calls: int


class ProfileSum(Struct, array_like=True, gc=False):
    tokens: int = 0
    cost: float = 0
    times: int = 0
    size: int = 0
    large: LargeResults | None = None
    groups: int = 0  # of sessions that had it, in a profile of many

    def add(self, other: "ProfileSum") -> None:
        self.tokens += other.tokens
        self.cost += other.cost
        self.times += other.times
        self.size += other.size
        self.groups += other.groups
        if other.large:
            self.large = self.large or LargeResults()
            self.large.add(other.large)


class ProfileTally(Struct, array_like=True):
    sums: dict[Path, ProfileSum] = {}
    uses: set[tuple[LoadKind, str]] = set()  # servers called, skills invoked, and types dispatched
    unpriced_calls: int = 0
    groups: int = 0

    def at(self, path: Path) -> ProfileSum:
        found = self.sums.get(path)
        if found is None:
            found = self.sums[path] = ProfileSum()
        return found

    def profile(self, origins: dict[Path, tuple[str, ToolCallOrigin]] | None = None) -> Profile:
        """Builds the profile tree. `origins` gives the name and transcript location of each single-tool-call node."""
        carried = [(path, own) for path, own in self.sums.items() if own.tokens]
        tree = self._subtree((), carried, origins or {})
        recurring = [(path, own) for path, own in carried if own.groups >= min(self.groups, 2)]
        large = {path: own.large for path, own in recurring if own.large and len(path) > 1 and SMALL not in path}
        return Profile(tree, self._loaded_items(recurring), large, self.uses, self.unpriced_calls)

    def _loaded_items(self, carried: list[tuple[Path, ProfileSum]]) -> list[LoadedItem]:
        loads = [
            LoadedItem(
                kind, path[2], own.tokens, self._known_cost(own), own.size // max(own.times, 1), agents=own.times
            )
            for path, own in carried
            if len(path) == 3 and path[0] == START_UP and (kind := _LOAD_KINDS.get(path[1]))
        ]
        return sorted(loads, key=lambda load: (-load.tokens, load.name))

    def _subtree(
        self, path: Path, within: list[tuple[Path, ProfileSum]], origins: dict[Path, tuple[str, ToolCallOrigin]]
    ) -> ProfilePart:
        name, origin = origins.get(path) or (path[-1] if path else WHOLE, None)
        part, depth = self._sum_node(name, within), len(path)
        part.origin = origin
        if all(len(entry[0]) == depth for entry in within):
            return part
        groups: dict[str, list[tuple[Path, ProfileSum]]] = {}
        for entry in within:
            groups.setdefault(entry[0][depth] if len(entry[0]) > depth else "", []).append(entry)
        small = groups.pop(SMALL, [])
        sizes = {name: sum([own.tokens for _, own in group]) for name, group in groups.items()}
        names = sorted(sorted(groups), key=sizes.__getitem__, reverse=True)
        part.parts = [
            self._subtree((*path, name), groups[name], origins) if name else self._sum_node("the rest", groups[name])
            for name in names[:_MOST_PARTS]
        ]
        if (folded := names[_MOST_PARTS:]) or small:
            count = f"{len(folded) + 1}+" if small else len(folded)
            more = self._sum_node(f"{count} more", [*small, *(entry for name in folded for entry in groups[name])])
            more.is_fold = True
            part.parts.append(more)
        return part

    def _sum_node(self, name: str, entries: Iterable[tuple[Path, ProfileSum]]) -> ProfilePart:
        whole = ProfileSum()
        for _, own in entries:
            whole.add(own)
        return ProfilePart(name, whole.tokens, self._known_cost(whole), whole.times, whole.size)

    def _known_cost(self, own: ProfileSum) -> float | None:
        return None if self.unpriced_calls and not own.cost else max(own.cost, 0)


class _PackedEntry(Struct, array_like=True, gc=False):
    slot: int
    name: bytes  # most are never shown, and so are not decoded
    sum: ProfileSum


class PackedTally(Struct, array_like=True):
    always_shown: ProfileTally
    others: dict[Path, list[_PackedEntry]]  # by the part that they are in


def pack_tally(tally: ProfileTally) -> PackedTally:
    found = PackedTally(ProfileTally({}, tally.uses, tally.unpriced_calls), {})
    for path, own in tally.sums.items():
        own.groups = 1
        if len(path) == 1 or path[0] == START_UP:
            found.always_shown.sums[path] = own
        else:
            name = path[-1].encode()
            found.others.setdefault(path[:-1], []).append(_PackedEntry(crc32(name) % _SLOTS, name, own))
    return found


def sum_tallies(tallies: Callable[[], Iterable[PackedTally]]) -> ProfileTally:
    """Sums profile tallies, lumping the small entries together to bound memory. It calls `tallies` twice."""
    weights = array("q", [0]) * _SLOTS
    for tally in tallies():
        for each in chain.from_iterable(tally.others.values()):
            weights[each.slot] += each.sum.tokens
    largest = nlargest(_MOST_SLOTS_NAMED, filter(None, weights))
    least = largest[-1] if len(largest) == _MOST_SLOTS_NAMED else 0
    whole, large = ProfileTally(), ProfileTally()
    for tally in tallies():
        for path, shown in tally.always_shown.sums.items():
            whole.at(path).add(shown)
        whole.uses |= tally.always_shown.uses
        whole.unpriced_calls += tally.always_shown.unpriced_calls
        whole.groups += 1
        for parent, group in tally.others.items():
            small = whole.at((*parent, SMALL))
            for each in group:
                own = large.at((*parent, each.name.decode())) if weights[each.slot] >= least else small
                own.add(each.sum)
    for path, own in large.sums.items():  # some only shared a slot with a large name
        whole.at(path if own.tokens >= least else (*path[:-1], SMALL)).add(own)
    return whole
