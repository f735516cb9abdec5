"""Trajectories: their rows, the mask, and what comes after the end."""

import gc
import itertools
import tracemalloc
import weakref
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from orbital.scenarios import SIDES, assert_identical, coasting, commands, row, scattered, under

import operant
from operant import orbital
from operant.orbital import BySide, OrbitalGymEnv, tree_map
from operant.orbital._kernels import histories
from operant.orbital.policies import JitteredPolicy, LeadInterceptPursuer, ZeroControl
from operant.orbital.rollout import episode_mask, rollout

CHASERS = SIDES.map(lambda _: JitteredPolicy(LeadInterceptPursuer(0.3)))


def brief(dynamics="hcw_rtn", **arguments):
    """Episodes that end at many different steps."""
    frame = "rt" if dynamics == "hcw_rt" else "rtn"
    arguments |= {"n_guards": 2, "ic_sampler": scattered(150), "max_horizon_s": 150, "action_frame": frame}
    sensor = orbital.OnboardGPSObservation()
    return OrbitalGymEnv(
        orbital.make_lady_bandit_guard(**arguments, **under(dynamics, True), guard_observation_fn=sensor)
    )


@pytest.mark.parametrize("dynamics", ["hcw_rtn", "j2_eci"])
def test_each_row_of_a_batch_is_the_run_with_its_seed(dynamics):
    env = brief(dynamics)
    traj = rollout(env, CHASERS, None, range(300), 18)
    lengths = episode_mask(traj).sum(axis=1)
    assert len(set(lengths)) > 8
    for seed in lengths.argmin(), lengths.argmax(), 128, 299:
        assert_identical(row(traj, seed), rollout(env, CHASERS, None, seed, 18))


