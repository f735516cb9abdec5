"""What the tests of sweeps share. ``python -m cli.sweeps``, from tests/, stores the sample again."""

import json
import os
import shlex
import shutil
from pathlib import Path

from learning.small_runs import assert_same_policy, train

import operant
from operant.cli import main
from operant.learning.internal import read_run

SMALL = "--num-envs 8 --horizon 8 --minibatch 32 --epochs 1 --hidden 8 --steps 384"
SAMPLE = Path(__file__).with_name("samples") / "sweep-version-1"
SAMPLE_PARAMS = {"gravity": 5.0, "max_episode_steps": 20}

# A world's first seed is its run's seed plus its index. Files in the folder FLAGS say which runs fail or crawl.
MOODY = """
import os, pathlib, time
from learning.small_runs import Doors

FLAGS, MADE = pathlib.Path({flags!r}), []

class Moody(Doors):
    def __init__(self, length=5):
        super().__init__(length)
        MADE.append(1)
        self.bonus, self.first, self.count = len(MADE), None, 0

    def reset(self, *, seed=None, options=None):
        self.first = self.first if seed is None else seed
        if (FLAGS / f"refuse-{{seed}}").exists():
            raise KeyError("refused")
        return super().reset(seed=seed)

    def step(self, action):
        self.count += 1
        if self.count > 30 and (FLAGS / f"fail-{{self.first}}").exists():
            raise KeyError("failed")
        if self.count > 30 and (FLAGS / "crawl").exists():
            (FLAGS / f"pid-{{os.getpid()}}").touch()
            time.sleep(0.01)
        observation, reward, *rest = super().step(action)
        return observation, reward * self.bonus, *rest
"""


def command(text):
    try:
        return main(shlex.split(text))
    except SystemExit as exit_:
        return exit_.code


def write_moody(folder):
    """Returns it as ENV. Its rewards depend on how many were made before, in the same process."""
    (folder / "moody.py").write_text(MOODY.format(flags=str(folder)))
    return f"{folder}/moody.py:Moody"


def pids(folder):
    return [int(path.name.removeprefix("pid-")) for path in folder.glob("pid-*")]


def is_gone(pid):
    try:
        os.kill(pid, 0)
        return "zombie" in Path(f"/proc/{pid}/status").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return True


def record(folder):
    return json.loads(Path(folder, "sweep.json").read_text())


def statuses(folder):
    return {row["seed"]: row["status"] for row in record(folder)["seeds"]}


def saved_seconds(folder, seed):
    return read_run(Path(folder, f"seed-{seed}")).progress.seconds


def policy(folder, seed=None):
    return operant.Policy.load(Path(folder, "" if seed is None else f"seed-{seed}", "policy.safetensors"))


def assert_as_single_runs(folder, seeds, env="CartPole-v1", **arguments):
    for seed in seeds:
        assert_same_policy(policy(folder, seed), train(env, seed=seed, **arguments).policy)


if __name__ == "__main__":  # one seed done, one stopped halfway, and one not begun
    shutil.rmtree(SAMPLE, ignore_errors=True)
    command(f"train CartPole-v1 {SMALL} -p gravity=5.0 -p max_episode_steps=20 --seeds 3 -o {SAMPLE}")
    train(seed=1, params=SAMPLE_PARAMS, output=SAMPLE / "seed-1", callback=lambda state: state.steps >= 192)
    stored = record(SAMPLE)
    blank = dict.fromkeys(stored["seeds"][0]) | {"status": "unfinished", "agents": {}, "against": {}}
    stored["seeds"] += [blank | {"seed": 1}, blank | {"seed": 4}]
    (SAMPLE / "sweep.json").write_text(json.dumps(stored, indent=2) + "\n")
    for picture in SAMPLE.rglob("*.png"):
        picture.unlink()
