"""Helpers that several test files use."""

import contextlib
import hashlib
import importlib
import io
import os
import pickle
import pkgutil
import resource
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box

import operant
from operant._utils.trees import leaves
from operant.adapters.internal import ObservationPacking
from operant.cli._options import make_any
from operant.engine.internal import look_up

ROOT = Path(__file__).parent.parent
TASKS = ["CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1", "Acrobot-v1"]
# Of the ids that share a kernel or a description, the last.
EVERY_KERNEL = list({id(look_up(name).source): name for name in operant.list_envs()}.values())
# To the engine and the adapters, MiniGrid's other tasks are the same as these.
_GRIDS = "DoorKey", "Dynamic-Obstacles", "KeyCorridor"
# And these are the same as their v1. PursuitEvasion-v0 stays, for its unbounded actions and coasting opponent.
_OLDER = "LadyBanditGuard-v0", "GetOffMyLawn-v0", "SunBlocking-v0", "ObservationBlocking-v0"
ONE_OF_EACH = [
    name
    for name in EVERY_KERNEL
    if not name.endswith(_OLDER) and ("MiniGrid" not in name or any(task in name for task in _GRIDS))
]
MODES = ["SameStep", "NextStep", "Disabled"]
SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")
SEARCH_PATH = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))


def random_actions(space, steps, worlds, seed=0):
    """Actions with axes time and world. A world's actions do not depend on how many worlds there are."""
    if isinstance(space, Mapping):
        each = {agent: random_actions(space[agent], steps, worlds, seed + k) for k, agent in enumerate(space)}
        return [{agent: actions[step] for agent, actions in each.items()} for step in range(steps)]
    draws = np.random.default_rng(seed).random((worlds, steps, *space.shape)).swapaxes(0, 1)
    if hasattr(space, "n") or hasattr(space, "nvec"):
        return (draws * getattr(space, "nvec", getattr(space, "n", 0))).astype(np.int64)
    return (3 * (draws - 0.5) * np.minimum(space.high, 1)).astype(np.float32)


def play(envs, actions):
    """Each step's observations, rewards and flags, as four arrays with time first."""
    steps = []
    for batch in actions:
        steps.append(envs.step(batch)[:4])
        if envs.autoreset_mode.value == "Disabled":
            envs.reset_envs(steps[-1][2] | steps[-1][3])
    return [np.array(column) for column in zip(*steps, strict=True)]


def packed(observations, space):
    """A batch of one agent's observations as the rows that rollouts and the engine's own calls hold."""
    if isinstance(space, Box):
        return observations
    packing = ObservationPacking(space, "observation_space")
    rows = np.zeros((len(leaves(observations)[0]), *packing.flat.shape), packing.flat.dtype)
    for view, leaf in zip(packing.split(rows), leaves(observations), strict=True):
        view[...] = leaf
    return rows


def trajectory_hash(env, worlds=1000, steps=120, **arguments):
    envs = make_any(env, worlds, seed=7, max_episode_steps=50, **arguments)
    digest = hashlib.sha256()

    def add(*results):
        for result in results:
            if isinstance(result, dict | tuple):
                add(*(result.values() if isinstance(result, dict) else result))
            else:
                digest.update(np.ascontiguousarray(result))

    add(envs.reset()[0])
    for actions in random_actions(envs.single_action_space, steps, worlds):
        add(*envs.step(actions)[:4])
    return digest.hexdigest()[:16]


def public_objects():
    """Everything in the ``__all__`` of a module that is neither private nor ``internal``, by full name."""
    names = ["operant", *(found.name for found in pkgutil.walk_packages(operant.__path__, "operant."))]
    modules = [importlib.import_module(name) for name in names if "._" not in name and not name.endswith(".internal")]
    return {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in getattr(m, "__all__", ())}


def named_in(data):
    """Each ``module:name`` that opening this pickle looks up."""
    names = set()

    class Listener(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}:{name}")
            return super().find_class(module, name)

    Listener(io.BytesIO(data)).load()
    return names


def assert_same(a, b):
    """Equal bit for bit, through dicts and sequences."""
    if isinstance(a, dict):
        assert a.keys() == b.keys()
        a, b = list(a.values()), [b[key] for key in a]
    if isinstance(a, list | tuple):
        for first, second in zip(a, b, strict=True):
            assert_same(first, second)
    else:
        first, second = np.asarray(a), np.asarray(b)
        if (first.dtype, first.shape, first.tobytes()) != (second.dtype, second.shape, second.tobytes()):
            np.testing.assert_array_equal(a, b, strict=True)  # slow, but it says what differs
            raise AssertionError(f"equal values have different bits: {a!r} and {b!r}")


def python(code, *arguments, cwd=None, check=True, timeout=120, **environment):
    """Run code in a fresh interpreter that can import this file."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        cwd=cwd or ROOT,
        env={**os.environ, "PYTHONPATH": SEARCH_PATH, **environment},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


@contextlib.contextmanager
def file_size_limit(size):
    """Writing a file past this size fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def line_of(path, text):
    """The number of the first line that holds this text."""
    return next(n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def copy_source(target):
    """What a build needs, unbuilt."""
    shutil.copytree(ROOT / "operant", target / "operant", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for name in "setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE":
        shutil.copy(ROOT / name, target)


def reference_stream(seed):
    """xoroshiro128+ seeded by SplitMix64, from their published definitions."""
    mask = 2**64 - 1

    def splitmix(state):
        z = state & mask
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & mask
        z = (z ^ z >> 27) * 0x94D049BB133111EB & mask
        return z ^ z >> 31

    def rotate(word, by):
        return (word << by | word >> (64 - by)) & mask

    a, b = (splitmix(seed + k * 0x9E3779B97F4A7C15) for k in (1, 2))
    assert seed or a == 0xE220A8397B1DCDAF  # SplitMix64's well-known first output
    while True:
        yield (a + b) & mask
        b ^= a
        a, b = rotate(a, 24) ^ b ^ (b << 16 & mask), rotate(b, 37)
