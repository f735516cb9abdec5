"""``compare`` passes faithful ports, and names the first value of one that is not."""

import functools
import pickle

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo.classic import tictactoe_v3
from pettingzoo.utils import parallel_to_aec

import operant
from operant.classic.cartpole import CartPole
from operant.testing import MismatchError, compare

from support import ROOT

FIELDS = ["x", "v", "theta", "omega"]


def to_kernel(world, reference):
    world.update(zip(FIELDS, reference.unwrapped.state, strict=True))


def to_reference(world, reference):
    reference.unwrapped.state = np.array([world[name] for name in FIELDS], float)


def cartpole(**arguments):
    return compare("CartPole-v1", "CartPole-v1", **{"sync": to_kernel, "sync_each_step": True, "steps": 60} | arguments)


def failure(call, *arguments, **keywords):
    with pytest.raises(MismatchError) as caught:
        call(*arguments, **keywords)
    return caught.value


@pytest.mark.slow
@pytest.mark.parametrize("sync", [to_kernel, to_reference])
def test_a_port_equals_gymnasiums_whichever_way_the_state_is_copied(sync):
    found = cartpole(sync=sync, steps=200, state=lambda env: dict(zip(FIELDS, env.unwrapped.state, strict=True)))
    assert (found.steps, found.truncated) == (800, 0)
    assert found.episodes == found.terminated > 20
    names = {"observation", "reward", "terminated", "truncated", *(f"state[{name!r}]" for name in FIELDS)}
    assert set(found.compared) == names


def test_continuous_actions_and_a_time_limit():
    def sync(world, reference):
        world["theta"], world["omega"] = reference.unwrapped.state

    found = compare("Pendulum-v1", "Pendulum-v1", sync=sync, sync_each_step=True, steps=201, num_envs=2, atol=1e-5)
    assert (found.terminated, found.truncated) == (0, 2)


def test_wrong_physics_is_named_with_what_led_to_it():
    error = failure(cartpole, gravity=[9.8, 9.8, 20, 9.8], actions=[1, 0], steps=2)
    reference = gymnasium.make("CartPole-v1")
    start, _ = reference.reset(seed=2)
    assert isinstance(error, AssertionError)
    assert (error.name, error.agent, error.step, error.world, error.actions) == ("observation[1]", None, 1, 2, [1])
    assert error.state == dict(zip(FIELDS, start, strict=True))
    assert error.reference_value == reference.step(1)[0][1] != error.kernel_value
    first, *rest = str(error).splitlines()
    assert first.startswith("observation[1] differs at step 1, in world 2, which is step 1 of its episode. The gap is")
    assert [line.split() for line in rest[:4]] == [
        ["kernel", str(error.kernel_value)],
        ["reference", str(error.reference_value)],
        ["action", "1"],
        ["state", "before", "x", "=", str(start[0])],
    ]
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.state) == (str(error), error.state)


def test_state_is_named_before_what_follows_from_it():
    error = failure(cartpole, force=11, state=lambda env: {"omega": env.unwrapped.state[3]})
    assert error.name == "state['omega']"
    assert "also differing  observation[1]" in str(error)


def test_a_random_start_needs_sync():
    error = failure(compare, CartPole, "CartPole-v1")
    assert (error.name, error.step, error.actions) == ("observation[0]", 0, [])
    assert "pass sync=" in error.__notes__[0]


def test_the_observation_after_a_sync_is_compared():
    def forgetful(world, reference):
        world.update(zip(FIELDS[:3], reference.unwrapped.state[:3], strict=True))

    def returning(world, reference):
        to_reference(world, reference)
        return reference.unwrapped.state * [1, 1, -1, 1]

    for sync, name in (forgetful, "observation[3]"), (returning, "observation[2]"):
        error = failure(cartpole, sync=sync)
        assert (error.name, error.step) == (name, 0)


@pytest.mark.slow
def test_tolerances_and_ignored_names():
    assert failure(cartpole, force=10.01).name == "observation[1]"
    assert failure(cartpole, rtol=0, atol=0).name.startswith("observation")
    assert failure(cartpole, sutton_barto_reward=True).name == "reward"
    assert failure(cartpole, max_episode_steps=5).name == "truncated"
    cartpole(force=10.01, atol=1e-3)
    cartpole(force=10.01, rtol=10)
    assert "reward" not in cartpole(sutton_barto_reward=True, ignore="reward").compared
    assert cartpole(max_episode_steps=5, ignore=["truncated"]).truncated == 48


