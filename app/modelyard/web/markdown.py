"""Descriptions and cards as HTML, at a cost that follows their length.

Markdown can say much in few characters: a table fills in the cells that its rows leave out, and a
reference repeats its address at each use. Text that would grow so is shown as it was written.
"""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup, escape

MAX_CHARACTERS = 100_000
MAX_BLOCKS = 15_000  # A table's cell is three.
MAX_ADDRESSES = 300_000  # In characters, of all links together.

_FRONT_MATTER = re.compile(r"\A\s*---\r?\n.*?^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_COMMENT_OR_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<[^<>]*>", re.DOTALL)


class _TooCostly(Exception):
    pass


class _Blocks(list[Token]):
    def append(self, token: Token) -> None:
        if len(self) >= MAX_BLOCKS:
            raise _TooCostly
        super().append(token)


def _count_blocks(state: StateCore) -> None:
    state.tokens = _Blocks()


def _parser(*, html: bool) -> MarkdownIt:
    parser = MarkdownIt("js-default", {"maxNesting": 16, "html": html})
    parser.core.ruler.before("block", "count_blocks", _count_blocks)
    # No HTML is passed on, and no picture is loaded: only their words are kept.
    words = {
        "html_block": lambda token: f"<p>{_without_tags(token.content)}</p>",
        "html_inline": lambda token: "<br>" * token.content.lower().startswith("<br"),
        "image": lambda token: escape(token.content or "picture"),
        "th_open": lambda _: "<th>",  # Their alignment would be an inline style.
        "td_open": lambda _: "<td>",
        "table_open": lambda _: '<table tabindex="0">',  # So that the keyboard can scroll it.
        **dict.fromkeys(
            ("fence", "code_block"),
            lambda token: f'<pre tabindex="0">{escape(token.content)}</pre>',
        ),
    }
    for kind, show in words.items():
        parser.add_render_rule(kind, lambda _, tokens, at, *__, show=show: str(show(tokens[at])))
    return parser


def _without_tags(html: str) -> Markup:
    return escape(Markup(_COMMENT_OR_TAG.sub(" ", html)).unescape())


_DESCRIPTIONS, _CARDS = _parser(html=False), _parser(html=True)


def description(text: str) -> Markup:
    """What someone typed here. HTML in it is text."""
    return _render(_DESCRIPTIONS, text, None)


def card(text: str, folder: str) -> Markup:
    """A Markdown file of a version. Its relative links lead into `folder`, a URL."""
    return _render(_CARDS, _FRONT_MATTER.sub("", text), folder)


@lru_cache(32)
def _render(parser: MarkdownIt, text: str, folder: str | None) -> Markup:
    try:
        tokens = parser.parse(text[:MAX_CHARACTERS])
        _adjust(tokens, folder)
        html = Markup(parser.renderer.render(tokens, parser.options, {}))
    except (_TooCostly, ValueError):  # Python refuses a character's number of 4,300 digits.
        return Markup('<pre class="wrapped">{}</pre>').format(text)
    rest = text[MAX_CHARACTERS:]
    return html + Markup('<pre class="wrapped">{}</pre>').format(rest) if rest else html


def _adjust(tokens: Sequence[Token], folder: str | None) -> None:
    spent = 0
    for block, inside in zip_longest(tokens, tokens[1:]):
        if folder and block.type == "heading_open":
            slug = re.sub(r"[^\w -]", "", inside.content.lower()).replace(" ", "-")
            block.attrs["id"] = f"card-{slug}"  # Apart from the page's own.
        if block.type in ("heading_open", "heading_close"):  # The page has the only h1.
            block.tag = f"h{min(int(block.tag[1]) + 1, 6)}"
        for link in (each for each in block.children or () if each.type == "link_open"):
            spent += sum(len(str(value)) for value in link.attrs.values()) + len(folder or "")
            if spent > MAX_ADDRESSES:
                raise _TooCostly
            address = str(link.attrs["href"])
            if folder and address.startswith("#"):
                link.attrs["href"] = f"#card-{address[1:].lower()}"
            elif folder and re.match(r"[^/#?:]+(/|$|[#?])", address):
                link.attrs["href"] = posixpath.join(folder, urlsplit(address).path)


def words(text: str) -> str:
    """One paragraph, without its marks."""
    parts = _DESCRIPTIONS.parseInline(" ".join(text.lstrip("#").split()))[0].children
    return "".join(part.content for part in parts or ())
