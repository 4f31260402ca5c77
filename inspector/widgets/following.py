"""How a widget learns what to show, and how it asks for a change."""

from textual.message import Message
from textual.widget import Widget

from inspector.model.navigation import Place
from inspector.model.study import Scene, Study
from inspector.model.workspaces import Workspace
from translator import Options


class Jump(Message):
    """Asks for the cursor to go to a place, or to a workspace, in such a way that `esc` leads back."""

    def __init__(self, place: Place | None = None, workspace: Workspace | None = None) -> None:
        super().__init__()
        self.place = place
        self.workspace = workspace


class Apply(Message):
    """Asks for a build with these options."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options


class Follower(Widget):
    """It watches the screen's reactive `scene`, and so is never told what to show."""

    scene: Scene
    _followed: Study | None = None

    def on_mount(self) -> None:
        self.watch(self.screen, "scene", self._follow)

    @property
    def study(self) -> Study:
        return self.scene.study

    def show_study(self, before: Study | None) -> None:
        """More is known, or something else is. `show_place` is called next."""

    def show_place(self) -> None:
        """The cursor may have moved."""

    def _follow(self, scene: Scene) -> None:
        self.scene = scene
        before, self._followed = self._followed, scene.study
        if before is not scene.study:
            self.show_study(before)
        self.show_place()
