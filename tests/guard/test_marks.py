"""Marks that another process uses at the same moment."""

import os

import pytest

from tokwatch.core.errors import UserError
from tokwatch.core.guard import arming, marks, requests
from tokwatch.core.guard.marks import mark_names, marks_folder


@pytest.fixture
def hold(monkeypatch):
    """Opens a mark, as the monitor does when it reads one, until someone has waited for it that many times."""
    held = {}

    def as_on_windows(function):
        def call(*paths):
            if held.keys() & paths:
                raise PermissionError(13, "The file is being used by another process")
            return function(*paths)

        return call

    def wait(seconds):
        for path, (file, waits) in list(held.items()):
            held[path] = file, waits - 1
            if waits == 1:
                held.pop(path)[0].close()

    def open_mark(name, waits=3):
        path = os.path.join(marks_folder(), name)
        held[path] = open(path), waits  # noqa: SIM115

    if os.name != "nt":
        monkeypatch.setattr(os, "replace", as_on_windows(os.replace))
        monkeypatch.setattr(os, "remove", as_on_windows(os.remove))
    monkeypatch.setattr("time.sleep", wait)
    yield open_mark
    for file, _ in held.values():
        file.close()


def test_a_request_replaces_one_that_is_being_read(hold):
    requests.ask_to_stop("a1", requests.EndRequest(1))
    hold("a1.stopping")
    requests.ask_to_stop("a1", requests.EndRequest(2))
    assert requests.stop_request_for("a1").seen_at == 2


def test_a_request_that_is_being_read_is_delivered_once(hold):
    requests.ask_to_wrap_up("a1", requests.EndRequest(2**60))
    hold("a1.pending")
    assert [bool(requests.claim_wrap_up_request("a1")) for _ in range(2)] == [True, False]


def test_an_outdated_stop_that_is_being_read_does_not_end_the_next_run(hold):
    requests.ask_to_stop("a1", requests.EndRequest(1))
    hold("a1.stopping")
    requests.drop_requests_before("a1", 2)
    assert not bool(requests.stop_request_for("a1"))


def test_a_hand_over_that_is_being_read_arrives(hold):
    arming.arm("old", "Note.")
    hold("old.armed")
    arming.session_ended("old", "client", "shop", by_clearing=True)
    assert arming.session_started("new", "client", "shop") == "Note."


def test_a_mark_that_stays_open_gives_a_clear_error_and_leaves_no_draft(hold):
    requests.ask_to_stop("a1", requests.EndRequest(1))
    hold("a1.stopping", waits=1000)
    with pytest.raises(UserError, match="cannot write to"):
        requests.ask_to_stop("a1", requests.EndRequest(2))
    assert mark_names() == ["a1.stopping"]


def test_a_mark_is_not_seen_until_it_is_whole(monkeypatch):
    seen, replace = [], os.replace

    def look_then_replace(draft, path):
        seen.append(marks.steps_of("parent", "lost-"))
        replace(draft, path)

    monkeypatch.setattr(os, "replace", look_then_replace)
    marks.write("parent", "lost-a1", "why")
    assert (seen, marks.steps_of("parent", "lost-")) == ([[]], ["a1"])
