import json
import shutil

import pytest

import operant

from support import ROOT, trajectory_hash


def test_the_baseline_instruction_set_gives_the_same_bits(installed):
    code = """
        import sys
        from support import trajectory_hash
        print(*(trajectory_hash(name, threads=2) for name in sys.argv[1:]))
    """
    names = operant.list_envs()
    theirs = dict(zip(names, installed.python(code, *names).stdout.split(), strict=True))
    assert theirs == {name: trajectory_hash(name, threads=2) for name in names}


def test_the_baseline_instruction_set_trains_the_same_weights(installed):
    pinned = json.loads((ROOT / "tests/data/weights.json").read_text())
    code = "import policies, sys; print(*(policies.weights_hash(name, 1) for name in sys.argv[1:]))"
    assert installed.python(code, *pinned).stdout.split() == list(pinned.values())


def test_that_build_is_serial_and_found_the_new_file(installed):
    info = installed.operant("info").stdout
    assert f"-march={installed.march}" in info
    assert "built without OpenMP" in info
    assert "operant/Extra-v1" in installed.operant("list").stdout


def test_from_new_to_gym_make(installed, tmp_path):
    installed.operant("new", "maze", cwd=tmp_path)
    assert "No faults found." in installed.operant("check", "maze.pyx", cwd=tmp_path).stdout
    code = """
        import gymnasium as gym, operant
        from gymnasium.utils.env_checker import check_env
        operant.register("Maze-v0", operant.load("maze.pyx").Maze)
        check_env(gym.make("operant/Maze-v0").unwrapped)
        print(gym.make_vec("operant/Maze-v0", 8).reset()[0].shape)
    """
    assert installed.python(code, cwd=tmp_path).stdout == "(8, 6)\n"


@pytest.fixture(scope="module")
def slider(installed, tmp_path_factory):
    copy = shutil.copytree(ROOT / "examples/package", tmp_path_factory.mktemp("slider") / "a package")
    installed.pip_install(copy)
    shutil.rmtree(copy)


def test_the_example_package(installed, slider):
    code = """
        import gymnasium as gym, operant
        env = gym.make("slider:slider/Slider-v0", mass=2.0)
        env.reset(seed=0)
        print(env.step([1.0])[0][1], env.spec.max_episode_steps)
        print(gym.make_vec("slider/Slider-v0", 3).reset()[0].shape, operant.parallel_env(env.spec.id).possible_agents)
        print(set(operant.check("slider/Slider-v0", steps=50).skipped))
    """
    assert installed.python(code).stdout.splitlines() == ["0.025 200", "(3, 2) ['agent_0']", "{'threads'}"]
    assert "slider/Slider-v0" in installed.operant("list", "slider").stdout


def test_a_kernel_built_against_another_layout_says_to_rebuild(installed, tmp_path):
    """The header that it compiles against has a field that the installed engine lacks."""
    package = shutil.copytree(ROOT / "examples/package", tmp_path / "package")
    contract = installed.package / "engine/kernel.pxd"
    original = contract.read_text()
    reward = "    cdef float[::1] reward"
    assert original.count(f"{reward}\n") == 1
    contract.write_text(original.replace(f"{reward}\n", f"    cdef int newer\n{reward}\n"))
    try:
        installed.pip_install("--target", tmp_path / "site", package)
    finally:
        contract.write_text(original)
    done = installed.python("import slider", cwd=tmp_path / "site", check=False)
    assert done.returncode == 1
    assert "ImportError: slider.kernel was compiled against another layout" in done.stderr
    assert "rebuild" in done.stderr


def test_the_example_propagator(installed, tmp_path):
    shutil.copy(ROOT / "examples/propagator.pyx", tmp_path)
    code = """
        import numpy as np, operant
        from operant.lattice import Field, Lattice, Square4
        fields = [Field("scent", initial=np.eye(16)[0]), Field("wind", "Static", 2, np.tile([0.0, 1.0], (16, 1)))]
        blowing = operant.load("propagator.pyx").Advection("scent", "wind")
        engine = operant.BatchedEngine.from_env(Lattice(Square4(4, 4, "Wrap"), fields, [blowing], dt=0.25), 1)
        engine.step_all(None)
        print(engine.field("scent").ravel()[:3].tolist())
    """
    assert installed.python(code, cwd=tmp_path).stdout == "[0.75, 0.25, 0.0]\n"
