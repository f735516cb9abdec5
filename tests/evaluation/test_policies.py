"""A `Policy` as the model. Where the tiles run ahead, the result is that of going step by step."""

import os
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
from evaluation.toys import Recorder, run, wait_for
from gymnasium.spaces import Box, Discrete
from python_envs import NESTED, NESTED_ACTIONS, Late, Musical, Recycler

import operant
from operant import Policy
from operant.classic.cartpole import CartPole
from operant.classic.pendulum import Pendulum
from operant.cli._options import make_any
from operant.evaluation.spec import Concat, ModelSpec, Tags
from operant.learning import NotFiniteError

from support import ONE_OF_EACH


def policy_for(observation_space, action_space, **arguments):
    """Its actions depend strongly on what it sees."""
    policy = Policy(observation_space, action_space, **{"hidden": (8,)} | arguments)
    policy.parameters["action.weight"] *= 100
    return policy


def policies_for(env):
    envs = make_any(env, 1)
    seen, played = envs.single_observation_space, envs.single_action_space
    if isinstance(envs, operant.MultiAgentVectorEnv):
        return {agent: policy_for(seen[agent], played[agent], seed=k) for k, agent in enumerate(envs.agents)}
    return policy_for(seen, played)


def linear(observation_space, action_space, weight=0, bias=0, **arguments):
    policy = Policy(observation_space, action_space, (), **arguments)
    policy.parameters.update({"action.weight": weight, "action.bias": bias})
    return policy


def for_cartpole(weights):
    return linear(Box(-np.inf, np.inf, (4,)), Discrete(2), [[0] * 4, weights])


WOBBLE, BALANCE = for_cartpole([0, 0, 1, 0]), for_cartpole([0, 0.1, 1, 1])


class Ends(operant.RunHooks):
    """Makes a run go step by step."""

    def on_episode_end(self, result):
        pass


def both_ways(model, env, **arguments):
    ahead, stepped = run(model, env, **arguments), run(model, env, hooks=Ends(), **arguments)
    assert "predict" in stepped.telemetry and "predict" not in ahead.telemetry
    assert ahead == stepped and ahead.complete
    assert ahead.columns["reward"].tobytes() == stepped.columns["reward"].tobytes()
    return ahead


@pytest.mark.slow
@pytest.mark.parametrize("env", ONE_OF_EACH)
def test_every_environment_scores_the_same_both_ways(env):
    result = both_ways(policies_for(env), env, episodes=7, num_envs=3, params={"max_episode_steps": 25})
    assert result.total_steps >= (7 if env == "operant/Blackjack-v1" else 7 * 5)  # a hand may take one step


def test_every_agent_of_an_orbital_game():
    envs = operant.make_multi("LadyBanditGuard-v0", 1)
    seen, played = envs.single_observation_space, envs.single_action_space
    policies = {agent: policy_for(seen[agent], played[agent]) for agent in envs.agents}
    assert len(both_ways(policies, "LadyBanditGuard-v0", episodes=5, num_envs=2, max_episode_steps=20).agents) > 1


def test_one_policy_for_both_sides_plays_the_whole_of_a_one_sided_id():
    envs = operant.make_multi("LadyBanditGuard-v0", 1)
    seen, played = (space[envs.agents[0]] for space in (envs.single_observation_space, envs.single_action_space))
    policy, arguments = Policy(seen, played, agents=envs.agents), {"episodes": 3, "max_episode_steps": 20}
    alone = both_ways(policy, "LadyBanditGuard-v0", **arguments)
    assert alone == run(dict.fromkeys(envs.agents, policy), "LadyBanditGuard-v0", **arguments)


@pytest.mark.parametrize(("num_envs", "threads"), [(1, 1), (7, 1), (600, 2), (None, None)])
def test_worlds_and_threads_never_change_a_result(num_envs, threads):
    episodes = 1300 if num_envs != 1 else 40
    expected = run(lambda rows: rows[:, 2] > 0, "CartPole-v1", episodes=episodes)
    assert run(WOBBLE, "CartPole-v1", episodes=episodes, num_envs=num_envs, threads=threads) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cap", "limit", "reasons"),
    [
        (1, 500, {"step_cap"}),
        (40, 500, {"terminated", "step_cap"}),
        (40, 40, {"terminated", "env_limit"}),
        (41, 40, {"terminated", "env_limit"}),
        (40, -1, {"terminated", "step_cap"}),
    ],
)
def test_caps_and_limits_give_the_same_flags(cap, limit, reasons):
    arguments = {"episodes": 200, "num_envs": 23, "max_episode_steps": cap, "params": {"max_episode_steps": limit}}
    result = both_ways(WOBBLE, "CartPole-v1", **arguments)
    assert {episode.end_reason for episode in result.episodes} == reasons
    assert cap == 1 or any(episode.terminated and episode.truncated for episode in result.episodes)


