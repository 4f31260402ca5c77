from functools import cache

import numpy as np
import pytest

from tests.executors import launch_of
from tests.kernels import kernel, module_of
from translator import InputError, Options, run, translate


@cache
def why_no_device():
    try:
        run(translate(module_of(kernel("ret;")), "k", Options(arch="spirv")), launch_of(np.zeros(1)))
    except InputError as error:
        return str(error)
    return None


def skip_without_device():
    if why := why_no_device():
        pytest.skip(why)
