"""The tabs that say what a version is: its overview, its files and its lineage."""

import posixpath
from contextlib import suppress
from dataclasses import asdict
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from modelyard.api.dependencies import MODEL, VERSION, Caller, Ctx, Name, Ref
from modelyard.domain.paging import Window
from modelyard.domain.paths import fold_path
from modelyard.errors import NotFound
from modelyard.services.aliases import approvals, moves
from modelyard.services.versions import browsing, queries
from modelyard.web import markdown
from modelyard.web.address import ROWS
from modelyard.web.pages.subject import FEATURED, Shown
from modelyard.web.rendering import render, root
from modelyard.web.snippets import snippets

router = APIRouter()

ALIASES, PARENTS, FILES = 20, 5, 200


@router.get(MODEL)
@router.get(VERSION)
def overview_page(shown: Shown, request: Request) -> Response:
    if not (version := shown.version):
        return shown.render("model/empty")
    whole = "ref" not in request.path_params
    aliases = sorted(shown.model.aliases if whole else version.aliases, key=FEATURED.__ne__)
    ref = FEATURED if whole and FEATURED in version.aliases else version.number
    readme = (file.path for file in version.files if file.path.lower() == "readme.md")
    placed = []
    for alias in aliases[:ALIASES]:
        with suppress(NotFound):  # It was removed just now.
            placed.append(moves.look_up(*shown.key[:3], alias, None))
    return shown.render(
        "model/overview",
        whole=whole,
        card=(version.card and version.card.path) or next(readme, None),
        placed=placed,
        more_aliases=len(aliases[ALIASES:]),
        parents=queries.list_relatives(*shown.key, Window(PARENTS), children=False),
        approvals=approvals.list_approvals(*shown.key),
        snippets=snippets(version, ref, str(request.base_url).rstrip("/")),
    )


@router.get(VERSION + "/files")
@router.get(VERSION + "/files/{place:path}")
def files_page(shown: Shown, request: Request, start: int = 0) -> Response:
    assert shown.version
    place = request.path_params.get("place", "").strip("/")
    file = next((f for f in shown.version.files if fold_path(f.path) == fold_path(place)), None)
    entries = shown.version.listing(place)
    if place and not (file or entries):
        raise NotFound(f"{shown.name}@{shown.version.number} has no file {place!r}")
    listed = sorted(entries.items(), key=lambda entry: (entry[1] is not None, entry[0].lower()))
    return shown.render(
        "model/files",
        place=place,
        file=file,
        entries=listed[max(start, 0) :][:FILES],
        earlier=max(start - FILES, 0) if start > 0 else None,
        later=start + FILES if listed[start + FILES :] else None,
        footprint=None if place else browsing.footprint(*shown.key),
    )


@router.get(VERSION + "/text")
def text_part(
    ctx: Ctx, actor: Caller, name: Name, ref: Ref, request: Request, file: str
) -> Response:
    """Apart from its page, which must open even while the store is down."""
    preview, prose = browsing.preview(ctx, actor, name, ref, file), None
    if preview.text and file.lower().endswith(".md") and "source" not in request.query_params:
        folder = f"/models/{name}/versions/{ref}/files/{quote(posixpath.dirname(file))}"
        prose = markdown.card(preview.text, root(request) + folder)
    return render(request, "parts/text", actor, preview=preview, prose=prose)


@router.get(VERSION + "/lineage")
def lineage_page(shown: Shown, cursor: str | None = None, parents: bool = False) -> Response:
    page = queries.list_relatives(*shown.key, Window(ROWS, cursor), children=not parents)
    return shown.render(
        "model/lineage", family=asdict(browsing.family(*shown.key)), page=page, parents=parents
    )
