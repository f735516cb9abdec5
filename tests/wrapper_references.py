"""Frame stacks, action repeat and autoreset in plain Python, around one bare world at a time."""

import numpy as np

import operant
from operant._utils.trees import tree_map

from support import assert_same


class World:
    """Steps give observations, rewards, terminated and truncated, each by agent."""

    def __init__(self, env, seed, **arguments):
        self.envs = operant.make_multi(env, 1, seed=seed, autoreset_mode="Disabled", **arguments)

    def reset(self):
        return tree_map(lambda batch: batch[0], self.envs.reset()[0])

    def step(self, actions):
        results = self.envs.step(tree_map(lambda action: action[None], actions))
        return tree_map(lambda batch: batch[0], results[:4])


def is_over(terminated, truncated):
    return all(terminated[agent] or truncated[agent] for agent in terminated)


class Stacked:
    def __init__(self, inner, size):
        self.inner, self.size = inner, size

    def reset(self):
        self.frames = [self.inner.reset()] * self.size
        return self.stack()

    def step(self, actions):
        seen, *rest = self.inner.step(actions)
        self.frames = [*self.frames[1:], seen]
        return self.stack(), *rest

    def stack(self):
        stacks = tree_map(lambda *frames: np.stack(frames), *self.frames)
        for agent, newest in self.frames[-1].items():
            if isinstance(newest, dict) and "action_mask" in newest:
                stacks[agent]["action_mask"] = newest["action_mask"]
        return stacks


class Repeated:
    def __init__(self, inner, times):
        self.inner, self.times, self.reset = inner, times, inner.reset

    def step(self, actions):
        total = dict.fromkeys(actions, np.float32(0))
        for _ in range(self.times):
            seen, rewards, terminated, truncated = self.inner.step(actions)
            total = {agent: total[agent] + rewards[agent] for agent in total}
            if is_over(terminated, truncated):
                break
        return seen, total, terminated, truncated


def assert_equals_reference(env, make_world, mode, worlds=70, steps=25, actions=None, **arguments):
    """``make_world`` takes a seed. Returns how many episodes terminated, and how many were truncated."""
    envs = operant.make_multi(env, worlds, seed=list(range(worlds)), autoreset_mode=mode, **arguments)
    references = [make_world(seed) for seed in range(worlds)]
    step = envs.step_no_reset if mode == "Disabled" else envs.step

    def row(batch, i):
        return tree_map(lambda array: array[i], batch)

    seen, _ = envs.reset()
    assert seen in envs.observation_space
    for i, reference in enumerate(references):
        assert_same(row(seen, i), reference.reset())
    ends, counts = {}, np.zeros(2, int)
    envs.action_space.seed(0)
    for t, batch in enumerate(actions or [envs.action_space.sample() for _ in range(steps)]):
        *results, info = step(batch)
        for i, reference in enumerate(references):
            if i in ends:
                last, rewards, terminated, truncated = ends[i]
                nothing, false = tree_map(np.zeros_like, rewards), tree_map(np.zeros_like, terminated)
                expected = last, nothing, terminated, truncated
                if mode == "NextStep":
                    expected = reference.reset(), nothing, false, false
                    del ends[i]
            else:
                expected = reference.step(row(batch, i))
                if is_over(*expected[2:]):
                    counts += [all(expected[2].values()), all(expected[3].values())]
                    if mode == "SameStep":
                        assert_same(row(info["final_obs"], i), expected[0])
                        expected = reference.reset(), *expected[1:]
                    else:
                        ends[i] = expected
            assert_same(row(tuple(results), i), expected)
        if mode == "Disabled" and t % 3 == 2:  # so that some worlds have waited
            seen, _ = envs.reset_envs(list(ends))
            for i in ends:
                assert_same(row(seen, i), references[i].reset())
            ends = {}
    return tuple(counts)
