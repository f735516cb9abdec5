"""Against a real Ray, on loopback."""

import ast
import contextlib
import json
import os
import re
import runpy
import shutil
import signal
import socket
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from cli import sweeps
from evaluation import toys
from evaluation.test_memory import SEEDS, TRIANGLES, Counting, Leaving
from evaluation.toys import Counter, Recorder, idle, run, wobble
from learning.small_runs import FILES, contents

import operant
from operant.cli._ray_workers import run_jobs_on_ray
from operant.evaluation.cluster import local_ray

from support import ROOT, python

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hooks": Recorder()}, "hooks cannot be used with ray"),
        ({"view": True}, "view cannot be used with ray"),
        ({"ray": "head"}, "ray must be True, 'auto' or an address"),
        ({"ray": "127.0.0.1:65536"}, "ray must be True"),
        ({"shards": 10**9}, "shards must be at most"),
    ],
)
def test_what_cannot_work_is_refused_before_ray_is_needed(monkeypatch, arguments, message):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ValueError, match=message):
        run(idle, **{"ray": True} | arguments)
    with pytest.raises(ImportError, match="pip install ray"):
        run(idle, ray=True)


@pytest.mark.parametrize("seconds", ["soon", "-1", "nan"])
def test_a_bad_time_to_wait_is_refused_before_any_work(monkeypatch, tmp_path, capsys, seconds):
    monkeypatch.setenv("OPERANT_RAY_WAIT", seconds)
    with pytest.raises(ValueError, match=f"OPERANT_RAY_WAIT must be a number of seconds, .* but is '{seconds}'"):
        run(idle, ray=True)
    assert sweeps.command(f"train CartPole-v1 --seeds 0 -o {tmp_path}/out --ray") == 2
    assert "OPERANT_RAY_WAIT must be" in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.parametrize("missing", ["ray_constants.ENABLE_RAY_CLUSTER", "node.Node.start_api_server", "accelerators"])
def test_a_ray_without_a_private_name_is_refused_before_it_starts(monkeypatch, missing):
    def present(name, **values):
        return SimpleNamespace(**{key: value for key, value in values.items() if not missing.endswith(f"{name}.{key}")})

    modules = {
        "ray_constants": present("ray_constants", ENABLE_RAY_CLUSTER=True),
        "node": SimpleNamespace(Node=present("Node", start_api_server=None)),
        "accelerators": None if missing == "accelerators" else SimpleNamespace(get_all_accelerator_resource_names=set),
    }
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(__version__="9.1", is_initialized=bool, __path__=[]))
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, f"ray._private.{name}", module)
    with pytest.raises(ImportError, match=rf"needs ray._private.{missing} .* Ray 9.1 lacks it"), local_ray(1):
        pass


@pytest.fixture(scope="module")
def workers_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def cluster(workers_cache):
    """Its address. Like another machine's, its workers have none of this process's compiled kernels."""
    pytest.importorskip("ray")
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OPERANT_CACHE_DIR", str(workers_cache))
            address = stack.enter_context(local_ray(2))
        yield address


@pytest.mark.parametrize(
    ("env", "arguments"),
    [
        ("CartPole-v1", {"episodes": 5000}),
        ("Pendulum-v1", {"seeds": [7, -1, 7], "params": {"g": 3.0}, "max_episode_steps": 20, "threads": 64}),
        (lambda: gym.make("CartPole-v1"), {"episodes": 21, "trial_index_base": 40}),
        (operant.make("Acrobot-v1", 3, max_episode_steps=9), {"seeds": range(5, 50, 5)}),
        ("CartPole-v1", {"episodes": 0}),
    ],
)
def test_shards_merge_into_the_identical_result(cluster, env, arguments):
    expected = run(operant.RandomModel, env, **arguments)
    assert run(operant.RandomModel, env, ray=True, **arguments) == expected
    found = run(operant.RandomModel, env, ray=cluster, shards=7, **arguments)
    assert found == expected and found.complete and found.telemetry.keys() == expected.telemetry.keys()


