import gzip
import json

import pytest

from tests.inspector.user import inspecting
from tests.kernels import PAIR, REWRITTEN, SAMPLES, kernel, sample
from tests.translator.containers.packing import elf, entry, fatbin, pe

PLAIN, WITH_A_GAP = (kernel(body).replace(" k(", f" {name}(") for name, body in (("plain", "ret;"), ("odd", "frob;")))
TARGETS = fatbin(entry(REWRITTEN, 75), entry(PAIR, 86, "zstd"), entry(REWRITTEN, 90))


@pytest.fixture
def library(tmp_path):
    (path := tmp_path / "lib.dll").write_bytes(pe(fatbin(entry(PLAIN, codec="lz4")) + TARGETS))
    return path


@pytest.fixture
def dump(tmp_path):
    files = {
        "a.ptx": PAIR[:-300].encode(),
        "b.ptx.gz": gzip.compress(REWRITTEN.encode()),
        "deep/module_7": WITH_A_GAP.encode(),
        "deep/lib.so": elf(fatbin(entry(PLAIN + ".entry wrong() { mov.u32 %r1, 0; }"))),
        "log.txt": b"started",
        "machine.fatbin": fatbin(entry("\x7fELF", kind=2)),
    }
    for name, data in files.items():
        (path := tmp_path / "dump" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return tmp_path / "dump"


def test_a_report_goes_past_bad_files_and_ends_with_totals(cli, dump):
    status, out, err = cli("report", dump, "--json")
    report = json.loads(out)
    assert status == 2
    assert [(x["name"], x["module"].removeprefix(f"{dump}/")) for x in report["kernels"]] == [
        ("k", "b.ptx.gz"),
        ("plain", "deep/lib.so[0.sm_80]"),
        ("odd", "deep/module_7"),
    ]
    assert [x["module"] for x in report["errors"]] == [f"{dump}/a.ptx", f"{dump}/deep/lib.so[0.sm_80]"]
    assert ("cut short" in err, "{ mov.u32 %r1, 0; }" in err, len(report["skipped"])) == (True, True, 2)
    assert {"kind": "pair", "reason": "operand-written-between", "sites": 2} in report["totals"]["refusals"]
    totals = cli("report", dump).out.partition("Totals: ")[2]
    assert totals.startswith("3 kernels in 3 modules")
    assert totals.endswith("1  frob is not an instruction that we translate\n")


def test_one_module_is_chosen_by_kernel_and_then_by_target(cli, library):
    def wmmas(*words):
        return cli("emit", library, "--as", "asm", *words).out.count("\tv_wmma")

    assert (wmmas("--kernel", "k"), wmmas("--module", "sm_90"), wmmas("--module", "1.sm_86")) == (1, 2, 1)
    assert cli("emit", library, "--as", "asm").out.count(".amdhsa_kernel ") == 2
    assert "there are: 0.sm_80, 1.sm_75" in cli("report", library, "--module", "sm_50").err
    assert "no kernel is named 'x'" in cli("verify", library, "--kernel", "x").err


def test_namesakes_in_two_modules_are_never_mixed_up(cli, tmp_path):
    (path := tmp_path / "lib.so").write_bytes(elf(fatbin(entry(PAIR)) + fatbin(entry(REWRITTEN))))
    assert "several modules define k" in cli("emit", path, "--as", "ir").err
    assert "1  k  in 0.sm_80\n     2  k  in 1.sm_80" in cli("verify", path, "--kernel", "k").err


def test_a_launch_finds_its_kernel(cli, tmp_path):
    (path := tmp_path / "lib.so").write_bytes(elf(TARGETS + fatbin(entry(sample("hazard")))))
    assert "as expected" in cli("run", path, "--launch", SAMPLES / "hazard.json", "--on", "ptx").out


def test_extract_adds_files_and_replaces_none(cli, library, dump, tmp_path):
    out = tmp_path / "out"
    assert [cli("extract", library, "-o", out).status for _ in range(2)] == [0, 0]
    assert len(list(out.iterdir())) == 4
    target = out / "lib.dll.1.sm_86.ptx"
    assert target.read_text() == PAIR
    target.write_text("edited")
    assert (cli("extract", library, "-o", out).status, target.read_text()) == (2, "edited")
    assert cli("extract", dump, "-o", out).status == 0
    assert (out / "b.ptx").read_text() == REWRITTEN
    assert (out / "deep/lib.so.0.sm_80.ptx").exists()


async def test_the_overview_has_every_module(library):
    async with inspecting(library) as user:
        assert "lib.dll[1.sm_86] › k" in user.screen
        await user.menu("K")
        assert [row.module for row in user.app.overview.table.rows if row.name == "plain"] == ["0.sm_80"]
        await user.press("slash", *"k sm_90", "enter", "enter")
        await user.sees("lib.dll[1.sm_75] › k")  # It is the same kernel.
        await user.press()
        assert user.wmmas == 2
        library.write_bytes(pe(fatbin() + fatbin(entry(PAIR, 75))))
        await user.sees("2 paired")


def test_mma_describes_a_form_and_writes_a_kernel_for_it(cli, saved):
    opcode = "mma.sp.sync.aligned.m16n8k32.row.col.f32.bf16.bf16.f32"
    out = " ".join(cli("mma", opcode).out.split())
    for part in ("from sm_80 and PTX 7.1", "A 16x32 bf16, sparse 4 .b32", "the constant 0 or 1", "It takes 2 WMMAs"):
        assert part in out
    assert "emulated" in cli("mma", opcode, "--rules", "d4r").out
    assert cli("verify", saved(cli("mma", opcode, "--ptx").out)).status == 0
    status, out, err = cli("mma", opcode.replace(".sp", ""))
    assert (status, out, "not .m16n8k32" in err, "m16n8k16.row.col.f32.bf16" in err) == (2, "", True, True)
    assert "m16n8k64|m16n8k128" in cli("mma").out


def test_the_mma_command_knows_wgmma(cli, saved):
    opcode = "wgmma.mma_async.sync.aligned.m64n40k16.f32.bf16.bf16"
    assert all(part in cli("mma", opcode).out for part in ("valid from sm_90a", "in shared memory", "takes 3 WMMAs"))
    assert cli("verify", saved(cli("mma", opcode, "--ptx").out)).status == 0
    assert "the shape must be one of m64n8k16" in cli("mma", opcode.replace("n40", "n44")).err
