"""The options that a kernel has been built with: the way back and forth, and what each build came to."""

from dataclasses import dataclass

from translator import InputError, Options


@dataclass
class Tried:
    options: Options
    #: Who asked for it first: "you", "tune" or "advice".
    origin: str
    cycles: int | None = None
    vgprs: int | None = None
    spills: int | None = None
    has_failed: bool = False


class History:
    """Undoing forgets no build: all stay in `tried`, in the order in which they came."""

    def __init__(self, options: Options) -> None:
        self.tried: dict[Options, Tried] = {}
        self._done: list[Options] = []
        self._undone: list[Options] = []
        self.visit(options)

    @property
    def can_undo(self) -> bool:
        return len(self._done) > 1

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def entry(self, options: Options, origin: str = "you") -> Tried:
        return self.tried.setdefault(options, Tried(options, origin))

    def visit(self, options: Options) -> None:
        self.entry(options)
        if self._done[-1:] != [options]:
            self._done.append(options)
            self._undone.clear()

    def amend(self, options: Options) -> None:
        """They take the place of those in force, which are no longer worth going back to."""
        self.tried.pop(self._done.pop(), None)
        self.entry(options)
        self._done.append(options)

    def undo(self) -> Options:
        if not self.can_undo:
            raise InputError("There is nothing to undo: these are the options that the kernel was opened with.")
        self._undone.append(self._done.pop())
        return self.entry(self._done[-1]).options

    def redo(self) -> Options:
        if not self.can_redo:
            raise InputError("There is nothing to redo.")
        self._done.append(self._undone.pop())
        return self.entry(self._done[-1]).options

    def forget_cycles(self) -> None:
        """They hold for one launch."""
        for tried in self.tried.values():
            tried.cycles = None
            tried.has_failed = False

    def forget_figures(self) -> None:
        """They hold for one version of the file."""
        self.tried = {options: Tried(options, tried.origin) for options, tried in self.tried.items()}
