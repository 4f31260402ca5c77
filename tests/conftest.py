import os
import time

import pytest
from hypothesis import HealthCheck, settings

from translator import pipeline
from translator.ir.checking import faults_in
from translator.targets.amd import cdna, target
from translator.toolchain import compiler

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    """The user's cache and d4r's variables must not decide a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PTX_INSPECT_CACHE", str(tmp_path_factory.mktemp("cache")))
        for name in [name for name in os.environ if name.startswith(("D4R_", "NO_COLOR"))]:
            patch.delenv(name)
        yield


@pytest.fixture(autouse=True)
def _checked_passes(monkeypatch):
    """Whatever a test translates is checked after every pass."""

    def checked(*arguments, run=pipeline.run_passes):
        for each, planning in run(*arguments):
            faults = [fault for unit in planning.units for fault in faults_in(unit.graph, unit.kept_def_use)]
            assert not faults, f"after {each.name}"
            yield each, planning

    monkeypatch.setattr(pipeline, "run_passes", checked)


@pytest.fixture(autouse=True)
def config(tmp_path_factory, monkeypatch):
    """An empty folder for settings and themes."""
    monkeypatch.setenv("PTX_INSPECT_CONFIG", str(folder := tmp_path_factory.mktemp("config")))
    return folder


@pytest.fixture
def llvm_by_itself(tmp_path, monkeypatch):
    """A worker whose workarounds do nothing."""
    (tmp_path / "workarounds.py").write_text("LLVM_OPTIONS = []\nbefore_optimising = before_generating_code = str\n")
    monkeypatch.setattr(target, "_WORKAROUNDS", tmp_path / "workarounds.py")
    monkeypatch.setattr(cdna, "OPTIONS_OF_GPU", {})
    monkeypatch.setenv("PTX_INSPECT_CACHE", str(tmp_path))


@pytest.fixture
def stuck_worker(tmp_path, monkeypatch):
    """The real worker, with an LLVM that never finishes. Gives a function that waits for its process number."""
    script, number = tmp_path / "stuck.py", tmp_path / "pid"
    script.write_text(
        "import os, pathlib, time\nfrom translator.toolchain import worker\n"
        f"def stick(**_):\n pathlib.Path({str(number)!r}).write_text(str(os.getpid()))\n time.sleep(600)\n"
        "worker.compile_module = stick\nworker.main()\n"
    )
    monkeypatch.setattr(compiler, "_WORKER", script)

    def started():
        deadline = time.monotonic() + 60
        while not (number.exists() and number.read_text()):
            assert time.monotonic() < deadline, "the worker did not start"
            time.sleep(0.01)
        return int(number.read_text())

    started.script = script
    return started


def pytest_addoption(parser):
    parser.addoption("--update-snapshots", action="store_true", help="save the screens as they are now")
