"""The public API in random order, with good and bad arguments, against a model in plain Python."""

import copy
import pickle
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import operant

from support import MODES, ROOT, assert_same, reference_stream

pytestmark = pytest.mark.slow

N, LIMIT = 7, 4


def rows(values):
    return st.lists(values, min_size=N, max_size=N)


ACTIONS, FLAGS, SEEDS = rows(st.integers(0, 2)), rows(st.booleans()), rows(st.integers(-(2**63), 2**64 - 1))
JUNK = st.sampled_from([object(), "text", b"bytes", [[]], {"a": 1}, 1j, [0] * (N + 1) + [0.5], np.full((N, 2), 0.5)])


@dataclass
class World:
    seed: int = 0
    draws: int = 0
    place: int = 0
    stride: int = 1
    tick: int = 0
    total: int = 0
    terminated: bool = False

    @property
    def ended(self):
        return self.terminated or self.tick == LIMIT

    def wobble(self):
        self.draws += 1
        return (3 * next(islice(reference_stream(self.seed), self.draws - 1, None)) >> 64) - 1

    def reset(self, seed=None, origin=0):
        if seed is not None:
            self.seed, self.draws = seed, 0
        self.place, self.tick, self.total, self.terminated = origin + self.wobble(), 0, 0, False

    def step(self, action, mode, episodes):
        """The last place, reward, flags and whether it restarted."""
        reward = 0
        if self.ended and mode == "NextStep":
            self.reset()
            return self.place, 0, False, False, True
        if not self.ended:
            self.place += self.stride * (action - 1) + self.wobble()
            reward, self.tick, self.terminated = self.place, self.tick + 1, abs(self.place) >= 4
            self.total += reward
            episodes += [(self.total, self.tick)] * self.ended
        result = self.place, reward, self.terminated, self.tick == LIMIT, self.ended and mode == "SameStep"
        if result[-1]:
            self.reset()
        return result


