"""Whose launches a trace's log gives, and which of a fatbin's modules ZLUDA takes."""

import pytest

import translator
from inspector.cli import main
from tests.kernels import kernel
from tests.translator.containers.packing import entry, fatbin
from tests.translator.containers.tracing import call, launch, load, traced_module
from translator.containers.traces import traced_beside

PLAIN = kernel("ret;")
FUNCTION = call("cuModuleGetFunction", hfunc="0xf2", hmod="0xa2", name='"k"')
WAYS = {
    "a module": load(2) + FUNCTION,
    "the runtime's own": load(2, "{CUDART_INTERFACE}::get_module_from_cubin_ext1", "result") + FUNCTION,
    "a library's module": load(2, "cuLibraryLoadData", "library", "0xb")
    + call("cuLibraryGetModule", pMod="0xa2", library="0xb")
    + FUNCTION,
    "a library's kernel": load(2, "cuLibraryLoadData", "library")
    + call("cuLibraryGetKernel", pKernel="0xc", library="0xa2", name='"k"')
    + call("cuKernelGetFunction", pFunc="0xf2", kernel="0xc"),
    "a handle that is used again": load(2, handle="0xa1") + FUNCTION.replace("0xa2", "0xa1"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_kernel_gets_only_the_launches_of_its_own_module(tmp_path, way):
    (tmp_path / "log.txt").write_text(traced_module(1, threads=64) + WAYS[way] + 2 * launch(2, threads=512))
    first, second, third = (traced_beside(str(tmp_path / f"module_000{number}_01.ptx"), "k") for number in (1, 2, 3))
    assert (first.launches, first.threads, second.launches, second.threads, third) == (1, 64, 2, 512, None)


def test_copies_that_were_each_launched_share_the_time(tmp_path):
    for number in (1, 2):
        (tmp_path / f"module_000{number}_01.ptx").write_text(PLAIN)
    (tmp_path / "log.txt").write_text(traced_module(1, threads=96) + traced_module(2, threads=96))
    assert [row.figures["time%"] for row in translator.report(tmp_path).table] == [50, 50]


def test_of_a_fatbin_zluda_takes_the_last_module_whatever_its_target(tmp_path, capfd):
    (path := tmp_path / "k.fatbin").write_bytes(fatbin(entry(PLAIN, 89), entry(PLAIN, 75)) + fatbin(entry(PLAIN, 80)))
    (taken,) = translator.report(path).as_json()["taken_by_zluda"]
    assert taken.endswith(".sm_75]")
    main(["report", str(path)])
    assert capfd.readouterr().out.endswith(f"the last that it can parse: {taken.partition('[')[2][:-1]}\n")


def test_in_a_dump_it_passes_over_what_it_could_not_parse(tmp_path):
    for name in ("0001_01", "0001_02", "0001_03", "0002_01"):
        (tmp_path / f"module_{name}.ptx").write_text(PLAIN)
    (tmp_path / "module_0001_03.log").write_text("an unknown instruction")
    assert translator.report(tmp_path).taken_by_zluda == (str(tmp_path / "module_0001_02.ptx"),)
