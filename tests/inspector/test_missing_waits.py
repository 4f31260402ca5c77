"""Code that lacks a wait is shown, and is never handed out or called right. LLVM by itself makes such code."""

import asyncio
import json
import pickle
import re

import numpy as np
import pytest

import translator
from tests.inspector.user import inspecting
from tests.kernels import assembly_of, kernel, line_of, module_of

DOUBLE_BUFFERING = kernel(
    """.shared .u32 tile[65]; mov.u32 %r2, tile; mov.u32 %r3, %tid.x; mad.lo.u32 %r2, %r3, 4, %r2;
    ld.param.u64 %d0, [out]; ld.global.u32 %r0, [%d0]; st.shared.u32 [%r2], %r0; bar.warp.sync -1; membar.cta;
    $again:
    bar.sync 0;
    ld.shared.u32 %r1, [%r2+4]; st.shared.u32 [%r2], %r1;
    sub.s32 %r0, %r0, 1; setp.gt.s32 %p0, %r0, 0; @%p0 bra $again;""",
)
BARRIER_LINE = line_of(DOUBLE_BUFFERING, "bar.sync")
LAUNCH = {"kernel": "k", "grid": [1], "block": [64], "args": [{"buffer": "out"}], "data": "data.npz"}


@pytest.fixture
def launch(saved, tmp_path):
    np.savez(tmp_path / "data.npz", out=np.ones(1, np.uint32))
    return saved(json.dumps(LAUNCH), "launch.json")


@pytest.mark.parametrize("stage", ["asm", "obj", "hsaco"])
def test_emit_writes_nothing(stage, llvm_by_itself, cli, saved, tmp_path):
    status, _, err = cli("emit", saved(DOUBLE_BUFFERING), "--as", stage, "-o", tmp_path / "code")
    assert status == 3 and not (tmp_path / "code").exists()
    assert f"from line {BARRIER_LINE} of the PTX: s_barrier: the barrier comes before the wait" in err


def test_emit_still_gives_the_ir_for_a_bug_report(llvm_by_itself, cli, saved):
    status, out, _ = cli("emit", saved(DOUBLE_BUFFERING), "--as", "opt-ir")
    assert status == 0 and "s.barrier" in out


@pytest.mark.parametrize("command", ["run", "verify", "report"])
def test_no_command_calls_it_right(command, llvm_by_itself, cli, saved, launch):
    status, out, err = cli(command, saved(DOUBLE_BUFFERING), *([] if command == "report" else ["--launch", launch]))
    assert status == 3 and "lacks a wait" in err and "agree" not in out


def test_the_api_raises(llvm_by_itself):
    with pytest.raises(translator.MissingWaitError) as caught:
        translator.translate(module_of(DOUBLE_BUFFERING)).listing("asm")
    (wait,) = pickle.loads(pickle.dumps(caught.value)).missing_waits  # Workers hand errors on in this way.
    assert (wait.instruction, wait.ptx_line) == ("s_barrier", BARRIER_LINE)
    assert wait.message.endswith(f"at line {BARRIER_LINE + 1} of the PTX (ds_store_b32)")


def test_the_inspector_marks_the_line(llvm_by_itself):
    async def look():
        async with inspecting(DOUBLE_BUFFERING) as user:
            await user.menu("exclamation_mark")
            assert user.main.place.line == BARRIER_LINE
            assert "1 missing wait" in user.screen and re.search(r"▶.*s_barrier +missing wait", user.screen)
            assert "the barrier comes before the wait" in user.text_of(user.main.workspaces.reasons)

    asyncio.run(look())


def test_another_compilers_code_fails_to_run_with_its_line(cli, saved, launch):
    assembly = assembly_of(DOUBLE_BUFFERING)
    assert cli("run", saved(assembly, "k.s"), "--launch", launch).status == 0
    edited = re.sub(r"(?s)(Loop Header.*?)\ts_waitcnt [^\n]*lgkmcnt\(0\)\n", r"\1", assembly, count=1)
    status, _, err = cli("run", saved(edited, "k.s"), "--launch", launch)
    assert status == 1 and f"k.s:{line_of(edited, 's_barrier')}:" in err and "a wait is missing" in err