@pytest.mark.slow
def test_success_trials_and_very_uneven_lengths(coin):
    policy = linear(Box(-np.inf, np.inf, (1,)), Discrete(3), bias=[0, 1, 0])
    result = both_ways(policy, coin, episodes=60, num_envs=8, trial_index_base=5)
    assert {(episode.steps, episode.success) for episode in result.episodes} == {(1, False), (100, True)}
    assert all(episode.reward == episode.steps * episode.trial for episode in result.episodes)


def test_python_callbacks_and_a_batch_of_the_callers():
    class Taxed(CartPole):
        def after_step(self, live):
            self.view("reward")[live] -= np.abs(self.view("x")[live])

    envs = operant.make(Taxed, 5, autoreset_mode="NextStep", copy=False)
    result = both_ways(WOBBLE, envs, seeds=[9, -4, 9, 2, 7, 1, 0])
    assert all(episode.reward < episode.steps for episode in result.episodes)


def leaver(**arguments):
    """For the party, where it would always leave."""
    return linear(Box(0, 1, (3,)), Discrete(2), bias=[0, 1], **arguments)


@pytest.mark.slow
def test_one_policy_plays_a_game_with_masks_and_departures(probes):
    result = both_ways(leaver(), probes.Party, episodes=700, num_envs=520, threads=2)
    assert {episode.end_reason for episode in result.episodes} == {"terminated", "env_limit"}
    assert result == run(dict.fromkeys(result.agents, leaver()), probes.Party, episodes=700)

    run(leaver(), probes.Party, episodes=20, hooks=(hooks := Recorder()))
    moves = [
        (a, e.observation[agent][result.agents.index(agent)]) for e in hooks.events for agent, a in e.action.items()
    ]
    assert all(action == (mood > 0.5) for action, mood in moves) and {action for action, _ in moves} == {0, 1}


def test_a_shared_policy_is_told_who_is_acting(probes):
    policy = leaver(agents=["ada", "zoe", "max"])
    policy.parameters["embedding"] = [[9, 0, 0], [0, 0, 0], [0, 0, 0]]  # Ada stays
    rewards = both_ways(policy, probes.Party, episodes=50, num_envs=6).columns["reward"]
    assert (rewards[:, 2] == 3 * 6).all() and (rewards[:, 0] < 6).any()
    with pytest.raises(operant.ConfigError, match="not for 'ada'"):
        run(leaver(agents=["zoe", "max"]), probes.Party)


def test_unlike_agents_and_other_models_beside_a_policy(probes):
    policies = policies_for(probes.Duel)
    result = both_ways(policies, probes.Duel, episodes=5, num_envs=2)
    assert result == run(policies | {"pusher": lambda rows: policies["pusher"](rows)}, probes.Duel, episodes=5)
    with pytest.raises(operant.ConfigError, match="'pusher' of .*Duel"):
        run(policies["chooser"], probes.Duel)


def plain_loop(policy, env, seed):
    (observation, info), total, steps, done = env.reset(seed=seed), 0.0, 0, False
    while not done:
        action = policy(observation, info.get("action_mask"))
        observation, reward, terminated, truncated, info = env.step(action.item() if np.isscalar(action) else action)
        total, steps, done = total + reward, steps + 1, terminated or truncated
    return total, steps


TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))


@pytest.mark.parametrize("name", ["CartPole-v1", TAXI, "Blackjack-v1", "nested"])
def test_python_environments_score_as_in_a_plain_loop(name):
    def make():
        return Recycler() if name == "nested" else gym.make(name, max_episode_steps=12)

    env = make()
    policy = policy_for(env.observation_space, env.action_space)
    result = run(policy, make, episodes=12, num_envs=5)
    assert [(one.reward, one.steps) for one in result.episodes] == [plain_loop(policy, env, k) for k in range(12)]


