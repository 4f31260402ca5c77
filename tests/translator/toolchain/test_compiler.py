import os
import re
import signal
import subprocess
import sys
import threading

import pytest

from tests.executors import executed
from tests.kernels import PAIR, SAMPLES, assembly_of, kernel, read_resources, translated
from translator.errors import CompileError
from translator.execute.launch import Launch
from translator.execute.results import check_expectations
from translator.llvm.listing import is_instruction, list_ir
from translator.llvm.origins import Role
from translator.options import Options
from translator.targets.amd.assembly.listing import list_assembly
from translator.targets.amd.gpus import GPUS
from translator.toolchain.compiler import CancelledError, Compilation

STORE = kernel("ld.param.u64 %d1, [out]; st.global.u32 [%d1], 7;")


@pytest.mark.parametrize("arch", GPUS)
def test_every_gpu_uses_its_matrix_unit(arch):
    assembly = assembly_of(PAIR, arch=arch)
    assert f"amdhsa--{arch}" in assembly
    assert ("v_wmma_f32_16x16x16_f16" if GPUS[arch].wave_size == 32 else "v_mfma_f32_16x16x") in assembly


@pytest.mark.parametrize(
    ("options", "directives", "expected"),
    [
        ({}, "", ".max_flat_workgroup_size: 1024"),
        ({"max_block": 256}, "", ".max_flat_workgroup_size: 256"),
        ({"max_block": None}, "", ".max_flat_workgroup_size: 1024"),
        ({"max_block": 64}, ".maxntid 16, 32", ".max_flat_workgroup_size: 512"),
        ({}, ".reqntid 96", ".reqd_workgroup_size:\n      - 96\n      - 1"),
        ({}, "", ".workgroup_processor_mode: 0"),
        ({"cu_mode": False}, "", ".workgroup_processor_mode: 1"),
    ],
)
def test_options_reach_the_kernel_descriptor(options, directives, expected):
    assert expected in assembly_of(kernel("ret;", directives=directives), **options)


@pytest.mark.parametrize("options", [{"sched": "max-ilp"}, {"opt_level": 1}])
def test_options_change_the_code(options):
    text = (SAMPLES / "attention.ptx").read_text()
    assert assembly_of(text, **options) != assembly_of(text)


def test_resources():
    body = ".shared .b32 tile[100]; ld.param.u64 %d1, [out]; ld.volatile.shared.u32 %r1, [tile]; st.u32 [%d1], %r1;"
    resources = read_resources(assembly_of(kernel(body)))
    assert (resources.lds_bytes, resources.spills, resources.occupancy) == (400, 0, 16)


def test_llvms_refusal_is_an_error_with_its_message():
    with pytest.raises(CompileError, match=r"(?s)LLVM failed: .*expected top-level entity"):
        Compilation("nonsense", Options()).run()


def test_too_much_shared_memory_is_named_with_the_callees_and_what_we_add():
    callee = ".extern .shared .b8 more[]; .func f() { .shared .b8 rest[25536]; st.volatile.shared.u8 [rest], 1; }"
    body = ".shared .b8 tile[40000], unused[9]; st.volatile.shared.u8 [tile], 1; call f; bar.sync 1, 64;"
    with pytest.raises(CompileError) as caught:
        assembly_of(kernel(f"{body} st.volatile.shared.u8 [more], 1;", callee))
    assert re.fullmatch(
        r"k needs 65,\d+ bytes of shared memory, and a block on this GPU can have 65,536 \(64 KiB of LDS\): "
        r"tile at line 8 has 40,000; rest at line 4 has 25,536; padding and the translation's barriers take \d+"
        r"\. The rest can be in global memory once --dynamic-shared says how much a launch adds",
        str(caught.value),
    )


def test_a_compile_is_stopped_at_its_time_limit(stuck_worker):
    with pytest.raises(CompileError, match=r"stopped after 1 s.*--compile-timeout"):
        assembly_of(STORE, compile_timeout=1)


def test_a_killed_worker_is_said_to_be_killed(stuck_worker):
    threading.Thread(target=lambda: os.kill(stuck_worker(), signal.SIGKILL)).start()
    with pytest.raises(CompileError, match="killed from outside"):
        assembly_of(STORE)


def test_a_worker_with_no_memory_shows_no_traceback(stuck_worker):
    stuck_worker.script.write_text("raise MemoryError")
    with pytest.raises(CompileError, match=r"^LLVM ran out of memory$"):
        assembly_of(STORE)


def test_a_crash_of_llvm_is_an_error():
    unselectable = translated(STORE).lowered.text.replace(
        "  ret void", "  call void @llvm.amdgcn.s.dcache.wb()\n  ret void"
    )
    with pytest.raises(CompileError, match="LLVM crashed"):
        Compilation(unselectable, Options()).run()


def test_a_second_compile_comes_from_the_cache(monkeypatch):
    first = translated(STORE).compilation().run()
    monkeypatch.setattr("translator.toolchain.pool.borrowed", None)
    assert translated(STORE, compile_timeout=7).compilation().run() == first
    with pytest.raises(TypeError):
        translated(STORE, opt_level=2).compilation().run()


def test_the_quick_mode_is_other_code_with_the_same_results():
    launch, text = Launch.read(SAMPLES / "gemm.json"), (SAMPLES / "gemm.ptx").read_text()
    quick = translated(text).compilation(quick=True).run().assembly
    assert quick != assembly_of(text)
    assert not list(check_expectations(launch, executed("gfx", text, launch, edit=lambda _: quick).buffers.contents()))


def test_cancelling_kills_the_worker(stuck_worker):
    compilation = translated(STORE).compilation()
    threading.Thread(target=lambda: (stuck_worker(), compilation.cancel())).start()
    with pytest.raises(CancelledError):
        compilation.run()
    with pytest.raises(ProcessLookupError):
        os.kill(stuck_worker(), 0)


def test_the_worker_ends_when_its_parents_pipe_closes(stuck_worker):
    worker = subprocess.Popen([sys.executable, stuck_worker.script], stdin=subprocess.PIPE, bufsize=0)
    worker.stdin.write(b"{}\n")
    stuck_worker()
    worker.stdin.close()
    assert worker.wait(60) == 1


def test_the_source_map_reaches_the_assembly():
    translation = translated(PAIR)
    compiled, source_map = translation.compilation().run(), translation.lowered.source_map
    line = translation.plans[0].sites[0].line
    for lines in (
        list_ir(translation.lowered.text, source_map),
        list_ir(compiled.optimised_ir, source_map),
        list_assembly(compiled.assembly, source_map),
    ):
        (multiply,) = (x for x in lines if x.brief and ("amdgcn.wmma" in x.brief or "v_wmma" in x.brief))
        assert multiply.origin == (line, (0, 1), Role.MULTIPLY)
        assert {x.origin.role for x in lines if x.origin} == {None, *Role}
        assert not any("!dbg" in x.brief or ".loc" in x.brief for x in lines if x.brief)
    code = [x for x in lines if x.brief and is_instruction(x.text)]
    assert all(x.origin.role for x in code if "bpermute" in x.text)
