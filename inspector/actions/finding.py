"""Finding text, and the definitions and uses of a register, in the current pane."""

from functools import partial

from inspector.actions import Action, translation_of
from inspector.model.background import in_background
from inspector.screens.prompt import Prompt
from inspector.screens.workbench import Workbench
from inspector.widgets.code import CodePane, Followed
from inspector.widgets.listings import ListingPane
from translator import InputError
from translator.api.terms import Flow, counted


def _search(bench: Workbench) -> None:
    pane = bench.panes.current_code

    def accept(text: str) -> None:
        if not bench.search(pane, text, 1):
            raise InputError("not found in this pane")

    bench.app.push_screen(Prompt("Search", accept, bench.last_search))


def _search_again(direction: int, bench: Workbench) -> None:
    if not bench.last_search:
        _search(bench)
    elif not bench.panes.current_code.find(bench.last_search, direction):
        raise InputError(f"{bench.last_search} is not in this pane.")


def _forget(bench: Workbench) -> None:
    for pane in bench.panes.query(CodePane):
        pane.forget_found()


async def _flow(bench: Workbench, pane: CodePane) -> Flow:
    if pane is bench.panes.ptx:
        planned = translation_of(bench)
        return await in_background(lambda: planned.kernel.flow)
    listing = pane.listing if isinstance(pane, ListingPane) else None
    return await in_background(lambda: listing.flow if listing else Flow([], [], []))


async def _choose(bench: Workbench, step: int, wants_a_source: bool = False) -> Followed:
    """Follows the next register of the cursor's line. A `step` of 0 keeps to the one that led here."""
    pane = bench.panes.current_code
    flow, followed = await _flow(bench, pane), pane.followed
    if followed and not step and pane.cursor in (*followed.definitions, *followed.uses):
        return followed
    mentions = flow.mentions(pane.index_in_text(pane.cursor)) if pane.count else []
    if not mentions:
        raise InputError("This line has no register to follow.")
    if followed and followed.start in mentions:
        chosen = mentions[(mentions.index(followed.start) + step) % len(mentions)]
    else:
        chosen = next((mention for mention in mentions if wants_a_source and not mention[2]), mentions[min(step, 0)])
    chain = flow.chain(*chosen)
    # LLVM's marks on undefined registers count as writes, and are no instructions.
    definitions, uses = (
        [pane.row_of(index) for index in rows if pane.index_in_text(pane.row_of(index)) == index] for rows in chain
    )
    caption = f"{chosen[1].name}: {counted(len(definitions), 'definition')}, {counted(len(uses), 'use')}"
    followed = Followed(chosen, definitions, uses)
    pane.show_found(pane.marking(chosen[1], {*definitions, *uses}), caption, followed)
    return followed


async def _register(step: int, bench: Workbench) -> None:
    await _choose(bench, step)


async def _jump(to_definition: bool, bench: Workbench) -> None:
    followed, pane = await _choose(bench, 0, wants_a_source=to_definition), bench.panes.current_code
    if not (rows := followed.definitions if to_definition else followed.uses):
        raise InputError(f"No instruction {'writes' if to_definition else 'reads'} this {followed.start[1].name}.")
    pane.go_to(pane.next_among(rows, -1 if to_definition else 1))


def _is_following(bench: Workbench) -> bool:
    return bench.panes.current_code.followed is not None


def _has_matches(bench: Workbench) -> bool:
    return "match" in bench.panes.current_code.markers and not _is_following(bench)


ACTIONS: list[Action[Workbench]] = [
    Action("slash", "search this pane", _search, "search", 1),
    Action("semicolon", "next match", partial(_search_again, 1), "next", 1, _has_matches),
    Action("apostrophe", "previous match", partial(_search_again, -1)),
    Action("full_stop", "follow the next register of this line", partial(_register, 1), "register", 7),
    Action("comma", "follow the previous register", partial(_register, -1)),
    Action("U", "go to the register's definition", partial(_jump, True), "definition", 1, _is_following),
    Action("u", "go to the register's next use", partial(_jump, False), "use", 1, _is_following),
    Action("escape", "clear the search and the register", _forget),
]