def test_taxis_mask_forbids_its_fines():
    env = gym.make(TAXI)
    policy = linear(env.observation_space, env.action_space, bias=[0, 0, 0, 0, 0, 100])  # it would always drop off
    assert run(policy, TAXI, episodes=9, num_envs=4, max_episode_steps=5).mean_reward == -5
    assert run(lambda rows: policy(rows), TAXI, episodes=9, max_episode_steps=5).mean_reward == -50


def test_a_policy_for_the_packed_rows():
    envs = operant.emulate(lambda: gym.make("Blackjack-v1"), 3)
    packed = policy_for(envs.single_observation_space, envs.single_action_space)
    assert run(packed, envs, episodes=9).complete
    envs = operant.emulate(Recycler, 3)
    packed = policy_for(NESTED, envs.single_action_space)
    nested = policy_for(NESTED, NESTED_ACTIONS)
    assert run(packed, envs, episodes=9) == run(nested, envs, episodes=9)


@pytest.mark.parametrize("game", [Musical, Late])
def test_a_python_game_asks_only_the_agents_that_are_there(game):
    policy = linear(Box(0, 100, (1,)), Discrete(2), bias=[0, 1])
    expected = run(dict.fromkeys(game.possible_agents, lambda rows: np.ones(len(rows), int)), game, episodes=3)
    assert run(policy, game, episodes=3, num_envs=2) == expected


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Acrobot-v1", r"observation space is Box\(-inf, inf, \(4,\).*Acrobot.* has Box"),
        (lambda: Recycler(Box(-1, 1, (4,)), Discrete(3)), r"action space is Discrete\(2\), but .* has Discrete\(3\)"),
    ],
)
@pytest.mark.parametrize("kind", [Recorder, operant.RunHooks])
def test_a_policy_for_other_spaces_is_refused_before_anything_happens(env, message, kind):
    with pytest.raises(operant.ConfigError, match=message) as caught:
        run(WOBBLE, env, hooks=kind())
    assert not hasattr(caught.value, "partial_result")


def test_what_a_policy_cannot_do_is_refused_or_warned_of():
    broken = for_cartpole([0, 0, 1, 0])
    broken.parameters["action.bias"][1] = np.nan
    with pytest.raises(NotFiniteError, match="action.bias") as caught:
        run(broken, "CartPole-v1")
    assert not hasattr(caught.value, "partial_result")
    with pytest.raises(ValueError, match="prefetch_lead is 1, but must be 0 for a Policy"):
        run(WOBBLE, "CartPole-v1", prefetch_lead=1)
    with pytest.raises(ValueError, match="instruction was given"):
        run(WOBBLE, "CartPole-v1", instruction="balance")
    with pytest.warns(UserWarning, match="no chunk method"):
        run(WOBBLE, "CartPole-v1", execution_horizon=2)


def test_a_policy_inside_a_model():
    expected = run(WOBBLE, "CartPole-v1", episodes=9)
    assert both_ways(operant.Model(operant.Model(WOBBLE)), "CartPole-v1", episodes=9) == expected

    class Told(operant.Model):
        def on_episode_end(self, episode_id):
            told.append(episode_id)

    told = []
    assert run(Told(WOBBLE), "CartPole-v1", episodes=9) == expected and sorted(told) == list(range(9))
    by_role = operant.Model(linear(Box(-1, 1, (1,)), Discrete(2), [[0], [1]]), spec=ModelSpec(Concat("theta")))
    assert run(by_role, "CartPole-v1", episodes=9) == expected


def test_a_subclass_that_acts_differently_is_asked():
    class Contrary(Policy):
        def __call__(self, *arguments, **keywords):
            return 1 - super().__call__(*arguments, **keywords)

    policy = Contrary(WOBBLE.observation_space, WOBBLE.action_space, ())
    policy.parameters["action.weight"] = WOBBLE.parameters["action.weight"]
    assert run(policy, "CartPole-v1", episodes=9) == run(lambda rows: rows[:, 2] <= 0, "CartPole-v1", episodes=9)


