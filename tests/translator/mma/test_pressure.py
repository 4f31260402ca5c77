import pytest

from tests.kernels import loop, mma_kernel, module_of
from translator.mma.pressure import Pressure
from translator.options import Options
from translator.passes.unit import Unit, convert_to_ssa


def loop_that_holds(words, step="%lane"):
    counting = " ".join(f"add.u32 %w{index}, %w{index}, {step};" for index in range(words))
    summing = " ".join(f"add.u32 %c7, %c7, %w{index};" for index in range(words))
    (function,) = module_of(mma_kernel(".reg .b32 %w<256>;", loop(counting), summing)).reachable_from("k")
    convert_to_ssa(unit := Unit(function))
    return Pressure(unit, Options()), next(block.loops for block in unit.graph.blocks if block.loops)


@pytest.mark.parametrize(("step", "held"), [("%lane", 101), ("%rounds", 0)])
def test_a_loop_holds_what_differs_by_lane(step, held):
    pressure, loops = loop_that_holds(100, step)
    assert pressure.room(loops) == 256 - pressure.costs.working_set - held


@pytest.mark.parametrize(
    ("room", "saving", "is_held"), [(4, 0, True), (3, 0, False), (-32, 17, False), (-32, 18, True), (-70, 36, True)]
)
def test_the_less_room_there_is_the_more_four_words_must_save(room, saving, is_held):
    pressure, loops = loop_that_holds(183 - room)
    assert pressure.hold_if_it_pays(loops, 4, saving) == is_held
    assert pressure.room(loops) == (room - 4 if is_held else room)
