import tracemalloc

import pytest

from modelyard.web import markdown

SPARSE_TABLES = ("|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "x\n" * 250 + "\n") * 32
REPEATED_LINK = "[a] " * 6400 + "\n\n[a]: https://example.com/" + "x" * 24_000


@pytest.mark.parametrize("text", [SPARSE_TABLES, REPEATED_LINK], ids=["tables", "link"])
@pytest.mark.parametrize("render", [markdown.description, lambda text: markdown.card(text, "/f")])
def test_a_short_text_cannot_grow_huge(text, render):
    tracemalloc.start()
    try:
        html = render(text)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert text in html
    assert len(html) < 2 * len(text)
    assert peak < 30 << 20


def test_a_card_keeps_its_words_and_none_of_its_html():
    text = (
        "---\nlicense: mit\n---\n# Net\n<!-- note -->\n\n<div onclick='x()'>Big &lt;b&gt;</div>\n\n"
        "![a <i>chart](//x/y.png) <b>bold</b> [config](sub/c.json) [site](https://example.com)\n\n"
        "|a|b|\n|-:|-|\n|1|2|\n\n```html\n<script>\n```"
    )
    html = " ".join(markdown.card(text, "/files").split())
    for wanted in (
        *(
            '<h2 id="card-net">Net</h2>',
            "Big &lt;b&gt;",
            "a &lt;i&gt;chart bold",
            "<td>1</td>",
            "&lt;script&gt;",
        ),
        *('href="/files/sub/c.json"', 'href="https://example.com"'),
    ):
        assert wanted in html
    for unwanted in ("license", "note", "onclick", "<img", "<b>", "style"):
        assert unwanted not in html


def test_a_card_with_an_absurd_character_number_is_shown_as_written():
    assert "&lt;div&gt;&amp;#999" in markdown.card("<div>&#" + "9" * 5000, "/files")