def test_a_tagged_environment_asks_no_spec_of_a_policy():
    class Tagged(Pendulum):
        tags = Tags(observation={"spin": 2})

    both_ways(policies_for("Pendulum-v1"), Tagged, max_episode_steps=3)


def test_the_runs_own_hooks_leave_it_running_ahead_and_a_time_cap_or_a_view_does_not():
    class Outer(operant.RunHooks):
        def on_run_end(self, result):
            self.result = result

    assert run(WOBBLE, "CartPole-v1", hooks=(hooks := Outer())) is hooks.result
    assert "predict" not in hooks.result.telemetry
    assert operant.RunResult.loads(hooks.result.to_json()) == hooks.result
    (episode,) = run(BALANCE, "CartPole-v1", max_episode=1e-9).episodes
    assert (episode.steps, episode.end_reason) == (1, "time_cap")
    assert "predict" in run(WOBBLE, "CartPole-v1", max_episode_steps=2, view=operant.View("http", port=0)).telemetry


def assert_part_of(partial, whole):
    assert 0 < len(partial.episodes) < whole.requested and not partial.complete
    assert list(partial.episodes) == [whole.episodes[index] for index in partial.columns["index"]]


def failing(failure):
    class Failing(CartPole):
        """Has trouble on step 40 of an episode, once."""

        spent = False

        def after_step(self, live):
            for i in np.flatnonzero(live & (self.ticks() == 40) & (not self.spent))[:1]:
                self.spent = True
                failure(self, i)

    return Failing


def throw(error):
    def failure(kernel, i):
        raise error

    return failure


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "error"),
    [
        (lambda kernel, i: kernel.fail_with(i, KeyError("lost")), operant.StepError),
        (throw(KeyError("lost")), KeyError),
        (throw(KeyboardInterrupt()), KeyboardInterrupt),
    ],
)
def test_a_failure_leaves_the_finished_episodes(failure, error):
    seeds = sorted(run(WOBBLE, "CartPole-v1", episodes=60).episodes, key=lambda episode: episode.steps >= 40)
    arguments = {"seeds": [episode.seed for episode in seeds]}
    whole = run(WOBBLE, "CartPole-v1", **arguments)

    def stopped(**more):
        with pytest.raises(error) as caught:
            run(WOBBLE, failing(failure), **arguments, **more)
        assert_part_of(caught.value.partial_result, whole)
        return caught.value

    ahead, stepped = stopped(num_envs=1), stopped(num_envs=1, hooks=Ends())
    assert ahead.partial_result == stepped.partial_result and str(ahead) == str(stepped)
    assert getattr(ahead, "__notes__", None) == getattr(stepped, "__notes__", None)
    ahead, stepped = (set(stopped(hooks=hooks).partial_result.columns["index"]) for hooks in (None, Ends()))
    assert ahead >= stepped
    assert error is not operant.StepError or len(stepped) not in ahead  # the first long episode is the one that failed


def test_an_observation_that_is_not_finite_stops_the_run_and_is_in_no_record():
    def spoil(kernel, i):
        kernel.view("x")[i] = np.nan

    whole = run(BALANCE, "CartPole-v1", episodes=3)
    with pytest.raises(NotFiniteError, match="must be finite") as caught:
        run(BALANCE, failing(spoil), episodes=3)
    assert all(episode == whole.episodes[episode.index] for episode in caught.value.partial_result.episodes)


@pytest.mark.parametrize("error", [operant.RunCancelled, KeyboardInterrupt])
def test_a_run_that_would_take_days_can_be_stopped(error):
    envs, token = operant.make("CartPole-v1", 64, max_episode_steps=-1), operant.CancelToken()
    policy = for_cartpole([0.1, 0.5, 3, 1])

    def stop():
        wait_for(lambda: envs.engine.kernel.ticks().max() > 1000)
        token.cancel() if error is operant.RunCancelled else os.kill(os.getpid(), signal.SIGINT)

    (thread := threading.Thread(target=stop)).start()
    with pytest.raises(error) as caught:
        run(policy, envs, episodes=64, max_episode_steps=10**12, cancel=token)
    thread.join()
    assert not caught.value.partial_result.complete
    assert run(WOBBLE, envs, episodes=5).episodes == run(WOBBLE, "CartPole-v1", episodes=5).episodes
