import re

import gymnasium as gym
import numpy as np
import pytest

import operant
from operant.classic.cartpole import CartPole
from operant.wrappers import FrameStack

import api
from support import ROOT, TASKS, python

pytestmark = pytest.mark.usefixtures("own_ids")


@pytest.mark.slow
def test_the_built_in_ids():
    assert {f"operant/{task}" for task in TASKS} <= set(operant.list_envs()) <= set(gym.registry)


@pytest.mark.slow
@pytest.mark.parametrize(("call", "shape"), [("make(name)", (6,)), ("make_vec(name, 5)", (5, 6))])
def test_gymnasiums_module_form_needs_no_import(call, shape):
    code = f"""
        import sys, gymnasium
        name = "operant:operant/Acrobot-v1"
        assert "operant" not in sys.modules
        env = gymnasium.{call}
        env.reset(seed=0)
        print(env.step(env.action_space.sample())[0].shape)
    """
    assert python(code).stdout == f"{shape}\n"


@pytest.mark.parametrize("name", ["operant:operant/CartPole-v1", "operant:CartPole-v1"])
def test_operant_takes_the_module_form_too(name):
    wanted = operant.make("CartPole-v1", 3, seed=0).reset()[0]
    operant.register("Moon-v0", name, gravity=1.5)
    for envs in operant.make(name, 3, seed=0), operant.AgentRows(name, 3, seed=0), operant.make("Moon-v0", 3, seed=0):
        np.testing.assert_array_equal(envs.reset()[0], wanted)
    assert gym.spec("operant/Moon-v0").kwargs == {"env": "operant/CartPole-v1", "gravity": 1.5}
    assert FrameStack(name, 2) == FrameStack("CartPole-v1", 2)
    assert operant.parallel_env(name).possible_agents == ["agent_0"]


@pytest.mark.slow
def test_training_and_the_command_take_the_module_form(tmp_path):
    name = "operant:operant/CartPole-v1"
    policies = [operant.train(each, steps=1000, seed=0).policy for each in (name, "CartPole-v1")]
    np.testing.assert_array_equal(*(policy.value(np.ones((1, 4), np.float32)) for policy in policies))
    code = "import sys; from operant.cli import main; sys.exit(main(sys.argv[1:]))"
    python(code, "train", name, "--steps", 1000, cwd=tmp_path)
    assert (tmp_path / "runs/CartPole-v1/policy.safetensors").exists()
    assert "No faults found" in python(code, "check", name).stdout


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("lab.tasks:lab/Maze-v0", "If lab.tasks registers it with Operant, import .* then pass 'lab/Maze-v0'"),
        ("gymnasium:FrozenLake-v1", "If it is written in Python, use operant.emulate"),
    ],
)
def test_another_packages_module_form_is_told_the_remedy(name, remedy):
    with pytest.raises(operant.ConfigError, match=remedy):
        operant.make(name)


def test_the_reference_lists_every_member_of_vector_env():
    listed = re.findall(r"(?m)^ +- (\w+)$", (ROOT / "docs/reference/vector.md").read_text())
    assert set(listed) == {name for name in api.members(operant.VectorEnv) if not name.startswith("_")}


@pytest.mark.parametrize(("name", "full"), [("Moon-v0", "operant/Moon-v0"), ("lab/Moon-v0", "lab/Moon-v0")])
@pytest.mark.parametrize("env", [CartPole, "CartPole-v1"])
def test_a_variant(name, full, env):
    operant.register(name, env, max_episode_steps=3, reward_threshold=2, gravity=1.5, force=2)
    assert full in operant.list_envs()
    assert (gym.spec(full).max_episode_steps, gym.spec(full).reward_threshold) == (3, 2)
    for envs in operant.make(name, 2, force=3), gym.make_vec(full, 2, force=3), gym.make(full, force=3).unwrapped:
        assert (envs.engine.field("gravity")[0], envs.engine.field("force")[0]) == (1.5, 3)
    assert operant.make(name).engine.max_episode_steps == 3


def test_a_description_keeps_its_own_limit():
    class Timed:
        def build_kernel(self, num_worlds):
            return CartPole(num_worlds, dt=1e-6)

    operant.register("Timed-v0", Timed())
    env = gym.make("operant/Timed-v0")
    env.reset()
    assert gym.spec("operant/Timed-v0").max_episode_steps is None and env.spec.max_episode_steps == 500
    assert np.argmax([env.step(0)[3] for _ in range(501)]) == 499


