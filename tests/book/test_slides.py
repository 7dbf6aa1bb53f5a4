"""Decks agree with their chapters, and cover the book."""

import pytest
from nbformat import v4

from tools import notebooks
from tools.slides import decks


def load_chapter(number):
    printed = v4.new_output("stream", text="ratio 339.3\nstatus <ok>\n")
    figure = v4.new_output("display_data", {"image/svg+xml": "<svg/>"})
    return v4.new_notebook(
        cells=[
            v4.new_code_cell("print(ratio)", id="ratio", outputs=[printed]),
            v4.new_code_cell("plot()", id="plot", outputs=[figure], metadata={"alt": 'A "peak"'}),
            v4.new_code_cell("print(key)", id="key", metadata={"tags": ["solution"]}),
            v4.new_markdown_cell('<a id="eq-score"></a>\n\n$$U = 0 \\tag{1.2}$$'),
        ]
    )


def expand_slide(body, notes="Notes: Ask."):
    return decks.expand_deck(f"---\nchapters: [1]\n---\n# Title\n\n{body}\n\n{notes}", load_chapter)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("{{ figure 1 plot }}", 'alt="A &quot;peak&quot;"'),
        ("{{ code 1 ratio }}", "print(ratio)"),
        ("{{ output 1 ratio 2-2 }}", ">\nstatus &lt;ok&gt;</pre>"),
        ("{{ equation 1 eq-score }}", r"U = 0 \qquad\text{(1.2)}"),
        ("It is {{ number 1 ratio 339 }} times.", "It is 339 times."),
        ("It is 339.3.", "It is 339.3."),
        ("It is 1.96. <!-- quoted: 1.96 -->", "It is 1.96."),
    ],
)
def test_valid_content_is_expanded(body, expected):
    assert expected in expand_slide(body)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{{ figure 1 ratio }}", "chapter 1 has no figure 'ratio'"),
        ("{{ equation 1 eq-missing }}", "chapter 1 has no equation 'eq-missing'"),
        ("{{ code 1 key }}", "chapter 1 has no code 'key'"),
        ("{{ figure plot }}", "expected KIND CHAPTER ID"),
        ("{{ output 1 ratio 2-3 }}", "line range within 1-2"),
        ("{{ number 1 ratio 340 }}", "no value rounds to '340'"),
        ("It is 339.4.", "339.4 is not a value"),
    ],
)
def test_bad_reference_or_stale_number_is_rejected(body, message):
    with pytest.raises(decks.DeckError, match=message):
        expand_slide(body)


@pytest.mark.parametrize(("notes", "message"), [("", "Notes:"), ("Notes: Say 2.5.", "2.5 is not")])
def test_missing_or_stale_notes_are_rejected(notes, message):
    with pytest.raises(decks.DeckError, match=message):
        expand_slide("Text.", notes)


def test_twelve_decks_cover_every_chapter_in_order():
    paths = decks.find_decks()
    assert [path.stem for path in paths] == [f"week-{week:02}" for week in range(1, 13)]
    covered = [number for path in paths for number in decks.parse_chapters(path.read_text("utf-8"))]
    assert covered == list(
        filter(None, map(notebooks.get_chapter_number, notebooks.list_notebooks()))
    )
