import io
import json
import sys
from pathlib import Path

import pytest

from inspector.samples import sample_files
from tests.kernels import PAIR, SAMPLES, kernel

HAZARD = SAMPLES / "hazard.ptx"
WITH_A_GAP = kernel("frobnicate %r1;")
TOO_MUCH_LDS = PAIR.replace("mma.sync", ".shared .b8 tile[370000]; st.volatile.shared.u32 [tile], 1; mma.sync", 1)


def test_the_json_report(cli):
    status, out, _ = cli("report", HAZARD, "--json", "--rules", "d4r")
    report = json.loads(out)
    (found,) = report["kernels"]
    assert (status, report["schema"], report["options"]["rules"]) == (0, 1, "d4r")
    assert found["sites"][0] == {
        "index": 0,
        "line": 47,
        "opcode": "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16",
        "verdicts": ["paired", "shadowed"],
        "lowering": "paired",
        "partner": 1,
        "chained": None,
        "square": [],
        "c": "shadowed",
        "d": "shadowed",
    }
    assert set(found["decisions"][0]) == {
        "index",
        "kind",
        "taken",
        "reason",
        "sites",
        "lines",
        "matrix",
        "message",
        "registers",
        "remedy",
    }
    assert set(found["conversions"][0]) == {"line", "direction", "in_loop", "sites", "decision"}
    assert set(found["resources"]) > {"vgprs", "sgprs", "spills", "scratch_bytes", "lds_bytes", "occupancy"}
    assert [hazard["line"] for hazard in found["hazards"]] == [50]
    assert min(found["seconds"].values()) > 0


def test_the_samples_show_every_verdict_between_them(cli):
    headings = " ".join(cli("report", path).out.splitlines()[2] for path in sample_files())
    assert all(verdict in headings for verdict in ("paired", "shadowed", "converted", "emulated"))


def test_report_reads_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(HAZARD.read_bytes())))
    assert "2 sites, 2 paired" in cli("report", "-").out


def test_a_flag_overrides_the_environment(cli, monkeypatch):
    monkeypatch.setenv("D4R_ZLUDA_WMMA", "0")
    out = cli("report", HAZARD).out
    assert "no-wmma (from D4R_ZLUDA_WMMA)" in out
    assert "2 emulated" in out
    assert "2 paired" in cli("report", HAZARD, "--wmma").out


@pytest.mark.parametrize(("stage", "mark"), [("ir", "@ptx.operand.a"), ("opt-ir", "ds.bpermute"), ("asm", "v_wmma")])
def test_emit_writes_text_to_standard_output(cli, stage, mark):
    status, out, _ = cli("emit", HAZARD, "--as", stage)
    assert status == 0
    assert mark in out


def test_emit_puts_all_kernels_in_one_module(cli, saved, tmp_path):
    path = saved(kernel("call f;", ".func f() { ret; }") + ".entry other() { call f; }")
    assert cli("emit", path, "--as", "asm").out.count(".amdhsa_kernel ") == 2
    assert cli("emit", path, "--as", "obj", "--kernel", "other", "-o", tmp_path / "k.o").status == 0
    assert (tmp_path / "k.o").read_bytes().startswith(b"\x7fELF")


def test_with_a_gap_report_prints_and_emit_does_not(cli, saved):
    path = saved(WITH_A_GAP)
    report, emit = cli("report", path, "--json"), cli("emit", path, "--as", "asm")
    assert (report.status, json.loads(report.out)["kernels"][0]["gaps"][0]["line"]) == (3, 8)
    assert (emit.status, emit.out) == (3, "")
    assert f"{path}:8:1: gap: frobnicate" in emit.err
    assert "s_endpgm" in cli("emit", path, "--as", "asm", "--allow-gaps").out


def test_with_too_much_shared_memory_the_verdicts_and_the_ir_are_still_shown(cli, saved, tmp_path):
    path, why = saved(TOO_MUCH_LDS), "370,000 bytes of shared memory"
    report, emit = cli("report", path, "--json"), cli("emit", path, "--as", "ir")
    (found,) = json.loads(report.out)["kernels"]
    assert (report.status, found["resources"], len(found["sites"]), why in report.err) == (3, None, 2, True)
    assert (emit.status, "amdgcn.wmma" in emit.out, why in emit.err) == (0, True, True)
    assert cli("screenshot", path, "-o", tmp_path / "s.txt").status == 3
    assert all(part in (tmp_path / "s.txt").read_text() for part in ("2 paired", "370,000 bytes", "call "))


@pytest.mark.parametrize("command", [["report"], ["emit", "--as", "ir"], ["screenshot", "-o", "unwritten.txt"], []])
def test_an_error_is_quoted_with_its_place(cli, saved, command):
    path = saved(kernel("\tadd.u32 %r1, %r77, 1;"))
    status, out, err = cli(*command[:1], path, *command[1:])
    assert (status, out) == (2, "")
    assert err == f"{path}:8:15: register %r77 is not declared\n   add.u32 %r1, %r77, 1;\n{' ' * 16}^\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["report", "missing.ptx"], "missing.ptx: cannot read the file"),
        (["report", "."], "the folder holds no PTX"),
        (["report", Path(__file__)], "not PTX"),
        (["report", HAZARD, "--kernel", "nope"], "1  divergent_read"),
        (["report", HAZARD, "--arch", "gfx900"], "one of gfx1100"),
        (["report", HAZARD, "--max-block", "0"], "from 1 to 1024, or off"),
        (["report", HAZARD, "--stop-after", "-1"], "--stop-after"),
        (["screenshot", HAZARD, "-o", "x.gif"], "one of .svg, .png, .html, .txt"),
        (["report", HAZARD, "--site-off", "2:pair"], "there is no site 2"),
        (["report", HAZARD, "--site-off", "0:paired"], "such as 3:pair"),
        (["screenshot", HAZARD, "-o", "x.txt", "--site-off", "2"], "there is no site 2"),
        (["screenshot", HAZARD, "-o", "x.txt", "--decision", "99"], "there is no decision 99"),
        (["bug-report", HAZARD, "-o", "x", "--line", "999"], "there is no line 999"),
        (["bug-report", HAZARD, "-o", SAMPLES], "a new or empty folder"),
        (["screenshot", HAZARD, "-o", "x.txt", "--site", "2"], "there is no site 2"),
        (["screenshot", HAZARD, "-o", "x.txt", "--theme", "nope"], "one of: dark, "),
        (["screenshot", HAZARD, "-o", "x.txt", "--size", "5x5"], "from 40x12"),
        (["emit", HAZARD, "--as", "ir", "-o", "no/such/folder"], "cannot write"),
        ([HAZARD], "needs a terminal"),
    ],
)
def test_bad_usage(cli, words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, err = cli(*words)
    assert status == 2
    assert message in err
    assert not list(tmp_path.iterdir())


def test_an_input_is_never_written_over(cli, saved):
    path = saved(kernel("ret;"))
    assert cli("emit", path, "--as", "ir", "-o", path).status == 2
    assert path.read_text() == kernel("ret;")


def test_a_failed_export_leaves_the_file_as_it_was(cli, saved, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    target = saved("precious", "screen.txt")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    status, _, err = cli("screenshot", HAZARD, "-o", target)
    assert (status, "No space left" in err) == (2, True)
    assert [path.read_text() for path in target.parent.iterdir()] == ["precious"]


def test_a_veto_needs_one_kernel(cli, saved):
    path = saved(PAIR + ".entry other() { ret; }")
    assert "--kernel" in cli("report", path, "--site-off", "0").err
    assert "1 emulated" in cli("report", path, "--site-off", "0", "--kernel", "k").out