def counting(state, view, seed, t):
    state["calls"] += 1  # in place, which must not reach the rows already recorded
    return np.full((len(view) // 18, 3), 0.01 * state["calls"]), state


def test_rows_before_at_and_after_the_end():
    env, seeds = brief(), list(range(12))
    traj = rollout(env, BySide(counting, CHASERS.bandit), BySide(lambda *_: {"calls": np.zeros(())}, None), seeds, 18)
    lengths = episode_mask(traj).sum(axis=1)
    assert lengths.min() < 14 and lengths.max() == 15
    for seed, length in zip(seeds, lengths, strict=True):
        episode, (state, outputs) = row(traj, seed), env.reset(seed)
        for t in range(18):
            rows = row((episode.env_state, episode.sides, episode.applied_dv), t)
            assert_identical(rows[0], state)
            assert_identical(
                rows[1].map(lambda side: side.obs), outputs.map(lambda o: orbital.flatten_observations(o.obs))
            )
            assert rows[1].guard.policy_state["calls"] == min(t, length)
            assert (rows[1].guard.action.dv == 0.01 * (min(t, length) + 1)).all()
            assert episode.episode_done[t] == rows[1].bandit.done == (t >= length - 1)
            if t < length:
                result = env.step(seed, state, commands(env, rows[1].guard.action.dv, rows[1].bandit.action.dv))
                state, outputs = result.state, result.outputs
                assert result.episode_done == (t == length - 1)
                assert_identical((rows[1].guard.reward, rows[2]), (outputs.guard.reward, result.info["applied_dv"]))
            else:
                assert rows[1].guard.reward == rows[1].bandit.reward == 0
                assert rows[1].bandit.action.dv.any() and not rows[2].bandit.any() and not rows[2].guard.any()
        assert_identical(episode.final_state, state)


def bits(tree):
    """So that NaN equals itself, and zero differs from its negative."""
    return tree_map(lambda array: array.view(np.int64) if array.dtype == float else array, tree)


def assert_equals_single_steps(env, traj, seeds):
    """Replay the recorded commands through ``env.step``, holding each world still once it has ended."""
    (state, outputs), done = env.reset(seeds), np.zeros(len(seeds), bool)
    seen = outputs.map(lambda output: orbital.flatten_observations(output.obs))

    def unless_done(new, old):
        return np.where(done.reshape(-1, *[1] * (new.ndim - 1)), old, new)

    for t in range(traj.episode_done.shape[1]):
        before, sides, applied = row((traj.env_state, traj.sides, traj.applied_dv), np.s_[:, t])
        assert_identical(bits((before, sides.map(lambda side: side.obs))), bits((state, seen)))
        result = env.step(seeds, state, commands(env, sides.guard.action.dv, sides.bandit.action.dv))
        outcome = result.outputs.map(lambda output: output.reward), result.info["applied_dv"]
        expected = tree_map(lambda array: unless_done(array, 0.0), outcome)
        assert_identical(bits((sides.map(lambda side: side.reward), applied)), bits(expected))
        coming = result.state, result.outputs.map(lambda output: orbital.flatten_observations(output.obs))
        state, seen = tree_map(unless_done, coming, (state, seen))
        done |= result.episode_done
        assert_identical((traj.episode_done[:, t], sides.guard.done, sides.bandit.done), (done,) * 3)
    assert_identical(bits(traj.final_state), bits(state))


@operant.batched
def thrusting(state, view, seed, t):
    return np.full((len(view), 1, 3), 0.01) * t[:, None, None], state


@operant.batched
def radius_by_vehicle(prev_state, actions, next_state, side, config, t):
    return -next_state.fleet(side).rtn[..., 0]


SOURCES = {
    "compiled": ("hcw_rtn", CHASERS, {}),
    "planar": ("hcw_rt", CHASERS, {}),
    "inertial": ("j2_eci", CHASERS, {}),
    "a policy in Python": ("hcw_rtn", BySide(CHASERS.guard, thrusting), {}),
    "rewards in Python": ("hcw_rtn", CHASERS, {"reward_fn": radius_by_vehicle}),
}


# Rows that adjoin, with and without worlds that have ended, and padded rows that start within a cache line.
@pytest.mark.slow
@pytest.mark.parametrize("worlds", [1, 48, 259])
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("source", SOURCES)
def test_a_rollout_equals_single_steps(source, streamed, worlds, monkeypatch):
    monkeypatch.setattr(histories, "STREAMED_BYTES", 0 if streamed else 2**62)
    dynamics, players, arguments = SOURCES[source]
    env, seeds = brief(dynamics, **arguments), np.arange(worlds)
    traj = rollout(env, players, None, seeds, 17)
    assert traj.episode_done[:, 14].all() and (worlds < 48 or 0 < traj.episode_done[:, 8].mean() < 1)
    assert_equals_single_steps(env, traj, seeds)


@pytest.mark.parametrize("steps", [1, 8, 15])
def test_a_rollout_may_stop_before_its_episodes_do_or_just_as_they_do(steps):
    env, seeds = brief(), np.arange(200)
    assert_equals_single_steps(env, rollout(env, CHASERS, None, seeds, steps), seeds)


@pytest.mark.slow
def test_a_rollout_on_two_threads_equals_single_steps(monkeypatch):
    monkeypatch.setattr(histories, "STREAMED_BYTES", 0)
    monkeypatch.setattr(operant.BatchedEngine, "from_env", partial(operant.BatchedEngine.from_env, threads=2))
    env, seeds = brief(), np.arange(517)
    assert_equals_single_steps(env, rollout(env, CHASERS, None, seeds, 17), seeds)


def test_histories_that_start_on_huge_pages_hold_the_same(monkeypatch):
    monkeypatch.setattr(histories, "HUGE_PAGES_FROM", 0)
    monkeypatch.setattr(histories, "PADDING_SHARE", 1000)
    env, seeds = brief(), np.arange(20)
    traj = rollout(env, CHASERS, None, seeds, 3)
    assert traj.env_state.guards.rtn.ctypes.data % histories.HUGE_PAGE == 0
    assert_equals_single_steps(env, traj, seeds)


def test_each_array_is_the_callers_own_and_is_freed_on_its_own():
    gc.disable()
    try:
        arrays = []
        tree_map(arrays.append, rollout(brief(), CHASERS, None, range(20), 4))
        assert all(array.flags.writeable and array.flags.aligned for array in arrays)
        assert not any(np.may_share_memory(a, b) for a, b in itertools.combinations(arrays, 2))
        owners = [weakref.ref(array if array.base is None else array.base) for array in arrays]
        del arrays[1:]
        assert [owner() is not None for owner in owners] == [True] + [False] * (len(owners) - 1)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "seeds", [range(3), range(5, -9, -4), range(2**62 - 2, 2**62 + 1), range(2**64 - 3, 2**64), range(7, 8, 2**70)]
)
def test_a_range_of_seeds_is_the_list_of_them(seeds):
    assert_identical(*(rollout(brief(), CHASERS, None, each, 1) for each in (seeds, list(seeds))))


def test_the_mask_is_latched_and_includes_the_last_step():
    traj = rollout(brief(), CHASERS, None, range(3), 4)
    done = np.array([[0, 1, 0, 1], [0, 0, 0, 0], [1, 0, 0, 0]], bool)
    assert_array_equal(episode_mask(traj.replace(episode_done=done)), [[1, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]])


def test_an_initial_state_is_one_for_all_or_one_for_each():
    env = brief("keplerian_eci")
    later = rollout(env, CHASERS, None, range(3), 1).final_state
    each, shared = (rollout(env, CHASERS, None, [5, 6, 7], 2, initial_state=start) for start in (later, row(later, 1)))
    assert_identical(row(each.env_state, np.s_[:, 0]), env.reset_from_state(later, 0)[0])
    assert_identical(row(each, 1), row(shared, 1))
    assert_identical(row(shared, 2), rollout(env, CHASERS, None, 7, 2, initial_state=row(later, 1)))
    assert row(shared.final_state, 1) != row(shared.final_state, 2)


@pytest.mark.parametrize("world", [0, 77, 127, 129])
def test_a_world_whose_reference_differs_in_one_component_follows_its_own(world):
    env, seeds = brief("j2_eci"), range(130)
    start = env.reset(seeds)[0]
    usual = row(rollout(env, CHASERS, None, seeds, 1).final_state.reference_orbit, 1)
    for name, k in itertools.product(["position_eci", "velocity_eci"], range(3)):
        moved = getattr(start.reference_orbit, name).copy()
        moved[world, k] += 1e-3
        state = start.replace(reference_orbit=start.reference_orbit.replace(**{name: moved}))
        after = env.step(seeds, state, coasting(env)).state
        assert_identical(row(after, world), env.step(world, row(state, world), coasting(env)).state)
        assert row(after.reference_orbit, world) != usual == row(after.reference_orbit, 1)


@dataclass
class Memory:
    home: np.ndarray
    generator: np.random.Generator
    log: list


def test_a_policy_state_may_hold_anything():
    def start(config, state, seed):
        return Memory(state.bandits.rtn[0], np.random.default_rng(seed), [])

    def wander(memory, view, seed, t):
        return memory.generator.normal(size=(1, 3)), Memory(memory.home, memory.generator, [*memory.log, t])

    batch, alone = (
        rollout(brief(), BySide(ZeroControl(), wander), BySide(None, start), seed, 3) for seed in ([2, 4], 4)
    )
    assert_identical(row(batch.sides.bandit.action, 1), alone.sides.bandit.action)
    assert (batch.sides.bandit.action.dv[0] != batch.sides.bandit.action.dv[1]).all()
    assert_array_equal(alone.sides.bandit.policy_state.home[2], alone.env_state.bandits.rtn[0, 0])
    assert alone.sides.bandit.policy_state.log.tolist() == [[], [0], [0, 10]]


def test_a_batched_policy_is_called_once_a_step_even_for_one_seed():
    shapes = []

    @operant.batched
    def policy(state, view, seed, t):
        shapes.append(tree_map(np.shape, (state, view, seed, t)))
        return np.zeros((len(view), 1, 3)), state + 1

    start = operant.batched(lambda config, state, seed: np.zeros((len(seed), 2)))
    for seed, worlds in (range(5), 5), (0, 1):
        shapes.clear()
        traj = rollout(
            OrbitalGymEnv(orbital.make_pursuit_evasion()), BySide(policy, ZeroControl()), BySide(start, start), seed, 3
        )
        assert shapes == [((worlds, 2), (worlds, 12), (worlds,), (worlds,))] * 3
    assert traj.sides.guard.policy_state.tolist() == [[0, 0], [1, 1], [2, 2]]
    assert traj.sides.bandit.policy_state.tolist() == [[0, 0]] * 3


def test_a_rollout_needs_little_more_memory_than_its_trajectory():
    env, sizes = OrbitalGymEnv(orbital.make_pursuit_evasion(n_guards=2)), []
    tracemalloc.start()
    traj = rollout(env, CHASERS, None, range(256), 200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    tree_map(lambda array: sizes.append(array.nbytes), traj)
    assert sum(sizes) < peak < 1.1 * sum(sizes)


def test_bad_arguments_are_named():
    env = brief()
    calls = {
        "policies must be BySide": (env, (ZeroControl(), ZeroControl()), None, 0, 5),
        "the bandit policy must be callable": (env, BySide(ZeroControl(), None), None, 0, 5),
        "init_policy_state_fns.guard must be callable": (env, CHASERS, BySide(1, None), 0, 5),
        "n_steps must be an integer from 1": (env, CHASERS, None, 0, 0),
        r"seed\[1\] must be": (env, CHASERS, None, [0, "1"], 5),
        "env must be OrbitalGymEnv": (env.config, CHASERS, None, 0, 5),
        r"guard policy's command must have shape \(2, 3\)": (
            env,
            BySide(lambda *_: ([0], 0), ZeroControl()),
            None,
            0,
            5,
        ),
    }
    for message, arguments in calls.items():
        with pytest.raises(ValueError, match=message):
            rollout(*arguments)
