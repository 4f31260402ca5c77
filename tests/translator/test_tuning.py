import numpy as np

from tests.executors import launch_of
from tests.kernels import kernel, module_of
from translator import translate
from translator.tuning import tune


def test_of_two_changes_that_exclude_each_other_the_better_is_taken():
    def by_scheduler(estimate, trials):
        cycles = {"max-ilp": 2, "max-memory-clause": 1}
        return [cycles.get(options.sched) for options in trials]

    storing = translate(module_of(kernel("ld.param.u64 %d0, [out]; st.global.u32 [%d0], 1;")))
    found = tune(storing, launch_of(np.zeros(1), blocks=1000), 10**6, by_scheduler, lambda *counts: None)
    # Had it taken the lesser gain first, it would have needed a second round.
    assert (found.best.sched, [trial.cycles for trial in found.trials].count(1)) == ("max-memory-clause", 1)
