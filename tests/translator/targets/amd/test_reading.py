"""Assembly as people write it."""

from functools import cache

import numpy as np
import pytest

from tests.executors import launch_of
from tests.kernels import assembly_of, kernel, line_of
from translator import InputError, RunError, load_assembly, run

ADD = "v_add_nc_u32 v1, 1, v1"


@cache
def frame():
    """A kernel that clears v1, does `BODY`, and stores v1."""
    text = assembly_of(kernel("ld.param.u64 %d0, [out]; st.global.u32 [%d0], 0;"))
    before, _, rest = text.partition("\nk:")
    code = """s_load_b64 s[0:1], s[0:1], 0x0
    v_mov_b32 v0, 0
    v_mov_b32 v1, 0
BODY
    s_waitcnt lgkmcnt(0)
    global_store_b32 v0, v1, s[0:1]
    s_endpgm"""
    return f"{before}\nk:\n    {code}\n{rest[rest.index('	.section	.rodata') :]}"


def loaded(text, folder, encoding="utf-8"):
    (path := folder / "k.s").write_bytes(text.encode(encoding))
    return load_assembly(path)


def stored(kernel):
    return run(kernel, launch_of(np.zeros(1, np.uint32))).buffers["data"][0]


@pytest.mark.parametrize(
    ("body", "additions"),
    [
        (f"/*\n{ADD}\n*/ {ADD}", 1),
        ("v_add_nc_u32 v1, /* one\nand not two */ 1, v1", 1),
        (f"{ADD} // /* \n{ADD} ; /*\n# {ADD}\n{ADD} /* ; */", 3),
        (f'.file 2 "/*"\n{ADD}', 1),
        (f".if 0\n{ADD}\n.endif", 0),
        (f".if 0\n.ifdef x\n{ADD}\n.else\n{ADD}\n.endif\n.else\n{ADD}\n{ADD}\n.endif", 2),
        (f".if 1\n{ADD}\n.else\n.rept 5\n{ADD}\n.endr\n.endif", 1),
        (f".rept 3 ; thrice\n{ADD}\n.rept 2\n{ADD}\n.endr\n.endr", 9),
        (f".rept 0\n{ADD}\n.endr", 0),
        (f"s_branch past\n.long 0xbf800000\n{ADD}\npast: also: {ADD}", 1),
        (f"unused = 4\n.set other, 5\n{ADD}", 1),
        (f"; .amdgpu_metadata\n{ADD}", 1),
    ],
)
def test_only_the_code_that_an_assembler_would_keep_runs(body, additions, tmp_path):
    assert stored(loaded(frame().replace("BODY", body), tmp_path)) == additions


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(encoding, tmp_path):
    text = frame().replace("BODY", f".rept 2\n{ADD}\n.endr").replace("\n", "\r\n")
    assert stored(loaded(text, tmp_path, encoding)) == 2


def test_lines_are_those_of_the_file_after_repetitions(tmp_path):
    text = frame().replace("BODY", f".rept 4\n{ADD}\n.endr\n/*\n*/\nlabel: v_not_b32 v1, v1")
    by_line = run(loaded(text, tmp_path), launch_of(np.zeros(1))).by_line
    assert [by_line[line_of(text, part)] for part in (ADD, "v_not", "global_store")] == [4, 1, 1]
    with pytest.raises(RunError, match="with these operands") as error:
        stored(loaded(text.replace("v1, v1", "v1"), tmp_path))
    assert error.value.line == line_of(text, "v_not")


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (".macro twice\n.endm", ".macro is not read"),
        (".irp n, 1, 2\n.endr", ".irp is not read"),
        ('.include "other.s"', ".include is not read"),
        (".ifdef FAST\n.endif", ".ifdef is not read"),
        (".if 1 + 1\n.endif", "only with a plain number"),
        ("#if 0\n#endif", "C preprocessor"),
        (".rept 2", "has no end"),
        ("/* open", "has no end"),
        (".endif", "belongs to no .if"),
        (f".rept 99999999999\n{ADD}\n.endr", "more than 1,000,000 lines"),
        (".long 0x4a020281", "bytes among the instructions"),
        (".pushsection .data", ".pushsection is not read"),
        ("v_mov_b32 v1, STEP\n.set STEP, 4", "STEP is a symbol"),
        ("v_mov_b32 v999, 0", "no register v999"),
        ("s_mov_b64 s[106:107], 0", r"no register s\[106:107\]"),
        ("v_mov_b32 v[1+1], 0", "write one register as v4"),
        ("ds_load_b64 v[3:2], v0", "ends before it starts"),
        ("v_mov_b32 v1, 010", "010 is not read"),
        ("ds_load_b32 v1, v0 offset:4*4", r"offset cannot be 4\*4"),
        ("s_branch nowhere", "not a label"),
        ("k:", "defined twice"),
    ],
)
def test_what_we_do_not_follow_is_refused_by_its_line(body, why, tmp_path):
    with pytest.raises(InputError, match=why) as error:
        loaded(frame().replace("BODY", body), tmp_path)
    assert (error.value.position.line, error.value.quoted) == (line_of(frame(), "BODY"), body.split("\n")[0])


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("\nk:", "\nj:", "no such label"),
        (".wavefront_size: 32", "", "no .wavefront_size"),
        (".offset:         0", ".offset:         99999999999", "outside its .kernarg_segment_size"),
        ("workgroup_id_x 1", "workgroup_id_x ON", "only as a plain number"),
        (".private_segment_fixed_size: 0", ".private_segment_fixed_size: 99999999999", "out of range"),
    ],
)
def test_metadata_that_cannot_be_right_is_refused(old, new, why, tmp_path):
    with pytest.raises(InputError, match=why):
        loaded(frame().replace("BODY", ADD).replace(old, new), tmp_path)


def test_a_vgpr_that_the_descriptor_does_not_ask_for_stops_the_run(tmp_path):
    assert stored(loaded(frame().replace("BODY", "v_mov_b32 v23, 0"), tmp_path)) == 0
    with pytest.raises(RunError, match="v24 is past the VGPRs") as error:
        stored(loaded(frame().replace("BODY", "v_mov_b32 v24, 0"), tmp_path))
    assert error.value.line == line_of(frame(), "BODY")
