"""Whether a session's client is still running."""

import os
import sys
from typing import NamedTuple

from tokwatch.core.claude.sidecars import Client
from tokwatch.core.words import MINUTE, SECOND

QUIET_LIMIT = 10 * MINUTE
_LARGEST_PID = 2**31 - 1


class Presence(NamedTuple):
    live: bool
    client: Client | None = None  # only one that is, or may be, running
    live_kin: frozenset[str] = frozenset()  # other live sessions, in which an agent of this one may go on


def presence(clients: list[Client], modified: int, exited: bool, now: int) -> Presence:
    """From the session's registry entries, the newest change to any of its files, and whether it logged its exit."""
    # A start in the future means that the clock was set back, so it says nothing about what ran before this client.
    clients = [client._replace(started=0) if client.started > now + MINUTE else client for client in clients]
    verdicts = [(client, is_running(client)) for client in sorted(clients, key=lambda client: -client.started)]
    if alive := [client for client, running in verdicts if running]:
        # With two clients on one session, whatever began under the older one may still be going on.
        busiest = max(alive, key=lambda client: (client.status == "waiting", client.status == "busy"))
        return Presence(True, busiest._replace(started=alive[-1].started))
    unknown = next((client for client, running in verdicts if running is None), None)
    if (verdicts and not unknown) or exited or now - modified > QUIET_LIMIT:
        return Presence(False)
    return Presence(True, unknown)


def is_running(client: Client) -> bool | None:
    """None where this machine cannot tell, as for a pid from a container or from the other side of WSL."""
    system = client.pid_domain.partition(":")[0]
    if not 0 < client.pid <= _LARGEST_PID or system not in ("", sys.platform):
        return None
    return _is_running_on_linux(client) if sys.platform == "linux" else _is_running_elsewhere(client)


def _is_running_elsewhere(client: Client) -> bool | None:
    import psutil  # slow to import, and not installed on Linux

    try:
        process = psutil.Process(client.pid)
        # An entry outlives a killed client, and its pid may since have gone to another process.
        is_same_process = not client.started or process.create_time() * SECOND <= client.started + MINUTE
        return is_same_process and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return None


def _is_running_on_linux(client: Client) -> bool | None:
    try:
        if "pid:[" in client.pid_domain and not client.pid_domain.endswith(os.readlink("/proc/self/ns/pid")):
            return None
    except OSError:
        return None
    try:
        with open(f"/proc/{client.pid}/stat", "rb") as file:
            state, *fields = file.read().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return False
    except (OSError, ValueError):
        return None
    is_same_process = not client.process_start.isdigit() or fields[18].decode() == client.process_start
    return is_same_process and state not in (b"Z", b"X")
