import pytest

from tests.kernels import (
    F32_MMA,
    SAMPLES,
    assembly_of,
    line_of,
    loop,
    mma,
    mma_kernel,
    plan_of,
    refusals,
    translated,
    unless,
    verdicts,
)

FIRST, SECOND = mma("c0", "a0", "b0"), mma("c2", "a0", "b2")
UNPACK = "mov.b32 {%h0, %h1}, %c0; mov.b32 {%h2, %h3}, %c1;"
PACK = "mov.b32 %c0, {%h0, %h1}; mov.b32 %c1, {%h2, %h3};"


def full(*lines, **options):
    return plan_of(mma_kernel(*lines), **options)


@pytest.mark.parametrize(
    ("lines", "partners"),
    [
        pytest.param([FIRST, mma("c4", "a4", "b4"), SECOND, mma("c6", "a4", "b6")], [2, 3, 0, 1], id="not neighbours"),
        pytest.param([FIRST, "ld.global.b32 %b2, [%at];", SECOND], [1, 0], id="B loaded between"),
        pytest.param([FIRST, "@%odd ld.global.b32 %b2, [%at];", "$label:", SECOND], [1, 0], id="a guard and a label"),
        pytest.param([FIRST, "mov.b32 %a4, %a0;", mma("c2", "a4 a1 a2 a3", "b2")], [1, 0], id="A through a copy"),
        pytest.param(
            [FIRST, mma("c0", "a4", "b4"), "ld.global.b32 %b2, [%at];", SECOND, mma("c2", "a4", "b6")],
            [2, 3, 0, 1],
            id="two chains, one after the other",
        ),
        pytest.param(
            [FIRST, mma("c0", "a4", "b4"), mma("c2", "a4", "b6"), SECOND],
            [3, None, None, 0],
            id="pairs that would cross",
        ),
        pytest.param([f"@%always {FIRST}", f"@%always {SECOND}"], [1, 0], id="under one guard"),
        pytest.param(
            [FIRST, "st.shared.b32 [0], %c0;", "ld.global.b32 %b2, [%at];", SECOND], [1, 0], id="other memory"
        ),
    ],
)
def test_pairs(lines, partners):
    assert [site.partner for site in full(*lines).sites] == partners


@pytest.mark.parametrize(
    ("lines", "reason", "blamed"),
    [
        ([FIRST, mma("c0", "a0", "b2")], "dependent", "{%b0"),
        ([FIRST, "st.global.b32 [%at], %c0;", "ld.global.b32 %b2, [%at+4];", SECOND], "dependent", "[%at+4]"),
        ([FIRST, "not.b32 %a1, %a1;", SECOND], "operand-written-between", "not.b32"),
        ([FIRST, mma("c2", "a4", "b0")], "shares-only-b", "{%a4"),
        ([FIRST, SECOND, mma("c4", "a0", "b4")], "partner-taken", "{%b2"),
        ([FIRST, unless("%always", SECOND)], "nothing-shared", "{%b0"),
    ],
)
def test_a_site_that_is_left_single_says_why(lines, reason, blamed):
    found, _, lines_blamed = refusals(full(*lines), "pair")[0]
    assert (found, lines_blamed) == (reason, (line_of(mma_kernel(*lines), blamed),))


