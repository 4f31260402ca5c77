"""Every reason code, in general words. Nothing here comes from a kernel, so a redacted report may say all of it."""

from typing import NamedTuple


class Reason(NamedTuple):
    #: What is true of the sites that have it.
    finding: str
    #: What would change the decision. `{site}` is the first of its sites.
    remedy: str
    #: A refusal that costs nothing.
    is_harmless: bool = False
    #: The conversions that a refused shadow leaves at its sites.
    converts: tuple[str, ...] = ("in", "out")


_UNPAIR = "--site-off {site}:pair would give each a WMMA of its own."
_UNSHADOW = "--site-off {site}:shadow would convert it at each site."
_MAKE_UNIFORM = "Make that branch depend only on values that are the same in every lane."
_LIFT = "Lift the veto."
_BY_VALUE = "--rules full follows values, and does not mind this."

_WMMA = {
    "has-wmma": Reason("computed by WMMA", "--site-off {site}:wmma would emulate it with dot products."),
    "option-off": Reason("emulated: WMMA is off", "Turn --wmma on."),
    "vetoed": Reason("emulated: vetoed", _LIFT),
    "no-wmma-for-form": Reason("emulated: no WMMA suits its form", "Use another form. `ptx-inspect mma` lists them."),
    "slower-alone": Reason("emulated: alone, its WMMAs would be slower", "Multiply each A by two Bs, in one block."),
    "no-matrix-unit": Reason("emulated: the target has no matrix unit", "Only an --arch that has one."),
    "not-d4r-form": Reason(
        "emulated: not d4r's one form",
        "Use that form, or --rules full, which takes many more.",
    ),
    "not-d4r-target": Reason("emulated: d4r's patch is for gfx11", "Use --rules full, or an --arch of gfx11."),
    "unreachable": Reason("never reached", "Only a branch that leads to it.", is_harmless=True),
}

_PAIR = {
    "shares-a": Reason("paired by A", _UNPAIR),
    "shares-b": Reason("paired by B", _UNPAIR),
    "option-off": Reason("single: pairing is off", "Turn --pair on."),
    "vetoed": Reason("not paired: vetoed", _LIFT),
    "fills-wmma": Reason("fills a WMMA alone", "Nothing: there is no room for a partner.", is_harmless=True),
    "odd-columns": Reason("single: 8 columns are left over", "Make N a multiple of 16."),
    "dependent": Reason(
        "single: waits for its partner", "Give the two separate accumulators, and nothing that orders them."
    ),
    "partner-taken": Reason("single: the odd one out", "One more independent MMA with this operand, in this block."),
    "operand-written-between": Reason(
        "single: an operand is written between", "Move that write before the first MMA or after the second."
    ),
    "shares-only-b": Reason("single: shares only B", "Tile along N, so that two MMAs of the block have the same A."),
    "nothing-shared": Reason("single: nothing shares its A", "Another MMA of this form and this A, in this block."),
    "last-site": Reason("single: the last site", "An MMA right after it, with the same A."),
    "different-blocks": Reason("single: a block ends between", "Leave no label, branch or guard between the two."),
    "different-a": Reason(
        "single: the next names another A",
        "Make MMAs with one A neighbours. --rules full finds them anywhere in a block.",
    ),
    "register-type": Reason("single: an operand's declared type", f"Declare A and B as .b32. {_BY_VALUE}"),
    "not-a-register": Reason("single: an operand is a constant", f"Put the constant in a register. {_BY_VALUE}"),
    "c-has-no-shadow": Reason(
        "single: the next one's C has no shadow", "Give that C a shadow. --rules full pairs without one."
    ),
    "b-is-in-a-shadow": Reason("single: the next one's B is in a shadow", f"Copy B to other registers. {_BY_VALUE}"),
}

