"""Holds each site's result in the assembly against the reference's.

The gfx run comes first, and its probes are recorded. Then the reference runs, and at each MMA checks the recorded
result against its own exact sum. If it is within what the order of summation can explain, the reference goes on with
the recorded one; so no error builds up from site to site, and the first wrong site is the one at fault.
"""

from collections import defaultdict, deque
from functools import cache
from itertools import count

import numpy as np

from translator.execute import floats
from translator.execute.grid import WarpId
from translator.execute.lanes import FULL_MASK, Array
from translator.execute.reference.fragments import Product, matrix_reader
from translator.layouts.fragments import FragmentLayout
from translator.lower.probes import SiteProbe
from translator.mma.plan import Plan, name_sites
from translator.ptx.program import Instruction
from translator.verification.findings import Finding

#: The error that one f32 addition may have: a whole unit in the last place, since tensor cores truncate.
_UNIT = 2.0**-23


class SiteResults:
    """The results of the sites, by warp, site and part, and the first conversion that changes its matrix."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._clock = plan, count()
        self.results: dict[tuple[WarpId, int, int], deque[tuple[int, Array]]] = defaultdict(deque)
        self.wrong_conversion: tuple[int, Finding] | None = None

    def record(self, warp: WarpId, probe: SiteProbe, mask: int, registers: list[Array]) -> None:
        matrices = []
        if probe.has_words:
            matrices.append(matrix_reader(probe.fragment)(registers[0][:32].view(f"u{probe.fragment.word.bytes}").T))
        if probe.shadow:
            layout, element = self._plan.scheme.shadow(probe.fragment), probe.shadow.element
            bits = registers[-1].view(f"i{element.bytes}")
            matrices.append(_arranged(bits + 0.0 if element.is_integer else floats.decode(bits, element.name), layout))
        if not probe.is_conversion:
            self.results[warp, probe.sites[0], probe.part].append((next(self._clock), matrices[0]))
        elif self.wrong_conversion is None and mask & FULL_MASK == FULL_MASK:
            self._check_conversion(warp, probe, *matrices)

    def _check_conversion(self, warp: WarpId, probe: SiteProbe, words: Array, shadow: Array) -> None:
        if probe.shadow and probe.shadow.element != probe.fragment.type:
            shadow = floats.rounded(shadow, probe.fragment.type.name)
        if at := _first((words != shadow) & ~(np.isnan(words) & np.isnan(shadow))):
            message = (
                f"The conversion at line {probe.line}, for {name_sites(probe.sites)}, is wrong in {warp}: row {at[1]}, "
                f"column {at[2]} is {words[at]:.9g} in NVIDIA's layout and {shadow[at]:.9g} in WMMA's."
            )
            finding = Finding(
                "conversion", message, probe.line, warp, probe.sites[0], at[1], at[2], shadow[at], words[at]
            )
            self.wrong_conversion = next(self._clock), finding


def _arranged(values: Array, layout: FragmentLayout) -> Array:
    """A shadow's matrix, read by the layout that the plan says it has."""
    places = _places_in(layout)
    matrix = np.zeros([indices.max() + 1 for indices in places])
    matrix[places] = values
    return matrix


@cache
def _places_in(layout: FragmentLayout) -> tuple[Array, ...]:
    """The product, the row and the column that each lane has in each register."""
    held = [[layout(lane=lane, register=word) for word in range(layout.words)] for lane in range(layout.size("lane"))]
    return tuple(np.array([[place[axis] for place in lane] for lane in held]) for axis in "qmn")


def _first(wrong: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape))) if wrong.any() else ()


