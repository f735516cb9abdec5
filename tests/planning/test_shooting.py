"""MPPI and CEM."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from scipy import special, stats

import operant
from operant import ArgumentError, ConfigError
from operant.engine.internal import scheduler_of
from operant.lattice import Agent, Field, IdentityCopy, Lattice, LatticeTask, Line1D
from operant.planning import CEM, MCTS, MPPI
from operant.wrappers import Normalize

from support import assert_same

both = pytest.mark.parametrize("planner", [MPPI, CEM])


def started(env, count, seed=0, **arguments):
    envs = operant.make(env, count, seed=seed, **arguments)
    envs.reset()
    return envs


def play(planner, envs, steps):
    """The actions and the rewards, by time."""
    played = [(actions := planner.plan(envs), envs.step_no_reset(actions)[1]) for _ in range(steps)]
    return [np.array(column) for column in zip(*played, strict=True)]


class Aim(operant.Kernel):
    """Pays minus the squared distance from the action to ``goal``, and keeps every action that any copy is given."""

    seen = []

    def __init__(self, num_worlds, space, goal=0.0):
        super().__init__(num_worlds, space)
        self.parameter("goal", goal, np.float64, space.shape)
        self.state("nothing")
        self.actions()

    def after_step(self, live):
        Aim.seen.append(self.view("action")[live])
        self.view("reward")[:] = -((self.view("action") - self.view("goal")) ** 2).reshape(len(live), -1).sum(axis=1)


@pytest.mark.slow
def test_mppi_swings_the_pendulum_up():
    _, rewards = play(MPPI("Pendulum-v1", seed=0), started("Pendulum-v1", 128), 200)
    assert rewards.sum(axis=0).mean() >= -165


@pytest.mark.slow
def test_cem_swings_it_up_too():
    _, rewards = play(CEM("Pendulum-v1", seed=0), started("Pendulum-v1", 8), 120)
    assert rewards[-10:].min() > -0.05


@both
def test_discrete_actions_balance_the_pole(planner):
    _, rewards = play(planner("CartPole-v1", samples=256, seed=0), started("CartPole-v1", 2), 150)
    assert rewards.all()


@pytest.mark.slow
@both
@pytest.mark.parametrize(
    ("space", "goal"),
    [
        (Box(-1, 2, (2, 2)), [[0.5, -1], [2, 0]]),
        (Box(-np.inf, np.inf, (), np.float64), 0.7),
        (Discrete(5, start=-3), -2),
        (MultiDiscrete([3, 4], start=[1, -1]), [3, 0]),
        (MultiBinary(3), [1, 0, 1]),
    ],
    ids=str,
)
def test_they_find_the_best_action_in_any_space(planner, space, goal):
    envs = started(Aim, 1, space=space, goal=goal)
    (action,) = planner(envs, horizon=1, samples=2048, iterations=5, seed=0).plan(envs)
    assert np.asarray(action) in space
    np.testing.assert_allclose(action, goal, atol=0.12)


def samples_of(planner, envs, plans):
    Aim.seen.clear()
    improved = planner.improve(envs, plans)
    return improved, np.array(Aim.seen)  # [step, sample, ...]


def test_mppi_is_the_weighted_mean_of_normal_samples():
    envs, plans = (
        started(Aim, 1, space=Box(-9, 9, (3,), np.float64), goal=0.25),
        np.linspace(-1, 1, 12).reshape(1, 4, 3),
    )
    planner = MPPI(envs, horizon=4, samples=3001, temperature=0.7, noise=[0.1, 0.2, 0.3], gamma=0.9, seed=0)
    improved, drawn = samples_of(planner, envs, plans)
    noise = ((drawn - plans[0, :, None]) / [0.1, 0.2, 0.3]).swapaxes(0, 1).reshape(-1, 12)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(noise.T) - np.eye(12)).max() < 0.08
    returns = 0.9 ** np.arange(4) @ (-((drawn - 0.25) ** 2).sum(axis=2)).astype(np.float32)
    weights = special.softmax(returns / (0.7 * returns.std()))
    np.testing.assert_allclose(improved[0], np.einsum("k,tkc->tc", weights, drawn), rtol=0, atol=1e-12)


def test_cem_fits_its_mean_and_noise_to_the_elites():
    envs = started(Aim, 1, space=Box(-9, 9, (1,), np.float64), goal=1.0)
    planner = CEM(envs, horizon=1, samples=4000, elites=200, iterations=2, noise=1, seed=0)
    improved, (first, second) = samples_of(planner, envs, np.zeros((1, 1, 1)))
    elites = [drawn[np.argsort(np.abs(drawn[:, 0] - 1))[:200]] for drawn in (first, second)]
    assert stats.kstest(second[:, 0], stats.norm(elites[0].mean(), elites[0].std()).cdf).pvalue > 1e-3
    assert improved.item() == pytest.approx(elites[1].mean(), abs=1e-12)


def test_samples_keep_within_the_box_and_max_norm():
    envs = started(Aim, 1, space=Box(-0.4, 2, (2, 3), np.float64))
    _, drawn = samples_of(MPPI(envs, horizon=2, noise=1, max_norm=0.9, seed=0), envs, np.zeros((1, 2, 2, 3)))
    lengths = np.linalg.norm(drawn, axis=3)
    assert drawn.min() == -0.4 and lengths.max() == pytest.approx(0.9, abs=1e-15) and lengths.min() < 0.3


def test_the_next_plan_starts_from_the_rest_of_the_last():
    envs = started(Aim, 1, space=Box(-9, 9, (), np.float64), goal=2.0)
    planner = MPPI(envs, horizon=3, samples=4096, noise=0.3, seed=0)

    def centres():
        Aim.seen.clear()
        planner.plan(envs)
        return np.mean(Aim.seen, axis=1)

    centres()
    (last,) = planner.plans
    assert last.min() > 0.2
    envs.step([0])
    np.testing.assert_allclose(centres(), [*last[1:], 0], atol=0.03)
    envs.reset()
    np.testing.assert_allclose(centres(), 0, atol=0.03)
    envs.step([0])
    planner.reset()
    np.testing.assert_allclose(centres(), 0, atol=0.03)


@pytest.mark.slow
@both
@pytest.mark.parametrize("env", ["Pendulum-v1", "Taxi-v4", "PursuitEvasion-v0"])
def test_actions_depend_on_neither_threads_nor_other_worlds(planner, env):
    def actions(count, threads):
        envs = started(env, count, seed=list(range(count)))
        return play(planner(env, horizon=6, samples=700, iterations=2, seed=1, threads=threads), envs, 3)[0]

    expected = actions(7, 1)  # in groups of five and two
    assert_same(actions(7, 2), expected)
    assert_same(actions(2, None), expected[:, :2])
    envs = started(env, 7, seed=list(range(7)))
    assert_same(planner(env, horizon=6, samples=700, iterations=2, seed=1).plan(envs, [5, 3]), expected[0, [5, 3]])


@both
@pytest.mark.parametrize("ahead", [False, True])
def test_they_guess_coin_flips_at_chance(planner, ahead, probes):
    envs = started(probes.Coin, 40, ahead=ahead)
    _, rewards = play(planner(probes.Coin, horizon=1, samples=16, seed=0), envs, 50)
    assert abs(rewards.mean() - 0.5) < 4 * 0.5 / np.sqrt(rewards.size)


@both
def test_planning_neither_changes_the_worlds_nor_reads_their_streams(planner):
    envs, others = started("FrozenLake-v1", 8), operant.make("FrozenLake-v1", 8)
    others.copy_worlds(envs, seed=9)
    before = envs.engine.get_state()
    assert_same(*(planner("FrozenLake-v1", samples=64, seed=0).plan(each) for each in (envs, others)))
    assert_same(envs.engine.get_state(), before)


@both
def test_masks_are_obeyed(planner):
    envs = operant.make("Taxi-v4", 50, seed=0)
    _, info = envs.reset()
    planner = planner(envs, horizon=4, samples=3, seed=0)
    for _ in range(10):
        actions = planner.plan(envs)
        assert info["action_mask"][np.arange(50), actions].all()
        info = envs.step(actions)[4]


class Fenced(operant.Kernel):
    """Pays more for higher choices. Its mask, which it observes or reports, forbids the highest."""

    def __init__(self, num_worlds, space, allowed, observed, world_major):
        super().__init__(num_worlds, space, step_reads_outputs=False)
        self.allowed, self.field = np.array(allowed), "legal" if observed else "action_mask"
        self.state("nothing")
        self.actions()
        (self.state if observed else self.info)(self.field, np.int8, self.allowed.shape, world_major=world_major)
        if observed:
            self.observes({"nothing": "nothing", "action_mask": "legal"})

    def after_reset(self, restarted):
        self.view(self.field)[:] = self.allowed

    def after_step(self, live):
        self.view("reward")[:] = self.view("action").reshape(len(live), -1).sum(axis=1)


@pytest.mark.slow
@both
@pytest.mark.parametrize("observed", [False, True])
@pytest.mark.parametrize("world_major", [False, True])
@pytest.mark.parametrize(
    ("space", "allowed", "best"),
    [
        (Discrete(4, start=1), [1, 0, 1, 0], 3),
        (MultiDiscrete([2, 3, 2], start=[5, 0, 0]), [1, 0, 1, 1, 0, 0, 0], [5, 1, 1]),
        (MultiDiscrete([3, 3]), [[1, 1, 0], [1, 0, 0]], [1, 0]),
    ],
    ids=str,
)
def test_they_obey_every_mask_that_a_policy_does(planner, observed, world_major, space, allowed, best):
    envs = started(Fenced, 2, space=space, allowed=allowed, observed=observed, world_major=world_major)
    assert planner(envs, horizon=1, samples=128, seed=0).plan(envs).tolist() == [best] * 2
    assert scheduler_of(envs.engine).layout.needs_each_observation


@both
@pytest.mark.parametrize("worst", [-np.inf, np.finfo(float).min])
def test_a_value_may_rule_a_state_out(planner, worst):
    envs = started("MountainCar-v0", 6)
    envs.engine.set_field("position", np.full(6, -np.pi / 6))  # where the ground is level
    planner = planner(envs, horizon=1, samples=64, value=lambda seen: np.where(seen[:, 1] > 5e-4, 0, worst), seed=0)
    assert (planner.plan(envs) == 2).all()


@both
def test_the_value_counts_at_the_horizon_unless_the_episode_has_ended(planner):
    def pushes(sign, **arguments):
        envs = started("MountainCar-v0", 6, **arguments)
        return planner(envs, horizon=1, samples=64, value=lambda seen: sign * 1e3 * seen[:, 1], seed=0).plan(envs)

    assert (pushes(1) == 2).all() and (pushes(-1) == 0).all()
    assert_same(pushes(1, max_episode_steps=1), pushes(-1, max_episode_steps=1))


def test_a_policy_gives_the_value_of_frozen_normalized_observations():
    envs = started(Normalize("Pendulum-v1"), 64)
    policy, seen = operant.Policy(envs.single_observation_space, envs.single_action_space, seed=0), []
    rollout = operant.collect(envs, policy, 3)
    assert_same(policy.value(rollout.observations[1]), rollout.values[1])

    def value(observations):
        seen.append(observations)
        return policy.value(observations)

    settings, before = {"horizon": 1, "samples": 8, "seed": 0}, envs.engine.get_state()
    assert_same(MPPI(envs, value=policy, **settings).plan(envs), MPPI(envs, value=value, **settings).plan(envs))
    assert_same(envs.engine.get_state(), before)
    MPPI(envs, value=value, noise=0, **settings).plan(envs)
    operant.wrappers.freeze(envs)
    assert_same(seen[-1][::8], envs.step(np.zeros((64, 1)))[0])


def test_each_world_is_planned_for_with_its_own_parameters():
    envs = started(Aim, 3, space=Box(-1, 1, (1,)), goal=[[-0.5], [0.0], [0.8]])
    np.testing.assert_allclose(MPPI(envs, horizon=1, iterations=3, seed=0).plan(envs), [[-0.5], [0], [0.8]], atol=0.1)


def test_samples_that_fail_have_no_weight(games):
    envs = started(games.Fuse, 4)
    assert (MPPI(envs, horizon=2, seed=0).plan(envs) == 0).all()
    with pytest.raises(operant.StepError, match="none of its samples for world 0: .*burnt out"):
        MPPI(envs, horizon=1, samples=4, noise=1e-9, seed=0).improve(envs, [[[0, 0, 1]]] * 4)


@both
def test_a_pickle_goes_on_alike_and_a_seed_starts_again(planner):
    envs, planner = started("Pendulum-v1", 2), planner("Pendulum-v1", samples=32, seed=4)
    first, _ = play(planner, envs, 3)
    other, twin = pickle.loads(pickle.dumps((planner, envs)))
    assert_same(play(other, twin, 3), play(planner, envs, 3))
    for seed in 4, np.array(4):
        planner.reset(seed=seed)
        assert_same(play(planner, started("Pendulum-v1", 2), 3)[0], first)


def test_a_planner_takes_one_call_at_a_time():
    envs = started("Pendulum-v1", 2)
    calls = [lambda seen: seen[:, 0], lambda seen: planner.plan(envs)]
    planner = MPPI(envs, samples=8, value=lambda seen: calls.pop()(seen))
    with pytest.raises(operant.BusyError, match="still running on this MPPI"):
        planner.plan(envs)
    assert planner.plan(envs).shape == (2, 1)


def test_a_parallel_environment_gets_the_action_of_whoever_is_to_play():
    env = operant.parallel_env("Pendulum-v1")
    env.reset(seed=0)
    env.step(MPPI(env, samples=8).plan(env))
    env, planner = operant.parallel_env("TicTacToe-v3"), MCTS("TicTacToe-v3", simulations=8)
    env.reset(seed=0)
    for agent in env.possible_agents:
        actions = planner.plan(env)
        assert list(actions) == [agent]
        env.step(actions)


def test_worlds_that_were_each_built_their_own_way_are_refused():
    lattices = [Lattice(Line1D(3), [Field("f", initial=k)], [IdentityCopy("f")], dt=1.0) for k in range(2)]
    engine = operant.BatchedEngine([operant.WorldConfig(LatticeTask(each, [Agent()])) for each in lattices])
    with pytest.raises(ConfigError, match="2 worlds of LatticeTask cannot be built again.*a batch for each kind"):
        MPPI(engine)


def test_a_single_environment_gets_one_action():
    env = gymnasium.make("operant/Pendulum-v1")
    env.reset(seed=0)
    planner = MPPI("Pendulum-v1", samples=8)
    assert planner.plan(env) in env.action_space
    with pytest.raises(ArgumentError, match="ClipAction would change them"):
        planner.plan(gymnasium.wrappers.ClipAction(env))


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Pendulum-v1", {"horizon": 0}, "horizon must be"),
        ("Pendulum-v1", {"samples": 2.0}, "samples must be"),
        ("Pendulum-v1", {"temperature": 0}, "temperature must be"),
        ("Pendulum-v1", {"noise": -1}, "noise is -1"),
        ("Pendulum-v1", {"noise": [1, 2]}, "noise must be one number"),
        ("Pendulum-v1", {"gamma": 2}, "gamma must be"),
        ("Pendulum-v1", {"value": 3}, "value must be"),
        ("Pendulum-v1", {"horizn": 3}, "horizn"),
        ("CartPole-v1", {"max_norm": 1}, "for continuous actions"),
        ("CartPole-v1", {"noise": 2}, "noise must be"),
        ("TicTacToe-v3", {}, "plans for one agent.*Use MCTS"),
        ("LunarLander-v3", {}, "LunarLander-v3 is emulated"),
    ],
)
def test_bad_settings_are_refused(env, settings, message):
    with pytest.raises(ConfigError, match=message):
        MPPI(env, **settings)


@both
def test_other_worlds_are_refused(planner):
    planner = planner("Pendulum-v1", samples=8, g=3)
    emulated = operant.emulate(lambda: gymnasium.make("Pendulum-v1"), 1)
    for envs, message in [
        (started("CartPole-v1", 1), "is for Pendulum, but the worlds are of CartPole"),
        (started("Pendulum-v1", 1), "with g=3, but the worlds have another"),
        (emulated, "Pendulum.* is emulated"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            planner.plan(envs)
    assert planner.plan(started("Pendulum-v1", 2, g=3)).shape == (2, 1)


def test_a_plan_too_large_for_memory_is_refused():
    with pytest.raises(operant.TooLargeError):
        MPPI("Pendulum-v1", horizon=10**5, samples=2**20).plan(started("Pendulum-v1", 1))
