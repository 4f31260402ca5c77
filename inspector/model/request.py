"""What the command line asks of the inspector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inspector.model.built import Built
from inspector.model.navigation import Start
from inspector.settings import Layout
from translator.api.catalogue import Catalogue
from translator.api.environment import Inherited
from translator.api.terms import LaunchedBlock


@dataclass(frozen=True)
class Request:
    """All of it but the kernel and the options."""

    inherited: Inherited = field(default_factory=Inherited)
    start: Start = field(default_factory=Start)
    view: str | None = None
    #: For the file that was named there.
    launch: Path | None = None
    limit: int | None = None
    input: Catalogue | None = None
    baseline: Built | None = None
    #: What `launch` gives its kernel, by that kernel's name.
    blocks: Mapping[str, LaunchedBlock] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    #: Where the files of `.file` lines are looked for too, and exports may take them from.
    source_folders: Sequence[Path] = ()