@pytest.mark.slow
def test_a_controller_reaches_what_random_play_cannot():
    def balance(observation, info):
        return int(observation @ [0.1, 0.5, 10, 2] > 0)

    assert cartpole(actions=balance, steps=500, num_envs=1).truncated == 1


def test_the_seed_decides_what_is_played():
    def played(seed):
        return failure(cartpole, seed=seed, max_episode_steps=9, num_envs=1).actions

    assert played(3) == played(3) != played(4)


class Corridor(gymnasium.Env):
    """What tests/kernels/games.pyx ports. ``spoil`` may change what the third step of an episode returns."""

    action_space = Discrete(2)
    observation_space = Dict()

    def __init__(self, spoil=None):
        self.spoil, self.closed = spoil, False

    def observe(self):
        image = np.zeros((7, 3), np.uint8)
        image[self.cell] = 100, 150, 200
        return {"image": image, "side": self.side, "clock": self.steps / 4}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps, self.side = 3, 0, int(self.np_random.choice([-1, 1]))
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.cell, self.steps = self.cell + 2 * action - 1, self.steps + 1
        result = [self.observe(), self.cell == 3 + 3 * self.side, self.cell in (0, 6), self.steps == 9, {}]
        if self.spoil and self.steps == 3:
            self.spoil(result)
        return result

    def close(self):
        self.closed = True


def same_side(world, reference):
    world["side"] = reference.side


def test_a_file_and_a_reference_that_is_already_made():
    reference = Corridor()
    found = compare(f"{ROOT}/tests/kernels/games.pyx:Corridor", reference, sync=same_side, steps=300)
    assert found.steps == 300
    assert min(found.terminated, found.truncated) > 5
    assert not reference.closed


@pytest.mark.parametrize(
    ("spoil", "name", "words"),
    [
        (lambda result: result[0]["image"][5:, 1:].fill(1), "observation['image'][5, 1]", "first of 4"),
        (lambda result: result[0].update(image=result[0]["image"].ravel()), "observation['image']", "(7, 3) and (21,)"),
        (lambda result: result[0].update(clock=np.nan), "observation['clock']", "nan"),
        (lambda result: result[0].update(clock=np.inf), "observation['clock']", "inf"),
        (lambda result: result[0].update(clock="late"), "observation['clock']", "late"),
        (lambda result: result[0].update(side=0), "observation['side']", "reference       0"),
        (lambda result: result[0].update(mission="go"), "observation['mission']", "Only the reference"),
        (lambda result: result[0].pop("side"), "observation['side']", "Only the kernel"),
        (lambda result: result.__setitem__(1, None), "reward", "None"),
        (lambda result: result.__setitem__(2, True), "terminated", "True"),
    ],
)
def test_each_kind_of_difference(games, spoil, name, words):
    made = []
    arguments = {"sync": same_side, "actions": [0, 1, 1, 0], "atol": 2}  # which integers do not get

    def reference():
        made.append(Corridor(spoil))
        return made[-1]

    error = failure(compare, games.Corridor, reference, **arguments)
    assert (error.name, error.step, error.world, error.state["cell"]) == (name, 3, 0, 3)
    assert words in str(error)
    assert [env.closed for env in made] == [True] * 4
    compare(games.Corridor, reference, ignore=name.removesuffix("[5, 1]").replace("'", '"'), **arguments)


def test_an_error_of_the_reference_says_where_it_was(games):
    with pytest.raises(ZeroDivisionError) as caught:
        compare(games.Corridor, Corridor(lambda result: 1 / 0), sync=same_side, actions=[0, 1, 1])
    assert caught.value.__notes__ == [
        "compare was stepping the reference at step 3, in world 0, whose last action was 1"
    ]


def test_a_game_of_turns_equals_pettingzoos(games):
    found = compare(games.TicTacToe, tictactoe_v3.env, steps=100)
    assert found.terminated > 40
    assert {"to_play", "observation['action_mask']", "observation['observation']", "reward"} <= set(found.compared)


