"""The four workspaces: which widgets each has, by their ids."""

from typing import NamedTuple


class Workspace(NamedTuple):
    name: str
    #: The lists above the panes, and the panes that can stand between the PTX and the assembly.
    lists: tuple[str, ...]
    middle: tuple[str, ...]
    #: What `]` and `[` step through.
    item: str


CODE = Workspace("Code", (), ("ir", "cuda", "diff"), "decision")
REWRITE = Workspace("Rewrite", ("findings", "sites"), ("lanes",), "decision")
SPEED = Workspace("Speed", ("problems", "builds"), ("profile", "figures", "diff"), "problem")
CHECK = Workspace("Check", ("verdict", "faults"), ("values",), "fault")
WORKSPACES = CODE, REWRITE, SPEED, CHECK


def workspace_with(widget_id: str | None, preferred: Workspace) -> Workspace:
    """All of them have the PTX and the assembly."""
    having = (each for each in (preferred, *WORKSPACES) if widget_id in (*each.lists, *each.middle))
    return next(having, preferred)