class Machine(RuleBasedStateMachine):
    Walk = None

    @initialize(mode=st.sampled_from(MODES), threads=st.sampled_from([None, 1, 2]), seeds=SEEDS)
    def make(self, mode, threads, seeds):
        Machine.Walk = Machine.Walk or operant.load(ROOT / "tests/kernels/walk.pyx").Walk
        self.envs = operant.make(self.Walk, N, autoreset_mode=mode, threads=threads, seed=seeds)
        self.mode, self.worlds, self.episodes = mode, [World() for _ in seeds], []
        self.held, self.saved = [], None
        self.envs.reset()
        for world, seed in zip(self.worlds, seeds, strict=True):
            world.reset(seed)

    def places(self):
        return [world.place for world in self.worlds]

    def hold(self, *arrays):
        self.held = [*self.held[-8:], *((array, array.copy()) for array in arrays)]

    @rule(actions=ACTIONS, method=st.sampled_from(["step", "step", "step_auto_reset", "step_no_reset"]))
    def step(self, actions, method):
        mode = {"step": self.mode, "step_auto_reset": "SameStep", "step_no_reset": "Hold"}[method]
        if mode == "Disabled" and any(world.ended for world in self.worlds):
            with pytest.raises(operant.ResetNeededError):
                self.envs.step(actions)
            return
        obs, *results, info = getattr(self.envs, method)(actions)
        steps = (world.step(action, mode, self.episodes) for world, action in zip(self.worlds, actions, strict=True))
        last, *expected, restarted = map(list, zip(*steps, strict=True))
        assert [column.tolist() for column in results] == expected
        assert obs[:, 0].tolist() == self.places()
        if mode == "SameStep":
            assert (info["final_obs"][:, 0].tolist(), info["_final_obs"].tolist()) == (last, restarted)
            self.hold(info["final_obs"])
        self.hold(obs, *results)

    @rule(actions=ACTIONS)
    def step_the_engine(self, actions):
        output, mask = np.empty(N, np.float32), np.empty(N, np.uint8)
        result = self.envs.engine.step_and_observe(actions, output, mask)
        steps = [world.step(action, "Hold", self.episodes) for world, action in zip(self.worlds, actions, strict=True)]
        assert list(zip(output, result.rewards, result.terminated, result.truncated, ~mask & 1, strict=True)) == steps

    @rule(chosen=FLAGS, seeds=st.none() | SEEDS, origin=st.none() | st.integers(-2, 2), packed=st.booleans())
    def reset_some(self, chosen, seeds, origin, packed):
        mask = operant.ResetMask.from_done_flags(chosen, chosen) if packed else chosen
        obs, _ = self.envs.reset_envs(mask, seed=seeds, options=None if origin is None else {"origin": origin})
        for i in np.flatnonzero(chosen):
            self.worlds[i].reset(seeds and seeds[i], origin or 0)
        assert obs[:, 0].tolist() == self.places()
        self.hold(obs)

    @rule(index=st.integers(0, N - 1), seed=st.integers(0, 9))
    def reset_one(self, index, seed):
        self.envs.engine.reset_world(index, seed)
        self.worlds[index].reset(seed)

    @rule(chosen=st.just([True] * N) | FLAGS, name=st.sampled_from(["place", "stride"]), value=st.integers(0, 3))
    def write(self, chosen, name, value):
        self.envs.engine.set_field(name, value, chosen)
        for i in np.flatnonzero(chosen):
            setattr(self.worlds[i], name, value)

    @rule()
    def read_statistics(self):
        count, *means = self.envs.episode_stats()
        assert count == len(self.episodes)
        assert means == pytest.approx(np.mean(self.episodes or [(np.nan, np.nan)], axis=0), nan_ok=True)
        self.episodes = []

    @rule()
    def save(self):
        self.saved = self.envs.engine.get_state(), copy.deepcopy((self.worlds, self.episodes))

    @precondition(lambda self: self.saved)
    @rule()
    def restore(self):
        self.envs.engine.set_state(self.saved[0])
        self.worlds, self.episodes = copy.deepcopy(self.saved[1])

    @rule()
    def replace_by_a_pickle(self):
        old, self.envs = self.envs, pickle.loads(pickle.dumps(self.envs))
        old.close()

    @rule(junk=JUNK, row=st.integers(0, N - 1), bad=st.sampled_from([-21, 21, 0.5, np.nan, 2**64]), data=st.data())
    def make_a_bad_call(self, junk, row, bad, data):
        envs, engine, good = self.envs, self.envs.engine, [1] * N
        spoilt = [bad if i == row else 1 for i in range(N)]
        shared = np.zeros(N, np.float32)
        calls = [
            lambda: envs.step_auto_reset(junk),
            lambda: envs.step_no_reset(spoilt),
            lambda: envs.step_no_reset(good, out=junk),
            lambda: envs.reset(seed=junk),
            lambda: envs.reset(seed=1, options={"origin": spoilt}),
            lambda: envs.reset_envs(junk),
            lambda: envs.reset_envs([row, bad], seed=1),
            lambda: envs.set_params(stride=spoilt),
            lambda: envs.set_params(stride=2, pace=2),
            lambda: engine.set_field("place", spoilt),
            lambda: engine.set_state(junk),
            lambda: engine.reset_world(bad, 0),
            lambda: engine.reset_all(good[1:]),
            lambda: engine.step_and_observe(good, shared, junk),
            lambda: engine.step_and_observe(good, shared, shared.view(np.uint8)),
        ]
        before = engine.get_state()
        with pytest.raises(operant.ArgumentError):
            data.draw(st.sampled_from(calls))()
        assert_same(engine.get_state(), before)

    @invariant()
    def it_matches_the_model(self):
        assert self.envs.engine.field("place").tolist() == self.places()
        assert [self.envs.engine.world_tick(i) for i in range(N)] == [world.tick for world in self.worlds]
        assert all(np.array_equal(array, kept) for array, kept in self.held)


TestMachine = Machine.TestCase
TestMachine.settings = settings(
    max_examples=150, stateful_step_count=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
