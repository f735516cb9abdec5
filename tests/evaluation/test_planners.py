import pickle

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import operant
from operant import ConfigError, Model, RunOptions
from operant.cli import main
from operant.evaluation.spec import ModelSpec, Text
from operant.planning import CEM, MCTS, MPPI
from operant.wrappers import Normalize, get_statistics

SMALL = {"horizon": 5, "samples": 16, "seed": 1}


def returns(model, env, seeds=range(5), steps=12, **arguments):
    options = RunOptions(seeds=list(seeds), max_episode_steps=steps)
    return operant.run(model, env, options, **arguments).columns["reward"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "env", "settings"),
    [
        (MPPI, "Pendulum-v1", SMALL),
        (CEM, "Pendulum-v1", SMALL),
        (MPPI, "Taxi-v4", SMALL | {"horizon": 2, "samples": 2}),
        (MCTS, "CartPole-v1", {"simulations": 2, "horizon": 12, "seed": 1}),
    ],
)
def test_an_episode_depends_on_its_seed_and_the_planners_alone(kind, env, settings):
    class Actions(operant.RunHooks):
        def on_step(self, event):
            played.setdefault(event.seed, []).append(np.ravel(event.action)[0])

    def actions(planner, seeds=(-1, 0, 1, 2, 3), **arguments):
        played.clear()
        operant.run(planner, env, RunOptions(seeds=seeds, max_episode_steps=25, hooks=Actions()), **arguments)
        return dict(played)

    played, planner = {}, kind(env, **settings)
    expected = actions(planner)
    assert expected == actions(planner, num_envs=2, threads=2) == actions(Model(planner), num_envs=1)
    assert actions(pickle.loads(pickle.dumps(planner)), seeds=[3]) == {3: expected[3]}  # as a shard would
    assert actions(kind(env, **settings | {"seed": 2})) != expected


def test_a_run_leaves_the_planner_as_it_was():
    envs = operant.make("Pendulum-v1", 5, seed=0)
    envs.reset()
    used, fresh = MPPI("Pendulum-v1", **SMALL), MPPI("Pendulum-v1", **SMALL)
    fresh.plan(envs)
    envs.step(used.plan(envs))
    returns(used, "Pendulum-v1")
    np.testing.assert_array_equal(used.plan(envs), fresh.plan(envs))


@pytest.mark.slow
def test_a_planner_plays_one_side_of_a_game_or_both():
    planner = MCTS("ConnectFour-v3", simulations=128, seed=0)
    match = {"player_0": operant.RandomModel(), "player_1": planner}
    result = operant.run(match, "ConnectFour-v3", RunOptions(episodes=12))
    assert result.mean_reward["player_1"] > 0.6
    assert result == operant.run(match, "ConnectFour-v3", RunOptions(episodes=12), num_envs=5)
    assert result.model["player_1"].startswith("MCTS(simulations=128, ")
    both = np.array(returns(planner, "ConnectFour-v3", steps=42))
    assert both.any() and not both.sum(axis=1).any()  # an illegal move would cost one side alone


def test_it_plans_only_for_worlds_that_are_playing():
    class Counting(MCTS):
        def plan(self, envs, worlds=None):
            planned.extend(worlds)
            return super().plan(envs, worlds)

    planned = []
    result = operant.run(Counting("TicTacToe-v3", simulations=2, seed=0), "TicTacToe-v3", RunOptions(episodes=9))
    assert len(planned) == result.columns["steps"].sum()


def test_a_result_names_the_planner_with_all_that_would_repeat_it():
    def upright(observations):
        return observations[:, 0]

    planner = CEM("Pendulum-v1", **SMALL, noise=[0.5], value=upright, threads=1)
    name = operant.run(planner, "Pendulum-v1", RunOptions(episodes=0)).model
    assert name.startswith("CEM(horizon=5, samples=16, elites=2, noise=[0.5], iterations=4, gamma=1.0, value=")
    assert name.endswith("upright, seed=1)")

    unseeded = operant.run(MPPI("Pendulum-v1", samples=4), "Pendulum-v1", RunOptions(max_episode_steps=3))
    seed = int(unseeded.model.partition("seed=")[2][:-1])
    assert returns(MPPI("Pendulum-v1", samples=4, seed=seed), "Pendulum-v1", [0], 3) == [unseeded.mean_reward]


@pytest.mark.filterwarnings("error")
def test_a_toy_text_id_is_operants():
    planner = MCTS("FrozenLake-v1", simulations=512, gamma=0.9, seed=0)
    result = operant.run(planner, "FrozenLake-v1", params={"is_slippery": False})
    assert (result.env, result.mean_reward) == ("operant/FrozenLake-v1", 1)


def test_normalize_is_frozen_and_its_rewards_are_the_kernels():
    env = Normalize("Pendulum-v1")
    envs = operant.make(env, 5, seed=0)
    envs.reset()
    envs.step(envs.action_space.sample())
    before = pickle.dumps(get_statistics(envs))
    assert returns(MPPI(env, **SMALL), envs) == returns(MPPI("Pendulum-v1", **SMALL), "Pendulum-v1")
    assert pickle.dumps(get_statistics(envs)) == before


@pytest.fixture
def unbuildable(own_ids):
    gym.register("Unbuildable-v0", entry_point=lambda: 1 / 0)
    return "Unbuildable-v0"


