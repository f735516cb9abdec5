"""The other learners, run as their users run them."""

import importlib.util
import re

import pytest

from support import ROOT, python

pytestmark = pytest.mark.slow

RUN = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"


def mean_returns(example, library, folder, *arguments):
    for needed in library, "tqdm":
        if importlib.util.find_spec(needed) is None:
            pytest.skip(f"{needed} is not installed")
    environment = {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    done = python(RUN, ROOT / "examples" / example, *arguments, cwd=folder, timeout=600, **environment)
    assert len(list(folder.glob("runs/*.png"))) == 1
    return [float(value) for value in re.findall(r"^Mean return.*: (\S+)$", done.stdout, re.M)]


def test_dqn_learns_and_needs_the_true_last_observation(tmp_path):
    right, wrong = mean_returns("dqn.py", "torch", tmp_path)
    assert right > -170 and wrong < right - 40  # random play gets about -1,200


def test_stable_baselines3_learns(tmp_path):
    (mean,) = mean_returns("sb3_ppo.py", "stable_baselines3", tmp_path, "CartPole-v1", 30_000)
    assert mean > 100  # random play gets 22


@pytest.mark.parametrize("backend", ["PufferEnv", "Serial", "Multiprocessing"])
def test_pufferlibs_trainer_learns(tmp_path, backend):
    (mean,) = mean_returns("puffer_ppo.py", "pufferlib", tmp_path, "CartPole-v1", 500_000, backend)
    assert mean > 100
