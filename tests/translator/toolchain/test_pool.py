import pytest

from tests.kernels import PAIR, assembly_of, kernel, translated
from translator import cache
from translator.errors import CompileError
from translator.options import Options
from translator.toolchain import pool
from translator.toolchain.compiler import Compilation

STORE = kernel("ld.param.u64 %d1, [out]; st.global.u32 [%d1], 7;")


@pytest.fixture
def started(monkeypatch):
    """The processes that are started, with no cache and no worker from before."""
    processes, start = [], pool.Child
    monkeypatch.setattr(pool, "Child", lambda *x, **named: processes.append(start(*x, **named)) or processes[-1])
    monkeypatch.setattr(cache, "load", lambda question: None)
    monkeypatch.setattr(pool, "WORKING_SECONDS", 1000)
    pool.dismiss_idle()
    return processes


def test_one_worker_serves_many_compiles_and_none_affects_the_next(started):
    first = assembly_of(PAIR)
    finished = translated(STORE, arch="gfx1201", opt_level=1).compilation(as_object=True)
    finished.run()
    finished.cancel()
    assert (assembly_of(PAIR), len(started)) == (first, 1)
    translated(STORE).compilation(quick=True).run()
    assert (assembly_of(PAIR), len(started)) == (first, 2)


def test_a_worker_that_failed_was_killed_or_has_worked_long_is_replaced(started, monkeypatch):
    with pytest.raises(CompileError, match="LLVM failed"):
        Compilation("nonsense", Options()).run()
    first = assembly_of(STORE)
    started[1].kill()
    started[1].wait()
    monkeypatch.setattr(pool, "WORKING_SECONDS", 0)
    assert assembly_of(STORE) == first
    assert [process.poll() is None for process in started] == [False] * 3
