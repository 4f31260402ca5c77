from dataclasses import replace

import pytest

import translator
from tests.kernels import SAMPLES
from translator.options import DESCRIPTIONS, Options
from translator.targets.registry import target_for


def values_of(description):
    return description.choices or description.numbers or (False, True)


@pytest.mark.parametrize("arch", ["gfx1100", "gfx942", "spirv"])
def test_the_options_that_a_target_ignores_change_nothing(arch):
    options = Options(arch=arch)
    others = {
        name: next(x for x in values_of(DESCRIPTIONS[name]) if x != getattr(options, name))
        for name in target_for(options).ignored_options - {"stop_after", "site_off", "device"}
    }
    module = translator.load(SAMPLES / "hazard.ptx")
    usual, other = (translator.translate(module, options=x).code.text for x in (options, replace(options, **others)))
    assert usual == other
