"""Runs the probes on an NVIDIA GPU of sm_90, and records what it computes, for `test_recording.py`.

pip install cuda-bindings
python -m tests.hardware [FILE]
"""

import sys
from contextlib import closing
from pathlib import Path

from tests.hardware import recording
from tests.hardware.probes import copies, images, instructions, matrices
from tests.hardware.worker import Worker


def main(path):
    probes, results = {}, {}
    with closing(Worker()) as worker:
        for family in (instructions, matrices, copies, images):
            for name, probe in family.probes():
                outcome = worker.run(probe.text, probe.launch)
                if isinstance(outcome, str):
                    print(f"{name} is left out: {outcome}")
                else:
                    probes[name], results[name] = probe, outcome
    recording.save(path, worker.device, probes, results)
    print(f"{len(probes)} probes ran on {worker.device}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else recording.RECORDING)
