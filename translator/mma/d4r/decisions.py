"""What d4r decides. The numbers of its rules are those of docs/rewrite.md."""

from collections import defaultdict
from collections.abc import Iterator

from translator.mma.d4r.rewrite import D4R_FAMILY, D4rRewrite, Pair
from translator.mma.decisions import emulate, may_be_paired, unless_overruled, use_wmma
from translator.mma.plan import Decision, Site, name_sites
from translator.ptx.facts import ControlFlow
from translator.ptx.program import Instruction, Label, Operand, Register, items_of, registers_in

_FORM = sorted(["sync", "aligned", "m16n8k16", "row", "col", "f16", "f16", "f16", "f16"])
_WORD_TYPES = ("b32", "u32", "s32")


def decide_as_d4r(rewrite: D4rRewrite) -> None:
    """Makes all of d4r's decisions, by the names of registers and the order of the file."""
    rewrite.decisions = _Rules(rewrite).decide()


class _Rules:
    """An MMA is known here by its index in the function's body."""

    def __init__(self, rewrite: D4rRewrite) -> None:
        self._function = rewrite.unit.function
        self._options = rewrite.options
        self._shadows = rewrite.shadows
        self._sites = {site.instruction_id: site for site in rewrite.sites}
        code = enumerate(self._function.body)
        self._mmas = {index: item for index, item in code if isinstance(item, Instruction) and item.id in self._sites}
        self._scheme, self._chosen = rewrite.scheme, list[int]()
        self._shadowed, self._in_shadow = set[Pair](), set[Register]()

    def decide(self) -> list[Decision]:
        wmma = {index: self._decide_wmma(mma) for index, mma in self._mmas.items()}
        self._chosen = [index for index, decision in wmma.items() if may_be_paired(decision, self._options)]
        made = [*wmma.items(), *self._decide_shadows()]
        self._shadowed = {pair for decision, pair in self._shadows.items() if decision.taken}
        self._in_shadow = {register for pair in self._shadowed for register in pair}
        made += self._decide_pairs()
        return [decision for _, decision in sorted(made, key=lambda entry: entry[0])]

    def _site(self, index: int) -> Site:
        return self._sites[self._mmas[index].id]

    def _decide_wmma(self, mma: Instruction) -> Decision:
        """Rule 1."""
        site = self._sites[mma.id]
        if (family := self._scheme.family) != D4R_FAMILY:
            why = f"d4r's patch is written for the WMMA of {D4R_FAMILY}, and that of {family} has other layouts"
            return emulate(site, "not-d4r-target", why)
        if mma.opcode.name != "mma" or sorted(mma.opcode.modifiers) != _FORM:
            return emulate(site, "not-d4r-form", "d4r takes only m16n8k16 with f16 inputs and an f16 accumulator")
        return unless_overruled(use_wmma(site, self._scheme), self._options)

    def _decide_shadows(self) -> Iterator[tuple[int, Decision]]:
        """Rule 2: one decision for each candidate, at its first site, and one for each C that is none."""
        candidates: dict[Pair, list[int]] = defaultdict(list)
        for index in self._chosen:
            site, c = self._site(index), self._mmas[index].sources[2]
            match c:
                case (Register() as x, Register() as y) if x is not y and not _wrongly_declared(c):
                    candidates[x, y].append(index)
                    continue
            reason, why = _wrongly_declared(c) or ("not-two-registers", "it is not two different registers")
            message = f"The C of site {site.index} gets no shadow: {why}."
            yield index, Decision("shadow", False, reason, (site.index,), (site.line,), message, site.registers("c"))
        containing = defaultdict(list)
        for pair in candidates:
            for register in pair:
                containing[register].append(pair)
        for pair, indices in candidates.items():
            sites = tuple(self._site(index).index for index in indices)
            names = pair[0].name, pair[1].name
            if rivals := [other for register in pair for other in containing[register] if other != pair]:
                line = self._site(candidates[rivals[0]][0]).line
                message = f"{_spell(pair)} gets no shadow: it overlaps {_spell(rivals[0])}, the C at line {line}."
                yield indices[0], Decision("shadow", False, "overlapping-candidates", sites, (line,), message, names)
            else:
                message = f"{_spell(pair)}, the C of {name_sites(sites)}, has a shadow in the whole function."
                candidate = Decision("shadow", True, "candidate", sites, (), message, names)
                decision = unless_overruled(candidate, self._options)
                self._shadows[decision] = pair
                yield indices[0], decision

    def _decide_pairs(self) -> Iterator[tuple[int, Decision]]:
        """Rule 4. A decision stands at its second site."""
        paired = None
        for first, second in zip(self._chosen, [*self._chosen[1:], None], strict=False):
            one = self._site(first)
            if first == paired:
                continue
            if second is None:
                message = f"Site {one.index} is not paired: no site follows it."
                yield first, Decision("pair", False, "last-site", (one.index,), (one.line,), message)
                continue
            sites = one.index, self._site(second).index
            if refusal := self._why_not_paired(first, second):
                reason, line, why, registers = refusal
                message = f"Site {sites[0]} is not paired with site {sites[1]}: {why}."
                yield second, Decision("pair", False, reason, sites, (line,), message, registers)
            else:
                paired = second
                message = f"Sites {sites[0]} and {sites[1]} are paired: they are neighbours, and name the same A."
                pairing = Decision("pair", True, "shares-a", sites, (), message, one.registers("a"), "a")
                yield second, unless_overruled(pairing, self._options)

    def _why_not_paired(self, first: int, second: int) -> tuple[str, int, str, tuple[str, ...]] | None:
        """The first condition of rule 4 that fails: its reason, line, explanation and registers."""
        span = self._function.body[first : second + 1]
        later = self._mmas[second]
        names = self._site(second).registers
        for item in span:
            if isinstance(item, Label) or item.guard or item.opcode.facts.flow is not ControlFlow.NEXT:
                what = "label" if isinstance(item, Label) else f"{'guarded ' if item.guard else ''}{item.opcode.name}"
                line = item.position.line
                return "different-blocks", line, f"the {what} at line {line} ends a block", ()
        a, b, c = later.sources
        if self._mmas[first].sources[0] != a:
            both = self._site(first).registers("a") + names("a")
            return "different-a", later.line, "they do not name the same A registers", both
        if wrong := _wrongly_declared(a) or _wrongly_declared(b):
            return wrong[0], later.line, wrong[1], names("ab")
        if c not in self._shadowed:
            return "c-has-no-shadow", later.line, "the second's C has no shadow", names("c")
        if held := next((register.name for register in registers_in(b) if register in self._in_shadow), None):
            return "b-is-in-a-shadow", later.line, f"the second's B register {held} belongs to a shadow", (held,)
        roles = {
            register: name for name, words in zip("CBA", (c, b, a), strict=True) for register in registers_in(words)
        }
        for item in span[:-1]:
            if isinstance(item, Instruction) and (
                written := next((register for register in item.writes() if register in roles), None)
            ):
                why = f"the second's {roles[written]} register {written.name} is written at line {item.line}"
                return "operand-written-between", item.line, why, (written.name,)
        return None


def _wrongly_declared(words: Operand) -> tuple[str, str] | None:
    for word in items_of(words):
        if not isinstance(word, Register):
            return "not-a-register", "an operand is a constant, not a register"
        if word.type.name not in _WORD_TYPES:
            return "register-type", f"{word.name} is declared .{word.type.name}, not .b32, .u32 or .s32"
    return None


def _spell(pair: Pair) -> str:
    return f"{{{pair[0].name}, {pair[1].name}}}"
