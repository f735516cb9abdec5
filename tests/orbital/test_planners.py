"""``MPPIPolicy`` and ``MCTSPolicy``: their model of the game, their views, and that they play well."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from orbital.scenarios import DYNAMICS, GAMES, INCLINED, SIDES, assert_identical, placed, row, scattered, under

import operant
from operant import orbital
from operant.orbital import (
    ActionRepeatPolicy,
    BeliefAdaptedMCTSPolicy,
    BySide,
    MCTSPolicy,
    MPPIPolicy,
    OrbitalGymEnv,
    POMDPAdapter,
    Side,
    UniformRandomDiscretePolicy,
    ZeroControl,
    flatten_observations,
    make_game,
    rollout,
)

GRID = 0.3 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
CHASE = orbital.LeadInterceptPursuer(0.2)


def adapter(game="lady_bandit_guard", action_repeat=1, discount=1.0, **arguments):
    return POMDPAdapter(OrbitalGymEnv(make_game(game, **arguments)), action_repeat, discount)


def mppi(model, side="guard", opponent=None, **settings):
    return MPPIPolicy(model, side, opponent or ZeroControl(), **{"n_samples": 16, "horizon": 3, **settings})


def mcts(model, side="guard", opponent=None, grid=GRID, **settings):
    return MCTSPolicy(model, side, grid, opponent or ZeroControl(), None, **settings)


def believing(model, side="guard", template=None, **settings):
    template = model.env.reset(0)[0] if template is None else template
    return BeliefAdaptedMCTSPolicy(mcts(model, side, **settings), template)


def spy(seen):
    """A value function that keeps the states that it is given."""

    @operant.batched
    def value(s):
        seen.append(s.copy())
        return np.zeros(len(s))

    return value


def plainly(policy):
    """The same policy as a function, which no kernel compiles."""

    def function(*arguments):
        return policy(*arguments)

    if hasattr(policy, "init_state"):
        function.init_state = policy.init_state
    return function


def seated(policy, model, side):
    return replace(policy, n_vehicles=model.env.config.n_vehicles.get(side), command_cls=model.env.guard_command_cls)


def phased(model, opponents=1):
    common = {"max_dv_mps": 0.2, "dt": model.macro_dt, "mean_motion": model.env.mean_motion, "n_opponents": opponents}
    times = {"t_coast_s": model.macro_dt, "t_hold_s": 0, "t_transfer_max_s": model.macro_dt}
    policy = orbital.PhasedBandit(**common, **times, standoff_m=300, state_dim=model.layout.dynamics_state_dim)
    return seated(policy, model, "bandit")


def played(model, s, plan, bandit):
    """The guards' discounted return from a plan, and the last state or ``None``, by the adapter's own steps."""
    total, state = 0.0, bandit.init_state() if hasattr(bandit, "init_state") else None
    for k, dv in enumerate(plan):
        view = model.observation(s, np.zeros(model.guard_action_flat_dim + model.bandit_action_flat_dim), s, "bandit")
        command, state = bandit(state, view, 0, 0.0)
        s, reward, done = model.step_with_termination(s, np.concatenate([dv, command.dv], axis=None), 0, "guard")
        total += model.discount() ** k * np.sum(reward)
        if done:
            return total, None
    return total, s


# The model.


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda policy: policy, plainly], ids=["compiled", "python"])
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_a_plan_is_simulated_as_the_adapter_plays_it_and_the_opponents_state_is_carried(dynamics, wrap):
    frame = "rt" if dynamics == "hcw_rt" else "rtn"
    settings = {"n_guards": 2, "ic_sampler": scattered(900), "reference_orbit": INCLINED, "action_frame": frame}
    model, seen = adapter(action_repeat=2, **settings, **under(dynamics, mass=True)), []
    s = model.transition(model.initialstate(1), np.zeros(3 * model.action_dim_per_side), 0)
    plan = 0.1 * np.random.default_rng(0).normal(size=(4, 2, model.action_dim_per_side))
    policy = mppi(model, opponent=wrap(phased(model, 2)), horizon=4, noise_sigma=0, terminal_value_fn=spy(seen))
    for _ in range(2):  # the first call leaves nothing behind
        command, shifted = policy(plan, s, 0, 0.0)
        assert_identical(seen.pop(), np.tile(played(model, s, plan, phased(model, 2))[1], (16, 1)))
    np.testing.assert_allclose(np.concatenate([command.dv[None], shifted[:-1]]), plan, rtol=1e-14)
    assert_identical(shifted[-1], np.zeros(plan.shape[1:]))


def per_vehicle_reward(before, actions, state, side, config, t):
    return -np.abs(state.fleet(side).relative[:, 1]) - 100 * np.abs(actions.sides.get(side).dv[:, 0])


def drifted(before, state, config, t):
    return bool(state.guards.relative[0, 3] - before.guards.relative[0, 3] > 0.12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "arguments"),
    [
        *((game, {}) for game in GAMES[:4]),
        ("lady_bandit_guard", {"max_horizon_s": 30}),
        ("pursuit_evasion", {"reward_fn": per_vehicle_reward, "n_guards": 2}),
        ("pursuit_evasion", {"reward_fn": per_vehicle_reward, "termination_fn": drifted, "max_horizon_s": 30}),
    ],
)
def test_mppi_weighs_its_samples_by_the_adapters_returns(game, arguments):
    # The samples follow from the seed alone, so a twin whose reward function keeps them shows what they were.
    settings = {"n_samples": 8, "horizon": 2, "temperature": 0.7, "noise_sigma": 0.2, "dv_max": 0.3}
    model, burns = adapter(game, 2, 0.9, **arguments), []

    @operant.batched
    def keep(before, actions, state, side, config, t):
        burns.append(actions.sides.guard.dv)
        return np.zeros(len(t))

    s, bandit = model.initialstate(2), seated(CHASE, model, "bandit")
    mppi(adapter(game, reward_fn=keep, n_guards=model.layout.n_guards), **settings)(None, s, 5, 0.0)
    samples = np.stack(burns[::2], axis=1)
    assert np.linalg.norm(samples, axis=-1).max() == pytest.approx(0.3, rel=1e-12)

    def value(s):
        return 0.01 * s[1]

    ends = [played(model, s, plan, bandit) for plan in samples]
    returns = np.array([total + (0 if end is None else 0.9**4 * value(end)) for total, end in ends])
    weights = np.exp((returns - returns.max()) / (0.7 * returns.std()))
    command, shifted = mppi(model, opponent=CHASE, terminal_value_fn=value, **settings)(None, s, 5, 0.0)
    assert command.dv.dtype == shifted.dtype == np.float64
    np.testing.assert_allclose([command.dv, shifted[0]], np.average(samples, 0, weights), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("n_guards", [1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_mcts_of_depth_one_finds_the_best_combination(n_guards, seed):
    model = adapter("pursuit_evasion", 3, 0.9, n_guards=n_guards, ic_sampler=scattered())
    s, grid, bandit = model.initialstate(seed), np.pad(GRID, [(0, 0), (0, 1)]), seated(CHASE, model, "bandit")

    def value(s):
        return 3 * s[6 * n_guards - 5] + s[6 * n_guards - 6]

    def score(dv):
        total, end = played(model, s, [np.array(dv)], bandit)
        return total + model.discount() * value(end)

    policy = mcts(model, opponent=CHASE, max_depth=1, leaf_value_fn=value, variant="muzero", num_simulations=64)
    command, state = policy("untouched", s, seed, 0.0)
    assert_identical(command.dv, np.array(max(itertools.product(grid, repeat=n_guards), key=score)))
    assert state == "untouched"


@pytest.mark.slow
@pytest.mark.parametrize("simulations", range(5, 13))
def test_one_simulation_for_each_row_is_enough_to_find_the_best(simulations):
    model = adapter("pursuit_evasion")
    s = model.pack(placed(model.env, [[0, 0]], [[0, 500]]))
    command, _ = mcts(model, "bandit", max_depth=1, num_simulations=simulations)(None, s, range(32), 0.0)
    assert (command.dv == [0, -0.3, 0]).all()


def test_mcts_looks_past_the_first_step_but_no_further_than_max_depth():
    def reward(before, actions, state, side, config, t):
        """Waiting pays 1 at once. A first burn pays 10 a step later."""
        return float(not actions.sides.guard.dv.any()) if t == 0 else 10.0 * (before.guards.rtn[0, 5] > 0.1)

    model = adapter("pursuit_evasion", reward_fn=reward)
    s = model.initialstate(0)
    for settings, burn in ({"max_depth": 1}, 0), ({"max_depth": 2}, 0.3), ({}, 0.3), ({"discount": 0.01}, 0):
        policy = mcts(model, grid=[[0, 0, 0], [0, 0, 0.3]], num_simulations=16, **settings)
        assert policy(None, s, 0, 0.0)[0].dv[0, 2] == burn


def test_only_the_gumbel_variant_limits_the_first_moves():
    model = adapter()
    for variant, count in ("gumbel_muzero", 2), ("muzero", 5):
        seen = []
        policy = mcts(model, max_depth=1, leaf_value_fn=spy(seen), variant=variant, max_num_considered_actions=2)
        policy(None, model.initialstate(0), 0, 0.0)
        assert len(np.unique(np.concatenate(seen), axis=0)) == count


@pytest.mark.parametrize("build", [mppi, mcts])
def test_no_value_counts_after_the_time_limit(build):
    model, seen = adapter(max_horizon_s=10), []
    build(model, **{"terminal_value_fn" if build is mppi else "leaf_value_fn": spy(seen)})(
        None, model.initialstate(0), 0
    )
    assert not seen


@pytest.mark.parametrize("wrap", [lambda policy: policy, plainly], ids=["compiled", "python"])
def test_a_random_opponent_draws_anew_in_every_sample(wrap):
    model, seen = adapter("pursuit_evasion"), []
    opponent = wrap(seated(orbital.JitteredPolicy(ZeroControl()), model, "bandit"))
    policy = mppi(model, opponent=opponent, noise_sigma=0, terminal_value_fn=spy(seen))
    for seed in 0, 1, 0:
        policy(None, model.initialstate(0), seed, 0.0)
    assert len(np.unique(np.concatenate(seen)[:, 9])) == 32


def test_model_view_fn_makes_the_models_view_from_their_own_channels():
    model, views = adapter(bandit_observation_fn=orbital.RangeLimitedObservation(None, 1e6, 0)), []

    def opponent(state, view, seed, t):
        views.append((view["target"], t))
        return np.zeros((1, 3)), state

    s = model.initialstate(0)
    policy = mppi(model, opponent=opponent, model_view_fn=lambda channels: {"target": channels[0].obs[0, 1]})
    policy(None, s, 0, 0.0)
    assert_identical(views[0][0], s[:3])
    assert [t for _, t in views] == [0] * 16 + [10] * 16 + [20] * 16


@pytest.mark.parametrize("wrap", [lambda policy: policy, plainly], ids=["compiled", "python"])
def test_a_vehicle_that_plans_alone_expects_its_teammates_to_follow_their_model(wrap):
    model, seen = adapter(n_guards=3, ic_sampler=scattered(900)), []
    s, team = model.initialstate(0), seated(CHASE, model, "guard")
    plan = 0.1 * np.random.default_rng(0).normal(size=(1, 3, 3))
    settings = {"coordination": "independent", "teammate_model": wrap(team), "terminal_value_fn": spy(seen)}
    command, _ = mppi(model, horizon=1, n_samples=1, noise_sigma=0, **settings)(plan, s, 0, 0.0)
    assert_identical(command.dv, plan[0])
    expected = team(None, model.observation(s, np.zeros(12), s, "guard"), 0, 0.0)[0].dv
    for v, end in enumerate(np.concatenate(seen)):
        dv = np.where(np.arange(3)[:, None] == v, plan[0], expected)
        assert_identical(end, model.transition(s, np.append(dv, [0, 0, 0]), 0))
    assert v == 2


def test_independent_searches_give_each_vehicle_its_own_best_row():
    model = adapter("pursuit_evasion", n_guards=3, reward_fn=lambda *_: 0.0)
    settings = {"coordination": "independent", "teammate_model": ZeroControl(), "max_depth": 1}
    policy = mcts(model, leaf_value_fn=lambda s: s[3] - s[10] - s[15], **settings)
    assert_identical(policy(None, model.initialstate([0, 1]), 0, 0.0)[0].dv[..., :2], GRID[[[1, 4, 2]] * 2])


# Purity.

KINDS = {
    "mppi": mppi,
    "mcts": mcts,
    "mppi_alone": lambda model, **more: mppi(model, coordination="independent", teammate_model=CHASE, **more),
    "mcts_alone": lambda model, **more: mcts(model, coordination="independent", teammate_model=CHASE, **more),
}


@pytest.mark.slow
@pytest.mark.parametrize("build", KINDS.values(), ids=KINDS)
def test_a_result_follows_from_the_arguments_alone(build):
    model = adapter(n_guards=2, ic_sampler=scattered(900))
    policy, seeds = build(model, opponent=UniformRandomDiscretePolicy(GRID)), [4, 5, 6, 7]
    s = model.initialstate(seeds)
    together = policy(None, s, seeds, 0.0)
    with ThreadPoolExecutor(2) as threads:
        singly = list(threads.map(lambda i: policy(None, s[i], key=seeds[i], t=0.0), range(4)))
    for i, result in enumerate(singly):
        assert_identical(result, row(together, i))
    assert_identical(pickle.loads(pickle.dumps(policy))(None, s, seeds, 0.0), together)
    assert len(np.unique(policy(None, s[0], range(8), 0.0)[0].dv, axis=0)) > 1


# Beliefs.


def first_state_seen(view, model, template, **settings):
    """The states that a planner plans from, each a step of coasting later."""
    seen = []
    settings |= {"horizon": 1, "n_samples": 1, "noise_sigma": 0, "template_env_state": template}
    mppi(model, "bandit", terminal_value_fn=spy(seen), **settings)(None, view, 0, 0.0)
    return np.concatenate(seen)


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_a_belief_replaces_the_templates_motion_in_the_right_frame(dynamics):
    model = adapter(n_bandits=2, ic_sampler=scattered(900), reference_orbit=INCLINED, **under(dynamics, mass=True))
    rest = np.zeros(3 * model.action_dim_per_side)
    template, *truths = (model.unpack(model.transition(model.initialstate(seed), rest, 0)) for seed in range(3))
    mean = np.array([np.concatenate([truth.bandits.relative, truth.guards.relative]) for truth in truths])
    expected = np.array([model.transition(model.pack(truth), rest, 0) for truth in truths])
    alone = {"coordination": "independent", "teammate_model": ZeroControl()}
    for view in SimpleNamespace(mean=mean), mean.ravel():
        np.testing.assert_allclose(first_state_seen(view, model, template), expected[:1], rtol=0, atol=1e-7)
        np.testing.assert_allclose(first_state_seen(view, model, template, **alone), expected, rtol=0, atol=1e-7)
    assert_identical(first_state_seen(SimpleNamespace(mean=model.pack(truths[0])), model, None), expected[:1])


def test_belief_adapted_mcts_searches_the_state_that_the_belief_describes():
    model = adapter(ic_sampler=scattered(900))
    policy, (states, outputs) = believing(model), model.env.reset(range(8))
    expected = policy.inner_mcts(None, model.pack(states), range(8), 0.0)[0]
    for view in SimpleNamespace(mean=outputs.guard.obs[0].obs), flatten_observations(outputs.guard.obs):
        assert_identical(policy(None, view, range(8), 0.0)[0], expected)
    assert len(np.unique(expected.dv, axis=0)) > 1
    assert (policy.side, policy.n_vehicles, policy.command_cls) == (Side.GUARD, 1, model.env.guard_command_cls)


def test_a_particle_belief_is_read_by_its_weighted_mean():
    model = adapter()
    state = model.env.reset(0)[0]
    belief = orbital.ParticleFilterTrackedInitializer(model.layout, 8, 100, 0.1)(state, Side.BANDIT, 0)
    guards, bandits = state.guards.replace(rtn=belief.mean[0, 1:]), state.bandits.replace(rtn=belief.mean[0, :1])
    expected = model.transition(model.pack(state.replace(guards=guards, bandits=bandits)), np.zeros(6), 0)
    assert_identical(first_state_seen(belief, model, state)[0], expected)


def kalman_rollout(env, policies, seed, steps):
    phi = orbital.hcw_transition(env.mean_motion, env.config.dt)
    start = orbital.KFFromTruthInitializer(env.layout, np.ones(6))
    update = orbital.KFBeliefUpdater(phi, phi[:, 3:], 1e-2 * np.eye(6))
    return orbital.belief_rollout(env, policies, None, BySide(start, start), BySide(update, update), seed, steps)[0]


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda p: p, plainly, lambda p: ActionRepeatPolicy(plainly(p), 1, 1)])
@pytest.mark.parametrize("dynamics", ["hcw_rtn", "j2_eci", "kalman"])
def test_a_rollout_supplies_the_clock_and_the_sides_own_propellant(dynamics, wrap):
    arguments = under("hcw_rtn" if dynamics == "kalman" else dynamics, mass=True)
    tanks = orbital.RelativeEllipse(900, mass_sampler=orbital.UniformMass(1, 2))
    model, seen = adapter(ic_sampler=orbital.ICSpec(tanks, tanks), action_frame="rtn", **arguments), []
    template = model.env.reset(9)[0]
    planner = mppi(model, horizon=1, n_samples=1, terminal_value_fn=spy(seen), template_env_state=template)
    policies = BySide(wrap(planner), ZeroControl())
    if dynamics == "kalman":
        traj = kalman_rollout(model.env, policies, [0, 1], 4)
    else:
        traj = rollout(model.env, policies, None, [0, 1], 4)
    # With one sample the command is that sample, so the state that it foresaw is the next one.
    foreseen = model.unpack(np.concatenate(seen).reshape(4, 2, -1)[2])
    actual = row(traj.env_state, (slice(None), 3))
    assert_identical((foreseen.t, foreseen.step), (actual.t, actual.step))
    assert_identical(foreseen.guards.propellant_mass, actual.guards.propellant_mass)
    assert (foreseen.bandits.propellant_mass == template.bandits.propellant_mass).all()  # which it cannot know
    np.testing.assert_allclose(foreseen.guards.rtn, actual.guards.rtn, rtol=0, atol=1e-7)


def test_a_rollouts_observation_is_not_taken_for_a_state_of_the_same_length():
    model = adapter(n_bandits=2, ic_sampler=scattered(900), **under("hcw_rtn", mass=True))
    seen = []
    planner = mppi(model, "bandit", horizon=1, n_samples=1, terminal_value_fn=spy(seen))
    traj = rollout(model.env, BySide(ZeroControl(), planner), None, 0, 1)
    assert traj.sides.bandit.obs.shape == (1, model.states_dim)
    assert_identical(seen[0][0], model.pack(traj.final_state))


# Play.


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_planning_guards_beat_coasting_and_random_ones(kind):
    model = adapter(action_repeat=5, n_guards=2, ic_sampler=scattered(400, 10))

    @operant.batched
    def closeness(s):
        """Of the guards to the bandit, were all to fly straight on for 150 s."""
        gaps = s[:, :12].reshape(-1, 2, 6) - s[:, None, 20:26]
        return -np.linalg.norm(gaps[..., :3] + 150 * gaps[..., 3:], axis=-1).sum(axis=1)

    settings = {"n_samples": 64, "horizon": 6, "temperature": 0.2}
    if kind.startswith("mcts"):
        grid = 0.1 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
        settings = {
            "grid": grid,
            "leaf_value_fn": closeness,
            "max_depth": 1,
            "num_simulations": 49,
            "variant": "muzero",
        }
    if kind.endswith("alone"):
        settings |= {"coordination": "independent", "teammate_model": ZeroControl()}
    planner = (mcts if kind.startswith("mcts") else mppi)(model, **settings)

    def catches(guard):
        traj = rollout(model.env, BySide(ActionRepeatPolicy(guard, 5), ZeroControl()), None, range(16), 100)
        return np.sum(orbital.lbg_episode_metrics(traj, model.env.config).outcome == orbital.Outcome.CATCH)

    assert catches(planner) >= 10
    assert max(catches(ZeroControl()), catches(UniformRandomDiscretePolicy(GRID))) <= 2


@pytest.mark.slow
@pytest.mark.parametrize(("side", "sign"), [("bandit", -1), ("guard", 1)])
@pytest.mark.parametrize("simulations", [19, 32, 100])
def test_a_search_is_not_misled_by_rewards_that_dwarf_their_differences(side, sign, simulations):
    # Each step pays about a thousand, so without a leaf value a line's depth counts for more than its burns.
    model = adapter("pursuit_evasion")
    planner = mcts(model, side, num_simulations=simulations)

    def last_distances(policy):
        policies = SIDES.map(lambda each: policy if each == side else ZeroControl())
        return rollout(model.env, policies, None, range(8), 20).sides.guard.reward[:, -1]

    assert (sign * (last_distances(planner) - last_distances(ZeroControl())) > 200).all()


def test_a_planner_pursues_under_inertial_dynamics_and_commands():
    model = adapter("pursuit_evasion", 3, ic_sampler=scattered(), reference_orbit=INCLINED, **under("j2_eci"))
    planner = ActionRepeatPolicy(mppi(model, "bandit", n_samples=64, horizon=6, temperature=0.2), 3)

    def closest(bandit):
        traj = rollout(model.env, BySide(ZeroControl(), bandit), None, range(8), 60)
        return orbital.pe_episode_metrics(traj, model.env.config).min_d_gb

    assert closest(planner).max() < 50 < closest(ZeroControl()).min()


@pytest.mark.slow
@pytest.mark.parametrize("build", [mppi, mcts, believing])
def test_it_plays_alike_in_a_rollout_and_as_the_opponent_of_make(build):
    model = adapter(ic_sampler=scattered(900), **under("hcw_rtn", mass=True))
    planner = build(model, "bandit")
    traj = rollout(model.env, BySide(ZeroControl(), planner), None, [3, 4], 4)
    assert traj.sides.bandit.action.dv.any()
    envs = operant.make(replace(model.env.config, bandit_policy=planner), 2)
    envs.reset(seed=[3, 4])
    for t in range(3):
        envs = pickle.loads(pickle.dumps(envs)) if t == 1 else envs
        assert_identical(envs.step(np.zeros((2, 3)))[0], traj.sides.guard.obs[:, t + 1].astype(np.float32))


def test_it_is_a_model_for_run_and_the_opponent_of_a_view():
    model = adapter(max_horizon_s=50)
    result = operant.run(mppi(model), model.env.config, operant.RunOptions(episodes=3))
    traj = rollout(model.env, BySide(mppi(model), ZeroControl()), None, [e.seed for e in result.episodes], 5)
    np.testing.assert_allclose([e.reward for e in result.episodes], traj.sides.guard.reward.sum(1), rtol=1e-6)

    view = orbital.SingleAgentView(OrbitalGymEnv(replace(model.env.config, bandit_policy=mppi(model, "bandit"))))
    state, _, plan = view.reset(0)
    *_, plan, info = view.step(0, state, np.zeros((1, 3)), plan)
    assert plan[0].any() and info["applied_dv"].bandit.any()


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda p: p, orbital.JitteredPolicy, lambda p: ActionRepeatPolicy(p, 2)])
def test_a_first_state_of_none_is_recorded_as_the_zeros_that_it_means(wrap):
    model = adapter()
    players, nothing = BySide(wrap(mppi(model)), ZeroControl()), SIDES.map(lambda _: lambda *arguments: None)
    for seed in 0, [0, 1]:
        assert_identical(rollout(model.env, players, nothing, seed, 3), rollout(model.env, players, None, seed, 3))


def test_a_planner_can_be_the_model_of_the_opponent():
    model, seen = adapter("pursuit_evasion"), []
    hunter = mcts(model, "bandit", max_depth=1, num_simulations=5)
    s = model.pack(placed(model.env, [[0, 0]], [[0, 500]]))
    mppi(model, opponent=hunter, horizon=1, n_samples=2, terminal_value_fn=spy(seen))(None, s, 0, 0.0)
    np.testing.assert_allclose(model.unpack(seen[0]).bandits.rtn[:, 0, 4], -0.3, atol=1e-3)


# Mistakes.


@pytest.mark.parametrize(
    ("build", "settings"),
    [(mppi, {name: value}) for name, value in [("n_samples", 0), ("horizon", 1.5), ("temperature", 0)]]
    + [(mppi, {name: value}) for name, value in [("noise_sigma", -1), ("dv_max", np.nan), ("discount", 2)]]
    + [(mppi, {name: 3}) for name in ("terminal_value_fn", "template_env_state", "model_view_fn", "n_vehicles")]
    + [(mcts, {name: 0}) for name in ("num_simulations", "max_depth", "max_num_considered_actions", "teammate_model")]
    + [(mcts, {"variant": "gumbel"}), (mcts, {"coordination": "alone"}), (mcts, {"side": "lady"})],
)
def test_a_bad_setting_is_refused_by_name(build, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        build(adapter(), **settings)


def test_other_mistakes_say_what_was_wanted():
    model, blind = adapter(), adapter(guard_observation_fn=orbital.OnboardGPSObservation())
    s, template = model.initialstate(0), model.env.reset(0)[0]
    policy, belief = mppi(model, template_env_state=template), SimpleNamespace(mean=np.zeros((1, 2, 6)))
    for call, message in [
        (lambda: mppi(model.env), "env_model must be a POMDPAdapter"),
        (lambda: mppi(adapter(n_guards=2), coordination="independent"), "teammate_model must be a policy"),
        (lambda: mppi(model, template_env_state=model.env.reset([0, 1])[0]), "must be one world"),
        (lambda: believing(model, template=adapter(n_guards=2).env.reset(0)[0]), "template_env_state.guards.rtn"),
        (lambda: BeliefAdaptedMCTSPolicy(policy, template), "inner_mcts must be MCTSPolicy"),
        (lambda: mcts(model, grid=[0.1, 0.2]), "action_grid must have a row"),
        (lambda: mcts(adapter(n_guards=40)), "coordination='independent'"),
        (lambda: mppi(model, n_samples=2**24, horizon=10**5), "fewer samples"),
        (lambda: mppi(model)(None, belief, 0), "needs a template_env_state"),
        (lambda: mcts(model)(None, belief, 0), "BeliefAdaptedMCTSPolicy"),
        (lambda: policy(None, s[:5], 0), "flat state of 23 values"),
        (lambda: policy(None, s * np.nan, 0), r"agent_view\[0\] is nan"),
        (lambda: policy(None, SimpleNamespace(mean=np.zeros((1, 2, 4))), 0), r"mean of shape \(1, 2, 6\)"),
        (lambda: policy(np.zeros((4, 1, 3)), s, 0), r"policy_state of MPPIPolicy must have shape \(3, 1, 3\)"),
        (lambda: policy(np.full((3, 1, 3), np.nan), s, 0), r"policy_state of MPPIPolicy\[0, 0, 0\] is nan"),
        (lambda: policy(np.full((3, 1, 3), 1e31), s, 0), r"policy_state of MPPIPolicy\[0, 0, 0\] is 1e"),
        (lambda: mppi(model, noise_sigma=1e31), "noise_sigma"),
        (lambda: policy(None, template, 0), r"env_model.pack\(state\)"),
        (lambda: policy(None, [s, s + 0.5], 0), r"agent_view\[1, 20\] is 0.5"),
        (lambda: policy(None, [s, s], [0, 1, 2]), "one seed for each of 2 worlds"),
        (lambda: mppi(model, terminal_value_fn=lambda s: np.nan)(None, s, 0), "terminal_value_fn"),
        (lambda: mcts(model, leaf_value_fn=lambda s: s)(None, s, 0), "leaf_value_fn"),
        (lambda: rollout(model.env, SIDES.map(lambda _: policy), None, 0, 1), "cannot play the bandits"),
        (lambda: rollout(adapter(n_bandits=2).env, BySide(policy, ZeroControl()), None, 0, 1), "n_bandits is 1"),
        (lambda: rollout(blind.env, BySide(policy, ZeroControl()), None, 0, 1), "use belief_rollout"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_identical(policy(None, s, 0), mppi(model)(None, s, 0))