class SiteChecker:
    """Checks each MMA that the reference runs against the assembly's result, and keeps those that are wrong."""

    def __init__(self, plan: Plan, recording: SiteResults, wide_accumulators: bool) -> None:
        self._sites = {site.instruction_id: site for site in plan.sites}
        self._recording, self._wide = recording, wide_accumulators
        self._gpu = plan.scheme.family
        self._wrong: dict[WarpId, tuple[float, Finding]] = {}
        #: What the first site of a chain may have erred by. The assembly has no result for it.
        self._carried_errors: dict[tuple[WarpId, int], Array] = {}
        self.runs = [0] * len(plan.sites)
        #: The first result that is wrong for PTX, and right for `--wide-accumulators`.
        self.widened: Finding | None = None
        #: A site that a warp runs more often on one executor than on the other.
        self.unmatched: Finding | None = None
        #: Of the latest check, if the assembly has a result: its D, and where that is not allowed.
        self.latest: tuple[Array, Array] | None = None

    @property
    def first_wrong(self) -> Finding | None:
        """Of each warp's first in the order of the PTX, and the conversions, the one that ran first."""
        found = [*self._wrong.values(), *filter(None, [self._recording.wrong_conversion])]
        return min(found, key=lambda entry: entry[0])[1] if found else None

    def check(self, warp: WarpId, instruction: Instruction, product: Product, result: str) -> Array:
        site = self._sites[instruction.id]
        self.runs[site.index] += 1
        self.latest = None
        error = _error_bound(product)
        if site.chained is not None and not site.ends_chain:
            self._carried_errors[warp, site.chained] = error
            return product.d
        error = error + self._carried_errors.pop((warp, site.index), 0)
        recorded = [self._recording.results[warp, site.index, part] for part in range(len(site.parts))]
        if not all(recorded):
            self._note_unmatched(warp, site.index, "less")
            return product.d
        times, parts = zip(*(results.popleft() for results in recorded), strict=True)
        time, got = min(times), np.concatenate(parts, 2)
        is_wide = self._wide and result == "f16"
        seen = floats.rounded(got, result) if is_wide else got

        def outside(error: Array) -> Finding | None:
            wrong = ~_is_within(seen, product.d, error, result)
            if site.form.a.scale:
                wrong &= np.isfinite(seen) | ~_may_overflow(product)
            self.latest = self.latest or (got, wrong)
            if not (at := _first(wrong)):
                return None
            wanted = float(product.d[at] if result == "s32" else floats.rounded(product.d, result)[at])
            message = (
                f"Site {site.index}, at line {site.line}, is wrong in {warp}: row {at[1]}, column {at[2]} of D is "
                f"{got[at]:.9g} on {self._gpu} and {wanted:.9g} in the PTX reference."
            ) + (f" Site {site.chained} is chained to it, and may be at fault." if site.ends_chain else "")
            return Finding("site", message, site.line, warp, site.index, at[1], at[2], float(got[at]), wanted)

        finding = outside(error)
        if finding and is_wide:
            # The assembly's C was not rounded, and the reference's was.
            self.widened, finding = self.widened or finding, outside(error + floats.spacing(product.c, result) / 2)
        if finding:
            self._wrong.setdefault(warp, (time, finding))
        return product.d if finding else got

    def finish(self) -> None:
        for (warp, site, _), left in self._recording.results.items():
            if left:
                self._note_unmatched(warp, site, "more")

    def _note_unmatched(self, warp: WarpId, index: int, how: str) -> None:
        line = next(site.line for site in self._sites.values() if site.index == index)
        message = f"On {self._gpu}, {warp} runs site {index}, at line {line}, {how} often than in the PTX reference."
        self.unmatched = self.unmatched or Finding("site", message, line, warp, index)


def _error_bound(product: Product) -> Array:
    """What is not finite in B makes the result so too, unless a sparse A skips it."""
    terms = np.abs(product.a) @ np.abs(np.nan_to_num(product.b, posinf=0, neginf=0)) + np.abs(product.c)
    return terms * (product.a.shape[-1] + 1) * _UNIT + 2.0**-149


def _may_overflow(product: Product) -> Array:
    """Scales can take a partial sum past the range of f32, though the whole is within it."""
    terms = np.abs(product.a) @ np.abs(product.b) + np.abs(np.nan_to_num(product.c, posinf=0, neginf=0))
    return terms > floats.FORMATS["f32"].largest


def _is_within(got: Array, exact: Array, error: Array, type: str) -> Array:
    low = high = exact
    if type not in ("s32", "f64"):
        low, high = (floats.rounded(exact + sign * np.where(np.isfinite(exact), error, 0), type) for sign in (-1, 1))
    return ((low <= got) & (got <= high)) | (np.isnan(got) & np.isnan(exact))
