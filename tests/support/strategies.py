"""Hypothesis strategies for damaged records, and checks that text stays inert."""

import json
import os

from hypothesis import strategies as st

from support import FIXTURES, START
from tokwatch.core.costs.prices import Prices
from tokwatch.core.words import SECOND
from tokwatch.tui.documents.show import show_document
from tokwatch.tui.text.kit.spans import line_width
from tokwatch.tui.text.monitor.outline import TreeOptions
from tokwatch.tui.text.monitor.tree import tree_lines
from tokwatch.tui.text.pages.agent import info_lines

RECORDINGS = FIXTURES / "recordings"

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "id", "usage", "x"]), inner),
    max_leaves=5,
)

HOSTILE = st.lists(
    st.sampled_from(
        [
            "\x1b[2J",
            "\x1b]0;x\a",
            "\x9b",
            "\u202e",
            "[/b]",
            "[@click=app.quit]",
            "=1+1",
            ";@x",
            "\n",
            "\r",
            "\0",
            "\ud83d",
            "界",
            "👩‍💻",
            "\u200c",
            "\u200d",
            "e\u0301",
            " ",
            "a",
        ]
    ),
    min_size=1,
    max_size=12,
).map("".join)


def write(path, content, mode="ab"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, mode) as file:
        file.write(content)
    os.utime(path, (START / SECOND, START / SECOND))


def places(value):
    for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def is_inert(text):
    return text.replace("\u200c", "").replace("\u200d", "").isprintable()


def assert_all_text_is_inert(sources, snapshot, width):
    session = snapshot.sessions[0]
    pages = [tree_lines(snapshot, width, TreeOptions())]
    pages += [
        info_lines(row, session, sources.text(row.prompt) if row.prompt else "", Prices(), width, (50, 150))
        for row in session.rows.values()
    ]
    for line in (line for page in pages for line in page):
        assert all(is_inert(text) for text, _ in line), line
        assert line_width(line) <= width, line
    json.dumps(show_document(snapshot, sources), ensure_ascii=False).encode()
