"""The real MiniGrid goes through emulation as it comes."""

import gymnasium as gym
import pytest

import operant

pytest.importorskip("minigrid.envs")


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", ["MiniGrid-Fetch-5x5-N2-v0", "MiniGrid-LockedRoom-v0", "BabyAI-SynthSeq-v0"])
def test_a_mission_unpacks_as_its_text(name, workers):
    envs = operant.emulate(lambda: gym.make(name), 3, workers)
    found = envs.unpack(envs.reset(seed=0)[0])
    for seed in range(3):
        expected = gym.make(name).reset(seed=seed)[0]
        assert found["mission"][seed] == expected["mission"] and (found["image"][seed] == expected["image"]).all()
    envs.close()


def test_a_model_that_is_run_reads_the_mission():
    missions = set()

    def model(observations):
        missions.update(observations["mission"])
        return [0] * len(observations["mission"])

    result = operant.run(model, "minigrid:MiniGrid-Empty-5x5-v0", operant.RunOptions(episodes=2))
    assert len(result.episodes) == 2 and missions == {"get to the green goal square"}
