"""One verification for the UI, on a thread of its own, which stops when it is no longer awaited."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from translator.backend.compiler import CancelledError, Compilation, Compiled
from translator.errors import InputError, LaunchError
from translator.pipeline import Translation
from translator.ptx.module import Module
from translator.ptx.names import plain_name
from translator.simulate.grid import Limits
from translator.simulate.guess import describe_launch, guess_launch
from translator.simulate.launch import Launch, read_launch
from translator.simulate.running import check_fit
from translator.simulate.verify.compare import verify
from translator.simulate.verify.findings import Verification


class Verified(NamedTuple):
    result: Verification
    #: Where the launch came from, in words.
    launch: str


class Verifier:
    def __init__(self, module: Module, translation: Translation, launch: Path | None, limit: int) -> None:
        self._module, self._translation, self._path = module, translation, launch
        self._limits = Limits(limit, self._note_progress)
        self._compilations: list[Compilation] = []
        self._is_cancelled = False
        self.progress = ""

    async def run(self) -> Verified:
        try:
            return await asyncio.to_thread(self._verify)
        finally:
            self._is_cancelled = True
            for compilation in self._compilations:
                compilation.cancel()

    def _verify(self) -> Verified:
        if gaps := self._translation.lowered.gaps:
            raise InputError(f"The translation has a gap at line {gaps[0].line}, so it cannot run.")
        launch, origin = self._choose_launch()
        return Verified(verify(self._module, self._translation, launch, self._limits, self._compile), origin)

    def _choose_launch(self) -> tuple[Launch, str]:
        """The one that was named, or one that lies beside the PTX, if it is for this kernel; or else a made-up one."""
        module, (kernel,), options = self._module, self._translation.kernels, self._translation.options
        found = [(read_launch(self._path), self._path)] if self._path else []
        source = Path(module.source.name)
        for path in (source.with_name(f"{source.stem}.json"), source.with_name("launch.json")):
            # Compilers leave JSON of their own beside PTX.
            with suppress(LaunchError):
                found.append((read_launch(path), path))
        for launch, path in found:
            if launch.kernel in (kernel, plain_name(kernel)):
                check_fit(module, kernel, launch, options)
                return launch, path.name
        launch = guess_launch(module, kernel, options, self._limits)
        return launch, f"made up, with {describe_launch(launch)}"

    def _compile(self, compilation: Compilation) -> Compiled:
        self._compilations.append(compilation)
        if self._is_cancelled:
            raise CancelledError
        return compilation.run()

    def _note_progress(self, done: int, blocks: int, _instructions: int) -> None:
        if self._is_cancelled:
            raise CancelledError
        self.progress = f"block {done + 1} of {blocks}"
