import pytest

from inspector.arguments import parse_arguments
from translator.api.environment import from_environment
from translator.errors import InputError
from translator.options import Options, Veto


@pytest.mark.parametrize(
    ("variable", "value", "expected"),
    [
        ("D4R_ZLUDA_WMMA", "0", {"wmma": False}),
        ("D4R_ZLUDA_WMMA", "yes", {}),
        ("D4R_ZLUDA_WGP", "1", {"cu_mode": False}),
        ("D4R_ZLUDA_WMMA_F32ACC", "1", {"wide_accumulators": True}),
        ("D4R_ZLUDA_IGNORE_DENORMAL", "1", {"ignore_ftz": True}),
        ("D4R_ZLUDA_IMPLICIT_MAX_BLOCK", "128", {"max_block": 128}),
        ("D4R_ZLUDA_IMPLICIT_MAX_BLOCK", "4096", {}),
        ("D4R_ZLUDA_SCHED_STRATEGY", "max-ilp", {"sched": "max-ilp"}),
        ("D4R_ZLUDA_SCHED_STRATEGY", "fastest", {}),
    ],
)
def test_d4rs_variables(variable, value, expected):
    assert from_environment({variable: value}) == expected


@pytest.mark.parametrize("wrong", [{"arch": "gfx900"}, {"max_block": 0}, {"wmma": "no"}, {"opt_level": True}])
def test_a_wrong_value_is_refused(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Options(**wrong)


def test_options_come_back_from_their_flags():
    vetoes = Veto(7, "shadow"), Veto(3, "wmma")
    options = Options(
        wmma=False, cu_mode=False, ignore_ftz=True, max_block=None, stop_after=0, opt_level=1, site_off=vetoes
    )
    assert parse_arguments(["k.ptx", *options.as_words()], {}).options == options
    assert (
        parse_arguments(["k.ptx", "--site-off", "3", "--site-off", "7:shadow,3:wmma"], {}).options.site_off
        == vetoes[::-1]
    )