def test_a_policy_with_memory_starts_each_shard_as_it_would_in_one_process(cluster):
    used = Counting()
    used.predict(None)
    assert run(used, seeds=SEEDS, ray=True, shards=3).columns["reward"].tolist() == [2 + 3 + 4, *TRIANGLES[1:]]
    expected = run(lambda rows, context: context.predict_index == 2, "HexPursuit-v0", episodes=3)
    assert run(Leaving(), "HexPursuit-v0", episodes=3, ray=True).episodes == expected.episodes


def test_shards_keep_the_final_infos_and_the_parameters(cluster):
    arguments = {"episodes": 9, "max_episode_steps": 5, "params": {"is_rainy": True}}
    found, expected = (run(operant.RandomModel, "operant/Taxi-v4", ray=ray, **arguments) for ray in (cluster, False))
    assert (found.params, found.model) == ({"is_rainy": True}, "RandomModel")
    assert found.final_info["action_mask"].tolist() == expected.final_info["action_mask"].tolist()


@pytest.mark.parametrize("memory", [False, True])
def test_a_policy_travels(cluster, memory):
    envs = operant.make("CartPole-v1")
    policy = operant.Policy(envs.single_observation_space, envs.single_action_space, (8,), memory=memory)
    assert run(policy, "CartPole-v1", episodes=99, ray=True) == run(policy, "CartPole-v1", episodes=99)


def test_chunks_context_and_warnings_travel(cluster):
    class Chunks(operant.Model):
        def predict_chunk(self, observation, context):
            return [[context.episode_id + observation[1]]] * 2

    results = []
    for ray in False, True:
        with pytest.warns(UserWarning, match="a chunk was shorter"):
            results.append(run(Chunks(), seeds=range(1, 9), execution_horizon=3, prefetch_lead=1, ray=ray))
    assert results[0] == results[1] and results[0].advisories == results[1].advisories


def test_a_kernel_travels_as_source_and_is_compiled_there(cluster, workers_cache, tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("coin.pyx"), tmp_path / "travelling.pyx"))
    kernel = operant.load(path).Coin
    path.unlink()
    assert not list(workers_cache.rglob("*.so"))
    arguments = lambda rows: np.ones(len(rows), int), kernel
    assert run(*arguments, episodes=99, trial_index_base=5, ray=True) == run(
        *arguments, episodes=99, trial_index_base=5
    )
    assert list(workers_cache.rglob("*.so"))


def test_a_killed_worker_costs_no_episodes(cluster, tmp_path):
    def fragile(observations, context):
        if ((context.episode_id == 150) & (context.predict_index == 5)).any() and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return wobble(observations)

    assert run(fragile, "CartPole-v1", episodes=400, num_envs=7, ray=True) == run(wobble, "CartPole-v1", episodes=400)
    assert (tmp_path / "died").exists()


def test_a_workers_exception_arrives_as_itself_with_what_had_finished(cluster):
    def model(observations):
        return [[1 / (3 - int(observations[0, 0]))]]

    with pytest.raises(ZeroDivisionError, match=r"(?s)In worker process.*in model") as caught:
        run(model, env := Counter(), seeds=[1, 2, 3], ray=True, shards=1, close_env=True)
    result = caught.value.partial_result
    assert type(caught.value) is ZeroDivisionError and (result.num_episodes, result.requested) == (2, 3)
    assert env.log == [("close",)]


def test_cancelling_stops_the_workers(cluster, tmp_path):
    def endless(observations):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(600)

    def cancel():
        toys.wait_for(lambda: any(tmp_path.iterdir()))
        token.cancel()

    token = operant.CancelToken()
    (thread := threading.Thread(target=cancel)).start()
    with pytest.raises(operant.RunCancelled, match="after 0 of 9"):
        run(endless, episodes=9, ray=True, cancel=token)
    thread.join()
    toys.wait_for(lambda: all(sweeps.is_gone(int(path.name)) for path in tmp_path.iterdir()))