_SHADOW = {
    "feeds-mma": Reason("shadowed from MMA to MMA", _UNSHADOW),
    "loop-carried": Reason("shadowed round a loop", _UNSHADOW),
    "read-after-loop": Reason("shadowed until the loop is over", _UNSHADOW),
    "converted-once": Reason("C converted once, ahead of its uses", _UNSHADOW),
    "element-wise": Reason("shadowed through element-wise work", _UNSHADOW),
    "feeds-operand": Reason("shadowed into the next MMA's A", _UNSHADOW),
    "summed": Reason("shadowed into a sum that the loop carries", _UNSHADOW),
    "reduced": Reason("shadowed through a reduction", _UNSHADOW),
    "converted-later": Reason("shadowed until less has to be converted", _UNSHADOW),
    "candidate": Reason("shadowed in the whole function", _UNSHADOW),
    "option-off": Reason("converted: shadowing is off", "Turn --shadow on."),
    "vetoed": Reason("converted: vetoed", _LIFT),
    "free": Reason("C is free", "A C that differs between lanes would be converted.", is_harmless=True),
    "unused": Reason("D is never read", "A reader would have it converted.", is_harmless=True),
    "read-by-other-code": Reason(
        "D converted: other code reads it",
        "A result has to convert once, when it is final. Until then, pass it only as the C of the next MMA.",
        converts=("out",),
    ),
    "written-by-other-code": Reason(
        "C converted: other code writes it",
        "Apply one element-wise operation to a whole result, with no guard, and let nothing else read what it makes.",
        converts=("in",),
    ),
    "regrouped": Reason(
        "C converted: its words are regrouped", "Pass one MMA's D to the next whole and in order.", converts=("in",)
    ),
    "divergent-merge": Reason(
        "C converted: lanes may disagree",
        _MAKE_UNIFORM,
        converts=("in",),
    ),
    "overlapping-candidates": Reason(
        "converted: its C overlaps another", f"Use each register in only one C pair, in one order. {_BY_VALUE}"
    ),
    "not-two-registers": Reason(
        "C converted: one register twice", f"Copy it into two registers. {_BY_VALUE}", converts=("in",)
    ),
    "register-type": Reason("converted: C's declared type", f"Declare C as .b32. {_BY_VALUE}"),
    "not-a-register": Reason(
        "C converted: it is a constant", f"Put it in two registers. {_BY_VALUE}", converts=("in",)
    ),
}

_UNSQUARE = "--site-off {site}:shape would give each quarter a 16x16 one."
_FORCE = "--mfma-shape 32 would use one all the same."
_SHAPE = {
    "pays": Reason("in a 32x32 WMMA", _UNSQUARE),
    "forced": Reason("in a 32x32 WMMA, as asked", _UNSQUARE),
    "vetoed": Reason("16x16: vetoed", _LIFT),
    "option-off": Reason("in the shape that was asked for", "--mfma-shape auto.", is_harmless=True),
    "small-form": Reason("4x4: its form fills that", "--site-off {site}:wmma would emulate it.", is_harmless=True),
    "form-needs-moves": Reason(
        "16x16: its form has no other shape", "A dense form with 32 bytes along k has.", is_harmless=True
    ),
    "no-square": Reason(
        "16x16: no 32x32 tile", "Give each warp two As and 32 columns of B, in one block.", is_harmless=True
    ),
    "takes-result": Reason("16x16: its A lies ready for that", "Load A from memory.", is_harmless=True),
    "operand-gathered": Reason("16x16: an operand is in registers", _FORCE, is_harmless=True),
    "read-twice": Reason("16x16: an operand would be read twice", _FORCE, is_harmless=True),
    "sum-converted": Reason("16x16: its sum does not stay in a loop", _FORCE, is_harmless=True),
}