def test_faults_in_a_game_of_turns(games):
    class Generous(games.TicTacToe):
        def after_step(self, live):
            self.view("reward")[:] = abs(self.view("reward"))

    class Stubborn(games.TicTacToe):
        def after_step(self, live):
            self.view("to_play")[:] = 0

    error = failure(compare, Generous, tictactoe_v3.env, actions=[0, 3, 1, 4, 2])
    assert (error.name, error.agent, error.step, error.reference_value) == ("reward", "player_2", 5, -1)
    error = failure(compare, Stubborn, tictactoe_v3.env)
    assert (error.name, error.kernel_value, error.reference_value) == ("to_play", "player_1", "player_2")


class Relay(pettingzoo.AECEnv):
    """What tests/kernels/games.pyx ports. It is told who moves next."""

    possible_agents = list("abc")

    def action_space(self, agent):
        return Box(1, 2, (2,))

    def observe(self, agent):
        return np.array([self.total, self.steps, self.next])

    def reset(self, seed=None, options=None):
        self.agents, self.total, self.steps, self.next, self.agent_selection = list("abc"), 0, 0, 0, "a"
        self.infos, self._cumulative_rewards = {agent: {} for agent in "abc"}, dict.fromkeys("abc", 0)

    def step(self, action):
        if action is None:
            return self._was_dead_step(action)
        self.total, self.steps, self.agent_selection = self.total + action.sum(), self.steps + 1, "abc"[self.next]
        self.rewards = {agent: ("abc".index(agent) + 1) * self.steps for agent in self.agents}
        self.terminations = {agent: (agent, self.steps) == ("b", 4) for agent in self.agents}
        self.truncations = dict.fromkeys(self.agents, self.steps == 7)
        self._deads_step_first()


def test_random_turns_and_an_agent_that_leaves(games):
    def draws(world, reference):
        reference.next = world["to_play"]

    def sync(world, reference):
        reference.next, reference.agent_selection = world["to_play"], "abc"[world["to_play"]]

    assert compare(games.Relay, Relay, sync=sync, draws=draws, steps=35).truncated == 20
    assert failure(compare, games.Relay, Relay, sync=sync).name == "to_play"


class Purses(operant.Kernel):
    """Each agent spends from its purse of 5, and leaves when that is empty. It cannot spend more than it has."""

    def __init__(self, num_worlds):
        super().__init__(num_worlds, {"ann": Discrete(4), "bob": Discrete(4)}, max_episode_steps=4)
        self.state("coins", np.intc, 2)
        self.info("spent", np.intc, by_agent=True, at_reset=False)
        self.action_mask()
        self.leaves = self.departures()

    def after_reset(self, restarted):
        self.view("coins")[restarted] = 5
        self.view("action_mask")[restarted] = 1

    def after_step(self, live):
        self.view("coins")[:] -= self.view("action")
        self.view("spent")[:] = self.view("reward")[:] = self.view("action")
        self.view("action_mask")[:] = np.arange(4) <= self.view("coins")[..., None]
        self.leaves[:, : self.num_worlds] = (self.view("coins") == 0).T


class PythonPurses(pettingzoo.ParallelEnv):
    metadata, render_mode = {"name": "purses"}, None

    def __init__(self, agents=("ann", "bob"), absent=None, bonus=0):
        self.possible_agents, self.absent, self.bonus = list(agents), absent, bonus

    def action_space(self, agent):
        return Discrete(4)

    def observation_space(self, agent):
        return Box(0, 5, (2,))

    def reset(self, seed=None, options=None):
        self.agents = [agent for agent in self.possible_agents if agent != self.absent]
        self.coins, self.steps = {"ann": 5, "bob": 5}, 0
        return {agent: [5, 5] for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions):
        self.steps += 1
        playing, coins = self.agents, self.coins
        for agent in playing:
            assert actions[agent] <= coins[agent]
            coins[agent] -= actions[agent]
        self.agents = [agent for agent in playing if coins[agent] and self.steps < 4]
        return (
            {agent: list(coins.values()) for agent in playing},
            {agent: actions[agent] for agent in playing},
            {agent: coins[agent] == 0 for agent in playing},
            dict.fromkeys(playing, self.steps == 4),
            {agent: {"spent": actions[agent] + self.bonus * (agent == "bob"), "note": "hello"} for agent in playing},
        )


