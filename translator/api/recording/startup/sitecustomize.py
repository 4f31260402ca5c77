"""Python runs this as it starts under `ptx-inspect record`, which puts this folder first on its path.

The recording begins once Triton or PyTorch is imported, so a process that uses neither pays nothing.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType


class _Watcher:
    """A finder of modules, which leaves the finding to the others and acts when the module has run."""

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        if name not in ("torch", "triton") or self not in sys.meta_path:
            return None
        # Programs also look for a module without importing it, so this must still be here afterwards.
        sys.meta_path.remove(self)
        try:
            spec = find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_record(module: ModuleType) -> None:
                is_first = self in sys.meta_path
                if is_first:
                    sys.meta_path.remove(self)
                execute(module)
                if is_first:
                    _start_recording()

            spec.loader.exec_module = execute_and_record  # type: ignore[method-assign]
        return spec


def _start_recording() -> None:
    try:
        from translator.api.recording.programs import record_until_exit
    except ImportError as error:
        sys.exit(f"ptx-inspect: install ptx-inspect for {sys.executable}, which cannot import it: {error}")
    record_until_exit(os.environ)


def _run_the_one_that_this_hides() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120  (pathlib is slow to load)
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    _run_the_one_that_this_hides()
    if "PTX_INSPECT_RECORD" in os.environ:
        sys.meta_path.insert(0, _Watcher())