_REGATHER = "--site-off {site}:direct would gather it from NVIDIA's layout, where it is used."
_DIRECT = {
    "read-directly": Reason("operand read straight into WMMA layout", _REGATHER),
    "gathered-once": Reason("operand gathered once for all its uses", _REGATHER),
    "option-off": Reason("operand gathered: direct operands are off", "Turn --direct on."),
    "vetoed": Reason("operand gathered: vetoed", _LIFT),
    "not-loaded": Reason(
        "operand gathered: no fit load writes it", "Load it with ldmatrix, wmma.load or ld.shared, with no guard."
    ),
    "addresses-vary": Reason(
        "operand gathered: its addresses vary", "Use ldmatrix, or step the address by the same in every lane."
    ),
    "read-by-other-code": Reason("operand gathered: other code reads it", "Give that code a load of its own."),
    "loads-differ": Reason(
        "operand gathered: its halves are loaded apart", "Load both in one way, with no store or barrier between."
    ),
    "divergent-merge": Reason("operand gathered: lanes may disagree", _MAKE_UNIFORM),
    "no-registers": Reason(
        "operand gathered: no VGPRs to carry it", "Load it in the turn that uses it, or use a smaller tile or block."
    ),
    "form-needs-moves": Reason(
        "operand gathered: its form needs moves", "A dense form, with bytes that lie along k, has none."
    ),
}

_CHAIN = {
    "fills-k": Reason(
        "chained: two halves of k in one WMMA", "--site-off {site}:chain would give each a WMMA of its own."
    ),
    "option-off": Reason("half of k is unused: chaining is off", "Turn --chain on."),
    "vetoed": Reason("half of k is unused: vetoed", _LIFT),
    "nothing-follows": Reason(
        "half of k is unused: nothing adds to it", "Unroll along k, so that one turn has two steps of it."
    ),
    "read-by-other-code": Reason(
        "half of k is unused: the sum so far is read", "Pass its result only as the C of the next MMA."
    ),
    "rounds-between": Reason(
        "half of k is unused: f16 is rounded between",
        "Accumulate in f32, or use --wide-accumulators, which changes results.",
    ),
    "pairs-differ": Reason(
        "half of k is unused: the next is paired otherwise", "Keep the MMAs in one order at each step of k."
    ),
    "not-shadowed": Reason("half of k is unused: its result has no shadow", "Give that result its shadow back."),
}

_UNCLAMP = {
    "cannot-overflow": Reason("not clamped: it cannot overflow", "--site-off {site}:unclamp would clamp it."),
    "may-overflow": Reason("clamped: it may overflow", "Leave .satfinite out, if k is too short for an overflow."),
    "option-off": Reason("clamped: unclamping is off", "Turn --unclamp on."),
    "vetoed": Reason("clamped: vetoed", _LIFT),
}

_OVERLAP = {
    "next-turn": Reason("copies stored a turn later", "--no-overlap would store each at once."),
    "together": Reason("copies loaded together", "--no-overlap would store each at once."),
    "awaited-soon": Reason(
        "copies stored in their turn: awaited", "With one more stage in the pipeline, no wait needs them so soon."
    ),
    "few-registers": Reason(
        "copies stored in their turn: no VGPRs", "Use a smaller tile, or more warps for the same one."
    ),
    "option-off": Reason("copies wait one by one: overlap is off", "Turn --overlap on."),
    "vetoed": Reason("copies wait one by one: vetoed", _LIFT),
}

_FLUSH = {
    "all-flush": Reason(".ftz is the wave's mode", "--no-flush would flush around each instruction."),
    "others-keep": Reason(".ftz costs instructions: others keep subnormals", "Give that instruction .ftz too."),
    "has-calls": Reason(".ftz costs instructions: there are calls", "Inline the functions."),
    "option-off": Reason(".ftz costs instructions: the mode is off", "Turn --flush on."),
}

_KINDS = {
    "overlap": _OVERLAP,
    "flush": _FLUSH,
    "wmma": _WMMA,
    "pair": _PAIR,
    "shadow": _SHADOW,
    "shape": _SHAPE,
    "direct": _DIRECT,
    "chain": _CHAIN,
    "unclamp": _UNCLAMP,
}
REASONS = {(kind, code): reason for kind, reasons in _KINDS.items() for code, reason in reasons.items()}