@pytest.mark.slow
@pytest.mark.parametrize("reference", [PythonPurses, lambda: parallel_to_aec(PythonPurses())], ids=["parallel", "aec"])
def test_agents_that_act_at_once_keep_to_masks_and_leave(reference):
    found = compare(Purses, reference, steps=60)
    assert min(found.terminated, found.truncated) > 5
    assert [name for name in found.compared if name.startswith("info")] == ["info['spent']"]


def test_faults_among_agents_that_act_at_once():
    error = failure(compare, Purses, PythonPurses(bonus=1), actions=lambda seen, infos: dict.fromkeys(seen, 2))
    assert (error.name, error.agent, error.actions) == ("info['spent']", "bob", [{"ann": 2, "bob": 2}])
    assert str(error).startswith("info['spent'] of 'bob' differs at step 1")
    for reference in PythonPurses(agents=["ann", "cy"]), PythonPurses(absent="bob"):
        assert failure(compare, Purses, reference, actions=[{"ann": 1, "bob": 0}]).name == "agents"


@pytest.mark.parametrize(("place", "name"), list(enumerate(["observation", "reward", "terminated", "truncated"])))
def test_an_agent_that_the_reference_leaves_out_is_a_difference(place, name):
    class Forgetful(PythonPurses):
        def step(self, actions):
            results = super().step(actions)
            del results[place]["bob"]
            return results

    error = failure(compare, Purses, Forgetful, actions=[{"ann": 1, "bob": 0}])
    assert (error.name, error.agent) == (name, "bob")


def test_results_of_another_form_are_refused(games):
    class OldReset(Corridor):
        def reset(self, seed=None):
            return super().reset(seed)[0]

    for env, reference, sync, message in [
        (games.Corridor, OldReset(), None, r"reset must return \(observation, info\)"),
        (games.Corridor, Corridor(lambda result: result.pop(3)), same_side, "step must return .* truncated"),
        (Purses, PythonPurses, lambda world, env: {"Ann": [0, 0]}, r"a dict with the keys \['ann', 'bob'\]"),
    ]:
        with pytest.raises(operant.ConfigError, match=message):
            compare(env, reference, sync=sync)


def test_action_spaces_must_agree():
    error = failure(compare, "CartPole-v1", "MountainCar-v0")
    assert (error.name, error.kernel_value, error.reference_value) == ("action_space", Discrete(2), Discrete(3))
    assert failure(compare, "MountainCarContinuous-v0", "Pendulum-v1").name == "action_space"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": 0}, "steps must be an integer from 1"),
        ({"steps": 3, "actions": [0, 1]}, "with 2 actions"),
        ({"actions": []}, "an action for each step"),
        ({"actions": 1}, "an action for each step"),
        ({"steps": 1, "actions": [2]}, "takes 0 or 1"),
        ({"num_envs": 0}, "num_envs must be"),
        ({"seed": -1}, "seed must be"),
        ({"rtol": -1}, "rtol must be"),
        ({"atol": np.nan}, "atol must be"),
        ({"sync": None}, "needs a sync function"),
        ({"draws": 1}, "draws must be a function"),
        ({"ignore": 3}, "ignore must be"),
        ({"ignore": "rewards"}, "unknown name 'rewards'"),
        ({"gravty": 1}, "unknown CartPole parameter"),
        ({"state": lambda env: env.unwrapped.state}, "must return a dict"),
        ({"state": lambda env: {"thet": 0}}, "unknown field 'thet'"),
        ({"sync": lambda world, env: world.update(x=[0, 0, 0, 0])}, r"shape \(\) in one world"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((operant.ConfigError, operant.ArgumentError), match=message):
        cartpole(**arguments)


def test_references_that_do_not_fit(games):
    same = Corridor()
    for env, reference, count, message in [
        (CartPole, "CartPole-v9", 1, "Gymnasium cannot make"),
        (CartPole, None, 1, "reference must be"),
        (CartPole, functools.partial(operant.make, CartPole, 2), 1, "but it made"),
        (CartPole, same, 2, "a new environment at each call"),
        (CartPole, lambda: same, 2, "a new environment at each call"),
        (games.TicTacToe, PythonPurses, 1, "must be an AECEnv"),
        (Purses, tictactoe_v3.env, 1, r"Declare turns\(\)"),
    ]:
        with pytest.raises(operant.ConfigError, match=message):
            compare(env, reference, num_envs=count)