def test_an_emulated_environment_is_refused_by_name(unbuildable):
    def factory():
        made.append(gym.make("CartPole-v1"))
        return made[-1]

    planner, made = MCTS("CartPole-v1"), []
    with pytest.raises(ConfigError, match=r"MCTS needs .* Unbuildable-v0 is emulated"):
        operant.run(planner, unbuildable)
    with pytest.raises(ConfigError, match=r"CartPole\S* is emulated"):
        operant.run(planner, factory, RunOptions(episodes=100))
    assert len(made) == 1
    for env in factory(), operant.emulate(factory, 2), gym.make("operant/CartPole-v1"):
        with pytest.raises(ConfigError, match=r"CartPole\S* is emulated"):
            operant.run(planner, env)
        env.close()


def test_what_a_planner_cannot_do_is_refused_before_the_run():
    class Unreached(operant.RunHooks):
        def on_run_start(self, context):
            raise AssertionError

    planner, hooks = MPPI("Pendulum-v1", **SMALL), Unreached()
    with pytest.raises(ValueError, match="is for Pendulum, but the worlds are of CartPole"):
        operant.run(planner, "CartPole-v1", RunOptions(hooks=hooks))
    with pytest.raises(ValueError, match="prefetch_lead is 1, but must be 0 for a planner"):
        operant.run(planner, "Pendulum-v1", RunOptions(hooks=hooks, prefetch_lead=1))
    with pytest.raises(ValueError, match="takes no spec"):
        operant.run(Model(planner, spec=ModelSpec((Text(),))), "Pendulum-v1", RunOptions(hooks=hooks))
    with pytest.raises(TypeError, match="needs the worlds"):
        Model(planner).predict(np.zeros(3))


# The commands.


@pytest.fixture
def scored(tmp_path):
    def run(*arguments):
        assert main(["run", *arguments, "--max-episode-steps", "6", "-o", str(tmp_path / "result.json")]) == 0
        return operant.RunResult.load(tmp_path / "result.json")

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "env"), [(MPPI, "Pendulum-v1"), (CEM, "Pendulum-v1"), (MPPI, "FrozenLake-v1"), (MCTS, "TicTacToe-v3")]
)
def test_run_takes_a_planner_by_name(scored, kind, env):
    expected = operant.run(kind(env, seed=0), env, RunOptions(max_episode_steps=6))
    assert scored(kind.__name__.lower(), env) == expected


def test_run_gives_the_planner_and_the_environment_their_own_arguments(scored, tmp_path):
    envs = operant.make("Pendulum-v1")
    policy = operant.Policy(envs.single_observation_space, envs.single_action_space, seed=0)
    policy.save(path := tmp_path / "critic.safetensors")
    flags = "-P", "horizon=5", "--planner-param", "samples=16", "-P", "seed=1", "-P", f"value={path}", "-p", "g=3"
    planner = MPPI("Pendulum-v1", **SMALL, value=policy)
    expected = operant.run(planner, "Pendulum-v1", RunOptions(max_episode_steps=6), params={"g": 3})
    result = scored("mppi", "Pendulum-v1", *flags)
    assert result == expected and result.model == expected.model


def test_run_takes_a_function_that_makes_a_batch(scored, tmp_path, capsys):
    (path := tmp_path / "makers.py").write_text(
        "import gymnasium, operant\n"
        "def batch(g): return operant.make('Pendulum-v1', 2, g=g)\n"
        "def python(): return gymnasium.make('Pendulum-v1')\n"
    )
    assert scored("mppi", f"{path}:batch", "-p", "g=3") == scored("mppi", "Pendulum-v1", "-p", "g=3")
    assert main(["run", "mppi", f"{path}:python"]) == 2
    assert "python is emulated" in capsys.readouterr().err


def test_a_policy_that_was_saved_under_a_planners_name_keeps_it(scored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    envs = operant.make("Pendulum-v1")
    (tmp_path / "mppi").mkdir()
    assert scored("mppi", "Pendulum-v1").model.startswith("MPPI")
    operant.Policy(envs.single_observation_space, envs.single_action_space).save("mppi/policy.safetensors")
    assert scored("mppi", "Pendulum-v1").model.startswith("Policy")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "env"), [("mppi", "Pendulum-v1"), ("cem", "CartPole-v1"), ("mcts", "TicTacToe-v3")])
def test_show_takes_a_planner_by_name(tmp_path, name, env):
    def shown(*arguments):
        assert main(["show", env, "-o", str(tmp_path / "a.gif"), "--steps", "3", *arguments]) == 0
        return (tmp_path / "a.gif").read_bytes()

    assert shown("--policy", name) == shown("--policy", name) != shown("--policy", name, "-P", "horizon=1")
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "env", "flags", "message"),
    [
        ("mppi", "Unbuildable-v0", [], "Unbuildable-v0 is emulated"),
        ("cem", "gymnasium:FrozenLake-v1", [], "is emulated"),
        ("mcts", "Pendulum-v1", [], "needs Discrete actions"),
        ("mppi", "ConnectFour-v3", [], "Use MCTS"),
        ("mppi", "Pendulum-v1", ["-P", "horizn=3"], "Did you mean 'horizon'"),
        ("mppi", "Pendulum-v1", ["-P", "g=3"], "unknown setting of mppi 'g'"),
        ("mppi", "Pendulum-v1", ["-p", "horizon=3"], "horizon"),
        ("mppi", "Pendulum-v1", ["-P", "value=nowhere"], "value must be a Policy"),
        ("mcts", "CartPole-v1", ["-P", "simulations=10_000_000_000"], "max_memory is"),
        ("MPPI", "Pendulum-v1", [], "mppi, cem, mcts"),
        ("random", "Pendulum-v1", ["-P", "horizon=3"], "--planner-param is for one of the planners"),
    ],
)
def test_the_commands_refuse_bad_input(capsys, tmp_path, unbuildable, model, env, flags, message):
    for command in ["run", model, env], ["show", env, "--policy", model, "-o", str(tmp_path / "a.gif")]:
        assert main([*command, *flags]) == 2
        assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
