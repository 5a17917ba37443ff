"""Whether a session is live."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.words import MINUTE

QUIET_LIMIT = 10 * MINUTE


class SessionLiveness(NamedTuple):
    live: bool
    client: ClientProcess | None = None  # only one that is, or may be, running
    live_elsewhere: frozenset[str] = frozenset()  # other live sessions, in which an agent of this one may go on


def presence(clients: Sequence[ClientProcess], last_active: int, exited: bool, now: int) -> SessionLiveness:
    """Decides whether a session is live, from the processes that claim it, its last write and its logged exit."""
    # A start in the future means that the clock was set back, so it says nothing about what ran before this client.
    clients = [replace(client, started=0) if client.started > now + MINUTE else client for client in clients]
    clients.sort(key=lambda client: -client.started)
    if alive := [client for client in clients if client.running]:
        # With two clients on one session, whatever began under the older one may still be going on.
        busiest = max(alive, key=lambda client: (client.status == "waiting", client.status == "busy"))
        return SessionLiveness(True, replace(busiest, started=alive[-1].started))
    unknown = next((client for client in clients if client.running is None), None)
    if (clients and not unknown) or exited or now - last_active > QUIET_LIMIT:
        return SessionLiveness(False)
    return SessionLiveness(True, unknown)