def test_what_cannot_be_pickled_is_named(cluster):
    lock = threading.Lock()
    with pytest.raises(TypeError, match="model cannot be pickled"):
        run(lambda rows: lock, ray=True)
    with pytest.raises(TypeError, match="env cannot be pickled"):
        run(idle, operant.emulate(Counter), ray=True)
    with pytest.raises(ValueError, match="this process is connected to 127.0.0.1"):
        run(idle, ray="127.0.0.1:1")


def test_the_command_joins_a_cluster_by_address_and_sends_a_files_model(cluster, tmp_path):
    (tmp_path / "mine.py").write_text("SIGN = 0\ndef policy(rows): return rows[:, 2] > SIGN")
    command = (
        "import sys, operant.cli; sys.exit(operant.cli.main())",
        "run",
        f"{tmp_path}/mine.py:policy",
        "CartPole-v1",
    )
    done = python(*command, "-e", 50, "--json", "--ray", cluster, "--shards", 3)
    assert operant.RunResult.loads(done.stdout) == run(wobble, "CartPole-v1", episodes=50)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        done = python(*command, "--ray", f"127.0.0.1:{silent.getsockname()[1]}", check=False)
    assert done.returncode and "no Ray answers at 127.0.0.1" in done.stderr


def test_a_sweep_gives_the_local_weights_and_carries_its_folders(cluster, tmp_path):
    shutil.copytree(sweeps.SAMPLE, out := tmp_path / "out")  # with a run to continue, and one to begin
    assert sweeps.command(f"train --resume {out} --ray {cluster}") == 0
    assert set(sweeps.statuses(out).values()) == {"done"} and list(contents(out / "seed-4")) == FILES
    sweeps.assert_as_single_runs(out, [1, 4], params=sweeps.SAMPLE_PARAMS, **sweeps.record(out)["settings"])


def test_a_sweep_outlives_a_failed_seed_and_brings_the_checkpoints_home_when_stopped(cluster, tmp_path, capsys):
    def interrupt():
        try:
            toys.wait_for(lambda: len(list(out.glob("*/checkpoint.safetensors"))) == 3)
            toys.wait_for(lambda: len(sweeps.pids(tmp_path)) == 2 and sweeps.statuses(out)[0] == "failed")
            crawling = {int(path.name.removeprefix("seed-")) for path in out.glob("seed-*")} - {0}
            at_start.update({seed: sweeps.saved_seconds(out, seed) for seed in crawling})
        finally:
            os.kill(os.getpid(), signal.SIGINT)

    env, out, at_start = sweeps.write_moody(tmp_path), tmp_path / "out", {}
    (tmp_path / "fail-0").touch()
    (tmp_path / "crawl").touch()
    (thread := threading.Thread(target=interrupt)).start()
    status = sweeps.command(f"train {env} {sweeps.SMALL} --steps 1e6 --seeds 0:100:20 -o {out} --ray")
    thread.join()
    err = capsys.readouterr().err
    assert status == 130 and err.endswith(f"--resume {out} --ray\n")
    assert f"saved in '{out}/seed-0'" in err
    assert len(list(out.glob("seed-*"))) == 3
    assert [sweeps.saved_seconds(out, seed) > seconds for seed, seconds in at_start.items()] == [True, True]
    toys.wait_for(lambda: all(map(sweeps.is_gone, sweeps.pids(tmp_path))))


def test_a_job_keeps_its_cpus_while_it_reports(cluster):
    """Otherwise Ray would start another in its place, until all of a sweep's seeds ran at once."""
    ray = pytest.importorskip("ray")

    def free_cpus():
        return ray.available_resources().get("CPU", 0)

    def chatty(report):
        time.sleep(0.3)  # Ray's count lags
        toys.wait_for(lambda: free_cpus() == 0)
        seen, deadline = set(), time.monotonic() + 1
        while time.monotonic() < deadline:
            for _ in range(5):
                report(None)
            seen.add(free_cpus())
        return seen

    heard = []
    run_jobs_on_ray(ray, [chatty], lambda index, message: heard.append(message), 2, reuse=True)
    assert heard[-1].value == {0}