def test_sites_of_eight_rows_pair_by_b():
    form = "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32"
    plan = full(
        f"{form} {{%c0, %c1}}, {{%a0}}, {{%b0}}, {{%c0, %c1}};", f"{form} {{%c2, %c3}}, {{%a1}}, {{%b0}}, {{%c2, %c3}};"
    )
    assert [x.reason for x in plan.decisions if x.kind == "pair"] == ["shares-b"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        pytest.param([FIRST], "S:CC", id="alone"),
        pytest.param([mma("c4", "a0", "b0", "c0"), mma("c6", "a4", "b0", "c4")], "S:CS S:SC", id="other names"),
        pytest.param([FIRST, mma("c2", "a4", "b0", "c1 c0")], "S:CC S:CC", id="swapped"),
        pytest.param(["mov.b32 %c7, 0;", mma("c0", "a0", "b0", "c7 c7")], "S:FC", id="a constant"),
        pytest.param([mma("c0", "a0", "b0", "c7 c7"), mma("c2", "a4", "b0", "c7 c7")], "S:SC S:SC", id="one bias"),
        pytest.param([loop(FIRST)], "S:SS", id="a loop"),
        pytest.param([loop(unless("%always", loop(FIRST, depth=1)))], "S:SS", id="nested loops"),
        pytest.param([loop(FIRST, count="%lane")], "S:SS", id="the MMA shows that the loop is uniform"),
        pytest.param([UNPACK, loop(PACK, FIRST, UNPACK), PACK], "S:SS", id="in halves"),
        pytest.param([loop(FIRST, "add.f16x2 %c0, %c0, %b7;")], "S:CC", id="updated in the loop"),
        pytest.param([loop(mma("c0", "a0", "b0", opcode=F32_MMA))], "S:SS", id="f32"),
        pytest.param([FIRST, unless("%odd", "mov.b32 %c0, 0; mov.b32 %c1, 0;"), FIRST], "S:CC S:CC", id="divergent"),
        pytest.param([FIRST, unless("%always", "mov.b32 %c0, 0; mov.b32 %c1, 0;"), FIRST], "S:CS S:SC", id="uniform"),
    ],
)
def test_shadows(lines, expected):
    assert verdicts(full(*lines)) == expected


@pytest.mark.parametrize("lines", [[loop(FIRST)], [UNPACK, loop(PACK, FIRST, UNPACK), PACK]])
def test_a_loop_converts_once_before_and_once_after(lines):
    assert [(x.direction, x.in_loop) for x in full(*lines).conversions] == [("in", False), ("out", False)]


def test_an_accumulator_is_converted_before_lanes_leave():
    lines = loop(FIRST), "@%odd ret;"
    assert full(*lines).conversions[-1].line <= line_of(mma_kernel(*lines), "@%odd ret")


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, "P1:SS P0:SS"), ({"pair": False}, "S:SS S:SS"), ({"shadow": False}, "P1:CC P0:CC"), ({"wmma": False}, "E E")],
)
def test_switches(options, expected):
    assert verdicts(full(loop(FIRST, SECOND), **options)) == expected


@pytest.mark.parametrize("rules", ["full", "d4r"])
def test_stop_after_keeps_a_prefix_of_one_plan(rules):
    whole = full(loop(FIRST, SECOND), rules=rules)
    plans = [full(loop(FIRST, SECOND), rules=rules, stop_after=n) for n in range(len(whole.decisions) + 2)]
    for count, plan in enumerate(plans):
        assert [x.message for x in plan.decisions] == [x.message for x in whole.decisions[:count]]
    assert (verdicts(plans[0]), verdicts(plans[-1])) == ("E E", verdicts(whole))


@pytest.mark.parametrize(("options", "wmmas"), [({}, 1), ({"pair": False}, 2), ({"wmma": False}, 0)])
def test_the_assembly_has_the_wmmas_that_the_verdicts_imply(options, wmmas):
    assembly = assembly_of(mma_kernel(FIRST, SECOND), **options)
    assert assembly.count("v_wmma") == assembly.count("v_wmma_f32") == wmmas


def test_sites_in_a_called_function_are_planned_in_file_order():
    callee = f".func f() {{ .reg .b32 %a<4>, %b<2>, %c<2>; {FIRST} ret; }}\n.entry"
    plan = plan_of(mma_kernel(FIRST, SECOND, "call f;").replace(".entry", callee))
    assert [site.partner for site in plan.sites] == [None, 2, 1]


def test_the_ir_does_not_depend_on_where_objects_lie_in_memory():
    text = (SAMPLES / "decayed_blocks.ptx").read_text()
    assert len({translated(text).lowered.text for _ in range(4)}) == 1


def test_a_sum_that_is_merged_twice_is_one_tile():
    copy = "mov.b32 %c4, %c0; mov.b32 %c5, %c1;"
    plan = full(FIRST, copy, unless("%always", FIRST, copy))
    assert [conversion.direction for conversion in plan.conversions] == ["in", "out"]
