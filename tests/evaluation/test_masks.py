"""Models are told the action mask and the info that came with each observation."""

import pickle
from collections import Counter
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from evaluation.toys import Recorder, run
from gymnasium import spaces
from pettingzoo import ParallelEnv

import operant
from operant import Model, RandomModel
from operant.evaluation._inference.feedback import Feedback

TAXI = next(name for name in gym.registry if name.startswith("Taxi-v"))


class Doors(gym.Env):
    """Pays for the one open door, which moves at each step. An episode lasts ``1 + seed % 3`` steps."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(4)

    def __init__(self, place="info"):
        self.place, self.mask = place, np.zeros(4, np.int8)
        if place == "observation":
            self.observation_space = spaces.Dict(observation=spaces.Discrete(4), action_mask=spaces.MultiBinary(4))
        if place == "method":
            self.action_masks = lambda: self.mask

    def show(self, **info):
        self.door = int(self.np_random.integers(4))
        self.mask[:] = np.arange(4) == self.door
        if self.place == "observation":
            return {"observation": self.door, "action_mask": self.mask}, info
        return self.door, info | ({"action_mask": self.mask} if self.place == "info" else {})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 1 + seed % 3
        return self.show(seed=seed)

    def step(self, action):
        reward, self.left = float(action == self.door), self.left - 1
        observation, info = self.show(left=self.left)
        return observation, reward, not self.left, False, info


class Single:
    def predict(self, observation, action_mask):
        return action_mask.argmax()


class ByRow(Model):
    def predict(self, observation, context):
        return context["action_mask"].argmax()


class Delegating(Model):
    def predict(self, observation, context):
        return RandomModel().predict(observation, context)


OBEDIENT = [
    lambda rows, mask: mask.argmax(axis=1),
    lambda rows, *, action_masks=None: action_masks.argmax(axis=1),
    lambda rows, context: context.action_mask.argmax(axis=1),
    Single(),
    ByRow(),
    Delegating(),
    RandomModel(),
]


@pytest.mark.parametrize("model", OBEDIENT)
@pytest.mark.parametrize("place", ["info", "observation", "method"])
def test_a_model_gets_the_mask_also_after_a_restart(model, place):
    result = run(model, lambda: Doors(place), episodes=12, num_envs=5)
    assert result.columns["reward"].tolist() == [1, 2, 3] * 4


@pytest.mark.parametrize("settings", [{"workers": 2}, {"copy": False}])
def test_masks_of_a_batch_that_is_already_built(settings):
    with closing(operant.emulate([Doors, Doors, lambda: Doors("info")], 3, **settings)) as envs:
        assert run(RandomModel(), envs, episodes=12).columns["reward"].tolist() == [1, 2, 3] * 4


def test_a_parameter_with_a_default_of_its_own_is_left_alone():
    def model(rows, mask=3, info="mine"):
        assert info == "mine"
        return np.full(len(rows), mask)

    run(model, Doors, hooks=(hooks := Recorder()))
    assert hooks.events[0].action == 3


def test_infos_in_each_form():
    def model(rows, context, info, infos):
        for k, row in enumerate(context):
            seed, index = row.episode_seed, row.predict_index
            key, value = ("left", 1 + seed % 3 - index) if index else ("seed", seed)
            assert row.info == infos[k] == {key: value} and row.action_mask is None
            assert info[key][k] == context.info[key][k] == value and info[f"_{key}"][k]
        kept.append(context)
        return rows

    kept = []
    assert run(model, lambda: Doors(None), episodes=9, num_envs=4).mean_reward == 2
    assert pickle.loads(pickle.dumps(kept[0])).info["seed"].tolist() == [0, 1, 2, 3]
    assert pickle.loads(pickle.dumps(kept[0][2])).info == {"seed": 2}


@pytest.mark.filterwarnings("ignore:prefetch_lead")
@pytest.mark.parametrize(("copy", "lead"), [(True, 0), (False, 0), (False, 1)])
def test_native_infos_belong_to_their_observation_however_late_they_are_read(copy, lead):
    def model(rows, context):
        kept.append((rows.copy(), context))
        return context.predict_seed % 6

    kept, rules = [], gym.make(TAXI).unwrapped
    envs = operant.make("operant/Taxi-v4", 3, copy=copy, max_episode_steps=7)
    run(model, envs, episodes=8, prefetch_lead=lead)
    for states, context in kept:
        expected = [rules.action_mask(state).tolist() for state in states]
        assert context.action_mask.tolist() == context.info["action_mask"].tolist() == expected
        assert [row.info["action_mask"].tolist() for row in context] == expected


def test_worlds_that_restart_get_the_info_of_their_reset_and_the_others_keep_theirs():
    def model(rows, context):
        told.extend((row.predict_index, "applied_dv" in row.info) for row in context)
        return np.where(context.episode_id[:, None] == 0, -rows[:, :3] / 10, 0)

    told, params = [], {"applied_dv": True, "max_horizon_s": 60.0}
    envs = operant.make("LadyBanditGuard-v0", 2, **params)

    class Skipping(operant.RunHooks):
        def on_step(self, event):
            if (event.episode, event.step) == (0, 1):
                envs.engine.set_field("step", [5, 2])

    result = run(model, envs, episodes=3, hooks=Skipping())
    assert all(has_dv == (index > 0) for index, has_dv in told) and len(told) == result.total_steps


def test_a_model_that_does_not_read_them_does_not_pay_for_them(monkeypatch):
    for name in "info", "infos", "_masks":
        monkeypatch.setattr(Feedback, name, property(lambda self: pytest.fail("they were sorted out")))
    for env, choices in (Doors, 4), ("operant/Taxi-v4", 6):
        assert run(lambda rows, context: [row.predict_seed % choices for row in context], env, episodes=3).complete  # noqa: B023


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*is Gymnasium's here")
@pytest.mark.parametrize("env", [TAXI, "operant/Taxi-v4"])
def test_the_random_taxi_is_never_fined(env):
    one, many = (run(RandomModel(), env, episodes=6, max_episode_steps=40, num_envs=n) for n in (1, 4))
    assert one == many and (one.columns["reward"] >= -40).all()


class Fixed(gym.Env):
    """One step, with a mask for the even seeds only."""

    observation_space = spaces.Discrete(1)

    def __init__(self, space, mask):
        self.action_space, self.mask = space, mask

    def reset(self, *, seed=None, options=None):
        return 0, {} if seed % 2 or self.mask is None else {"action_mask": self.mask}

    def step(self, action):
        return 0, 0, True, False, {}


def random_draws(space, mask, num_envs=16, episodes=1200):
    run(RandomModel(), lambda: Fixed(space, mask), episodes=episodes, num_envs=num_envs, hooks=(hooks := Recorder()))
    actions = [event.action for event in sorted(hooks.events, key=lambda event: event.episode)]
    parts = [action.values() if isinstance(action, dict) else [action] for action in actions]
    return [tuple(np.hstack([np.ravel(part) for part in each]).tolist()) for each in parts]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (spaces.Discrete(5, start=-2), [1, 0, 0, 1, 1], {(-2,), (1,), (2,)}),
        (spaces.MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([1, 0, 1])), {(1, 0), (1, 2)}),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3)), {"b": [0, 1, 0], "a": None}, {(0, 1), (1, 1)}),
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), {(0, 1, 0), (0, 1, 1)}),
    ],
)
def test_random_play_is_uniform_over_what_is_allowed_and_unchanged_without_a_mask(space, mask, allowed):
    draws = random_draws(space, mask)
    counts = Counter(draws[::2])
    assert set(counts) == allowed and all(abs(count - 600 / len(allowed)) < 45 for count in counts.values())
    assert draws[1:40:2] == random_draws(space, None, episodes=40)[1::2]
    assert draws[:40] == random_draws(space, mask, num_envs=1, episodes=40)


@pytest.mark.parametrize(("mask", "message"), [([1, 0], "must have 3 values"), ([0, -np.inf, 0], "must be 0 or 1")])
def test_a_mask_that_fits_no_action_stops_only_a_model_that_reads_it(mask, message):
    env = Fixed(spaces.Discrete(3), mask)
    with pytest.raises(ValueError, match=message):
        run(RandomModel(), env)
    assert run(lambda rows, context: rows, env).complete


class Pair(ParallelEnv):
    """Each agent has its own door, and the two take turns."""

    possible_agents, metadata = ["a", "b"], {}

    def observation_space(self, agent):
        return Doors.observation_space

    def action_space(self, agent):
        return Doors.action_space

    def show(self):
        self.mover, self.door = "ab"[self.turn % 2], self.turn % 4
        return {self.mover: 0}, {self.mover: {"action_mask": np.arange(4) == self.door, "name": self.mover}}

    def reset(self, seed=None, options=None):
        self.agents, self.turn, self.last = ["a", "b"], seed, seed + 4
        return self.show()

    def step(self, actions):
        rewards, self.turn = {self.mover: float(actions[self.mover] == self.door)}, self.turn + 1
        ended = dict.fromkeys("ab", self.turn == self.last)
        self.agents = [] if ended["a"] else self.agents
        observations, infos = self.show()
        return observations, rewards, ended, dict.fromkeys("ab", False), infos


def test_one_model_plays_every_agent_of_a_python_game_with_its_own_masks_and_infos():
    def model(rows, context, mask):
        assert context.info["name"].tolist() == [context.agent] * len(rows)
        return mask.argmax(axis=1)

    for each in model, RandomModel:
        assert run(each, Pair, episodes=7, num_envs=3).mean_reward == {"a": 2, "b": 2}


def test_one_model_plays_both_sides_of_a_board():
    def lowest(rows, mask, context):
        assert (context.info["to_play"] == result.agents.index(context.agent)).all()
        return mask.argmax(axis=1)

    result = run(RandomModel(), "TicTacToe-v3", episodes=50)
    assert result.episodes == run(dict.fromkeys(result.agents, RandomModel()), "TicTacToe-v3", episodes=50).episodes
    games = run(lowest, "TicTacToe-v3", episodes=5, num_envs=2)
    assert games.columns["reward"].tolist() == [[1, -1]] * 5 and games.total_steps == 5 * 7
