"""A process that holds the GPU. A fault spoils it for every later launch, and a hang never ends, so it is replaced."""

import multiprocessing

_SECONDS_FOR_A_LAUNCH = 30


class Worker:
    def __init__(self):
        self._process = self._pipe = self.device = None

    def run(self, text, launch):
        """The buffers afterwards, or the text of an error."""
        if self._process is None:
            self._start()
        self._pipe.send((text, launch))
        outcome = self._pipe.recv() if self._pipe.poll(_SECONDS_FOR_A_LAUNCH) else "the launch did not end"
        if isinstance(outcome, str) and "INVALID_PTX" not in outcome:
            self.close()
        return outcome

    def close(self):
        if self._process:
            self._process.kill()
            self._process.join()
            self._process = None

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(other_end,), daemon=True)
        self._process.start()
        other_end.close()
        self.device = self._pipe.recv()


def _serve(pipe):
    from tests.hardware import driver  # Only this process needs CUDA.

    pipe.send(driver.open_device())
    while True:
        try:
            pipe.send(driver.run_on_gpu(*pipe.recv()))
        except driver.DriverError as error:
            pipe.send(str(error))
