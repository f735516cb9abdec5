"""PufferLib's side of rivals.py: its C CartPole, as one native vector and under its Multiprocessing backend."""

from __future__ import annotations

import contextlib
import functools
import signal
import tempfile

import numpy as np
from forms import REPORT_INTERVAL, Case, Form, serve_forms

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # PufferLib leaves a link behind
    import pufferlib.vector
    from pufferlib.ocean.cartpole.cartpole import Cartpole

cartpoles = functools.partial(Cartpole, report_interval=REPORT_INTERVAL)  # by default it reports at every step


def native(case: Case, cleanup: contextlib.ExitStack) -> Form:
    env = cleanup.enter_context(contextlib.closing(cartpoles(case.worlds)))
    env.reset()
    return Form("native", env.step, list(case.actions().astype(np.float32)), case.worlds)  # as its C reads them


def multiprocessing(case: Case, cleanup: contextlib.ExitStack, workers: int, waited_for: int) -> Form:
    """Each worker has one native vector. If a call waits for only some of them, the others step meanwhile."""
    share = case.worlds // workers
    shape = {"num_envs": workers, "num_workers": workers, "batch_size": waited_for}
    envs = pufferlib.vector.make(functools.partial(cartpoles, share), backend="Multiprocessing", overwork=True, **shape)
    cleanup.callback(envs.close)
    envs.reset()
    actions = case.actions().astype(np.int32).reshape(-1, share * waited_for)
    name = f"Multiprocessing, workers {workers}, batch {waited_for}"
    form = Form(name, envs.step, list(actions), share * waited_for, [process.pid for process in envs.processes])
    form.signal_workers(signal.SIGSTOP)
    cleanup.callback(form.signal_workers, signal.SIGCONT)  # or they could not end
    return form


def forms_of(case: Case, cleanup: contextlib.ExitStack) -> list[Form]:
    shapes = [(1, 1), (2, 2), (2, 1)] if case.cores == 2 else []
    return [native(case, cleanup), *(multiprocessing(case, cleanup, *shape) for shape in shapes)]


if __name__ == "__main__":
    serve_forms(forms_of)