def test_the_search_stops_bad_trials_and_rescores_the_winner(cluster, tmp_path, monkeypatch, capsys):
    pytest.importorskip("ray.tune")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["tune.py", "CartPole-v1", "--trials", "6", "--steps", "131072", "--seeds", "1"])
    runpy.run_path(str(ROOT / "examples/tune.py"), run_name="__main__")
    out = capsys.readouterr().out
    trials = [(float(a), int(b.replace(",", ""))) for a, b in re.findall(r"Trial: (\S+) after (\S+) steps", out)]
    finished = [score for score, steps in trials if steps == 131_072]
    assert len(trials) == 6 and 0 < len(finished) < 6
    score, settings = re.search(r"Winner: (\S+), with (.*)", out).groups()
    assert float(score) == max(finished)
    policy = operant.train("CartPole-v1", steps=131_072, seed=1, **ast.literal_eval(settings)).policy
    fresh = run(policy, "CartPole-v1", seeds=range(2 * 10**9, 2 * 10**9 + 1000)).mean_reward
    assert f"Fresh seeds, winner: mean {fresh:.1f}," in out


def test_the_search_scores_a_team_and_refuses_what_it_cannot_score(monkeypatch, capsys):
    pytest.importorskip("ray.tune")
    example, team = runpy.run_path(str(ROOT / "examples/tune.py")), "MPE-SimpleSpread-v4"
    by_agent = run(operant.RandomModel(), team, seeds=range(9)).mean_reward
    assert example["score"](operant.RandomModel(), team, range(9)) == pytest.approx(np.mean(list(by_agent.values())))
    for env, message in ("TicTacToe-v3", "learned by self-play"), ("CartPol-v1", "Did you mean 'CartPole-v1'"):
        monkeypatch.setattr(sys, "argv", ["tune.py", env])
        with pytest.raises(SystemExit):
            example["main"]()
        assert message in capsys.readouterr().err


OWN_RAY = """
import json, os, signal, ray, operant
from ray._private.utils import psutil  # Ray's own copy

def policy(observations):
    family = [(driver := psutil.Process(DRIVER)), *driver.children(recursive=True)]
    found = {"reports": os.environ["RAY_USAGE_STATS_ENABLED"], "hosts": [], "pids": [one.pid for one in family[1:]]}
    for process in family:
        try:
            found["hosts"] += [end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end]
        except psutil.Error:
            pass
    raise KeyError(found)

DRIVER, before = os.getpid(), (dict(os.environ), signal.getsignal(signal.SIGTERM))
try:
    operant.run(policy, "CartPole-v1", ray=True)
except KeyError as error:
    found = error.args[0]
assert not ray.is_initialized() and before[1] == signal.getsignal(signal.SIGTERM)
assert "RAY_USAGE_STATS_ENABLED" not in set(os.environ) - set(before[0])
left = [pid for pid in found["pids"] if psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"]
print(json.dumps(found | {"left": left}))
"""


def test_without_an_address_it_starts_a_ray_on_loopback_and_leaves_nothing_behind():
    pytest.importorskip("ray")
    found = json.loads(python(OWN_RAY, timeout=300).stdout.splitlines()[-1])
    assert found["reports"] == "0" and len(found["pids"]) > 2 and found["left"] == []
    assert {host.removeprefix("::ffff:") for host in found["hosts"]} in ({"127.0.0.1"}, {"127.0.0.1", "::1"})


def test_rllib_learns_from_the_vector_entry_point():
    pytest.importorskip("torch")
    pytest.importorskip("ray.rllib")
    code = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    text = python(code, ROOT / "examples/rllib.py", 3, timeout=600, OMP_NUM_THREADS="1").stdout
    assert "Sampling from VectorEnv(CartPole, num_envs=32)" in text
    assert float(re.search(r"Reward +([\d.]+)", text)[1]) > 80  # a random policy scores 22
