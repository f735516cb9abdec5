"""Workers under a fork server, which is the default from Python 3.14."""

import os
import subprocess
import sys
import threading

import gymnasium
import pytest
from python_envs import Trouble

import operant

from support import SEARCH_PATH

pytestmark = pytest.mark.slow

SCRIPT = """
import multiprocessing, os, gymnasium, operant

def main():
    multiprocessing.set_start_method("forkserver")
    envs = operant.emulate(lambda: gymnasium.make("CartPole-v1"), workers=1)
    print("fork" if envs.get_attr("parent")[0] == os.getpid() else "forkserver")

gymnasium.Env.parent = property(lambda self: os.getppid())
"""
GUARD = 'if __name__ == "__main__":\n    '


def run_script(folder, text, source="script.py"):
    (folder / "script.py").write_text(text)
    variables = os.environ | {"PYTHONPATH": SEARCH_PATH}
    return subprocess.run(
        [sys.executable, source], input=text, cwd=folder, env=variables, capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize(
    ("ending", "source", "expected"),
    [
        (f"{GUARD}main()", "script.py", "forkserver"),
        (f"{GUARD}pass\nif True:\n    main()", "script.py", "fork"),
        (f"{GUARD}main()", "-", "fork"),
    ],
    ids=["guard", "no guard", "standard input"],
)
def test_a_script_that_cannot_be_imported_is_forked(tmp_path, ending, source, expected):
    done = run_script(tmp_path, SCRIPT + ending, source)
    assert done.stdout == f"{expected}\n", done.stderr


NOISY = """
import gymnasium, numpy as np, operant
from gymnasium.envs.classic_control import CartPoleEnv

rng = np.random.default_rng()

class Noisy(CartPoleEnv):
    def noise(self):
        return rng.random(), np.random.random()

gymnasium.register("Class-v0", Noisy)
gymnasium.register("Lambda-v0", lambda: Noisy())

if __name__ == "__main__":
    import seeding
    env_fns = [lambda: gymnasium.make("Class-v0"), lambda: gymnasium.make("Lambda-v0")] * 2
    print(len(np.unique(operant.emulate(env_fns, 4, workers=2, context="spawn").call("noise"))))
"""
SEEDING = """
import gymnasium, numpy as np

def make(): ...

np.random.seed(0)
gymnasium.register("Unused-v0", make)
"""


def test_workers_that_import_the_script_draw_numbers_of_their_own(tmp_path):
    (tmp_path / "seeding.py").write_text(SEEDING)
    done = run_script(tmp_path, NOISY)
    assert done.stdout == "8\n", done.stderr


@pytest.mark.parametrize("context", ["forkserver", "spawn"])
def test_workers_know_the_ids_that_were_registered_here(own_ids, context, tmp_path, monkeypatch, capfd):
    (tmp_path / "family.py").write_text(
        "import gymnasium\ngymnasium.register('Late-v0', 'gymnasium.envs.classic_control:CartPoleEnv')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    gymnasium.register("Late-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=3)
    gymnasium.register("Stuck-v0", Trouble, kwargs={"lock": threading.Lock()})
    gymnasium.registry["CartPole-v1"] = gymnasium.envs.registration.EnvSpec(
        "CartPole-v1", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=4
    )
    operant.register("Brief-v0", "CartPole-v1", max_episode_steps=5)

    def imports_the_family():
        __import__("family")
        return gymnasium.make("CartPole-v1")

    def by_operants_id():
        return gymnasium.make("CartPole-v1", max_episode_steps=operant.make("Brief-v0").engine.max_episode_steps)

    env_fns = [imports_the_family, lambda: gymnasium.make("Late-v0"), by_operants_id]
    envs = operant.emulate(env_fns, 3, workers=1, context=context)
    assert [spec.max_episode_steps for spec in envs.get_attr("spec")] == [4, 3, 5]
    envs.close()
    assert "Overriding" not in capfd.readouterr().err


def test_a_fork_servers_workers_have_the_variables_of_the_moment(monkeypatch):
    class Curious(Trouble):
        def variables(self):
            return dict(os.environ)

    operant.emulate(Trouble, workers=1, context="forkserver").close()  # so the server is running
    monkeypatch.setenv("MUJOCO_GL", "egl")
    monkeypatch.delenv("OPERANT_CACHE_DIR")
    envs = operant.emulate(Curious, workers=1, context="forkserver")
    assert envs.call("variables") == (dict(os.environ),)
    envs.close()


def test_an_id_that_env_fn_replaces_by_an_import_stays_replaced(tmp_path, monkeypatch):
    (tmp_path / "shorter.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('CartPole-v1', 'gymnasium.envs.classic_control:CartPoleEnv', max_episode_steps=7)"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def make():
        __import__("shorter")
        return gymnasium.make("CartPole-v1")

    envs = operant.emulate(make, 2, workers=1, context="forkserver")
    assert [spec.max_episode_steps for spec in envs.get_attr("spec")] == [7, 7]
    envs.close()