@pytest.mark.parametrize(
    ("name", "env", "params"),
    [
        ("a b", CartPole, {}),
        (3, CartPole, {}),
        ("New-v0", object(), {}),
        ("New-v0", CartPole, {"dt": -1}),
        ("CartPole", CartPole, {}),
    ],
)
def test_a_refused_registration_leaves_nothing(name, env, params):
    before = operant.list_envs(), set(gym.registry)
    with pytest.raises(operant.ConfigError):
        operant.register(name, env, **params)
    assert (operant.list_envs(), set(gym.registry)) == before


@pytest.mark.parametrize("path", ["maze.pyx", "games/maze.pyx:Maze"])
def test_a_files_name_is_told_how_to_become_a_kernel(path):
    with pytest.raises(operant.ConfigError, match=r"pass operant.load_kernel\(path\)"):
        operant.make(path)


@pytest.mark.slow
def test_a_family_is_imported_on_first_use():
    code = """
        import sys, gymnasium, operant

        def loaded():
            families = "board", "lattice", "minigrid", "mpe", "orbital", "toy_text"
            print(*(name for name in families if f"operant.{name}" in sys.modules))

        assert len(operant.list_envs()) > 80 and "lattice" in dir(operant)
        loaded()
        gymnasium.make("operant/MiniGrid-Unlock-v0")
        loaded()
        operant.lattice.Square4
        loaded()
    """
    assert python(code).stdout.splitlines() == ["", "minigrid", "lattice minigrid"]


@pytest.mark.parametrize("name", ["Taxi", "ConnectFour"])
def test_a_users_id_may_be_a_ports_without_its_version(name):
    operant.register(name, CartPole)
    assert gym.make(f"operant/{name}").observation_space.shape == (4,)
    assert operant.make("Taxi-v4").single_observation_space == gym.spaces.Discrete(500)


def test_a_class_registered_by_name():
    operant.register("Moon-v0", "operant.classic.cartpole:CartPole", gravity=1.5)
    operant.register("Short-v0", "operant.classic.cartpole:CartPole", max_episode_steps=3)
    moon, short = gym.make("operant/Moon-v0"), gym.make("operant/Short-v0")
    assert (moon.unwrapped.engine.field("gravity")[0], moon.unwrapped.engine.max_episode_steps) == (1.5, 500)
    assert (short.spec.max_episode_steps, short.unwrapped.engine.max_episode_steps) == (3, None)
    assert operant.make("Short-v0").engine.max_episode_steps == 3


@pytest.mark.parametrize(
    ("path", "message"),
    [("nowhere:Task", "No module named"), ("operant:Task", "has no attribute"), ("operant:make", "must be a Kernel")],
)
def test_a_name_that_leads_to_no_kernel(path, message):
    operant.register("Lost-v0", path)
    with pytest.raises(operant.ConfigError, match=f"Lost-v0 is registered as '{path}', .*{message}"):
        operant.make("Lost-v0")


@pytest.mark.slow
def test_entry_points_add_ids_when_one_is_missing(tmp_path):
    (tmp_path / "lab-1.0.dist-info").mkdir()
    (tmp_path / "lab-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    points = "[operant.environments]\na = broken\nb = lab\nc = lab:more\n"
    (tmp_path / "lab-1.0.dist-info/entry_points.txt").write_text(points)
    (tmp_path / "broken.py").write_text("1 / 0")
    (tmp_path / "lab.py").write_text(
        "import operant\n"
        "operant.register('lab/Moon-v0', 'CartPole-v1', gravity=3.5)\n"
        "operant.register('lab/Moon-v0', 'CartPole-v1', gravity=1.5)\n"
        "operant.register('Pendulum-v1', 'Pendulum-v1', g=1.5)\n"
        "def more():\n"
        "    operant.register('lab/Door-v0', 'operant.minigrid:DoorKey', size=7)\n"
    )
    code = """
        import sys, gymnasium, operant

        operant.make("CartPole-v1")
        assert "lab" not in sys.modules
        assert operant.make("lab/Moon-v0").engine.field("gravity")[0] == 1.5
        assert gymnasium.make("lab/Door-v0").unwrapped.width == 7
        assert operant.make("Pendulum-v1").engine.field("g")[0] == 10
    """
    warned = python(code, cwd=tmp_path).stderr
    assert "entry point 'a' failed with ZeroDivisionError" in warned
    assert "entry point 'b' may not replace operant/Pendulum-v1" in warned
    assert "lab/Door-v0" in python("import operant; print(operant.list_envs())", cwd=tmp_path).stdout
