"""Transcript text stays text, as a Markdown parser sees it."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tokwatch.tui.text.kit.grid import Column
from tokwatch.tui.text.kit.markdown import code_block, escaped, table

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"|`*_[]()<>!\\#-+=~&$ \na1.", "http://x.io", "@me", "<b>", "&amp;", "![a](b)", "```", ":tada:"]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def texts(markdown):
    inlines = [token for token in PARSER.parse(markdown) if token.type == "inline"]
    assert {child.type for token in inlines for child in token.children} <= {"text", "code_inline"}
    return ["".join(child.content for child in token.children) for token in inlines]


@given(HOSTILE)
@example("two  spaces")
def test_text_comes_back_as_it_was(text):
    words = " ".join(text.split())
    assert "".join(texts(escaped(text))) == words
    assert texts("\n".join(table([Column("A", True), Column("B")], [[text.lstrip(" "), "1"]]))) == [
        "A",
        "B",
        words,
        "1",
    ]


@given(HOSTILE)
def test_nothing_leaves_a_code_block(text):
    (block,) = PARSER.parse("\n".join(code_block(text)) + "\n")
    assert (block.type, block.content.splitlines()) == ("fence", text.splitlines())


@pytest.mark.parametrize("word", ["https://x.io/a", "www.x.io", "@someone", "me@x.io", "#12"])
def test_what_github_would_link_is_code(word):
    assert escaped(f"see {word} now") == f"see `{word}` now"
