"""How often the engine calls ``observe``."""

import numpy as np
import pytest

import operant


@pytest.mark.parametrize("share", [0, 0.01, 0.3, 1])
@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize("callback", [False, True])
def test_a_world_is_observed_twice_only_if_it_restarted(probes, share, mode, callback):
    class Called(probes.Watched):
        def before_step(self, live):
            pass

    envs = operant.make(Called if callback else probes.Watched, 1100, seed=0, autoreset_mode=mode)
    envs.reset()
    rng = np.random.default_rng(0)
    for _ in range(4):
        envs.engine.kernel.looks[:] = 0
        seen, _, terminated, _, _ = envs.step(rng.random(1100) < share)
        assert (envs.engine.kernel.looks == 1 + (terminated & (mode == "SameStep"))).all()
        assert (seen[:, 0] == 2 * envs.engine.field("x")).all()
