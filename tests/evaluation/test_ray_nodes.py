"""Against a Ray of two machines. The commands run on the head, and the far node is the one that fails."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest
from cli import sweeps
from evaluation.machines import ADDRESS, FAR, two_machines
from evaluation.toys import run
from learning.small_runs import FILES, contents, train

import operant
from operant.kit._compiling.cache import cache_folder

pytestmark = pytest.mark.slow

# Each shard is ten episodes side by side, so 20 steps. A seed is 512 steps, and then about 130 to score it.
RUN = f"run policy.safetensors walk/walk.pyx -e 60 --shards 6 --no-progress --ray {ADDRESS}"
TRAIN = f"train walk/walk.pyx {sweeps.SMALL} --steps 4096"
RESUME = f"train walk/walk.pyx --resume lost --ray {ADDRESS}"
IN_SECOND_SHARD, IN_SECOND_SEED = 30, 900


@pytest.fixture(scope="module")
def machines():
    pytest.importorskip("ray")
    if sys.platform != "linux" or os.geteuid() != 0 or not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        pytest.skip("namespaces need Linux, root, iproute2 and util-linux")
    with two_machines() as (head, far):
        shutil.copytree(Path(__file__).with_name("walk"), head.folder / "walk")
        train(operant.load_kernel(head.folder / "walk/walk.pyx")).policy.save(head.folder / "policy.safetensors")
        yield head, far


@pytest.fixture
def boot(machines):
    """Gives the machines with these CPUs. One is only started again if it has to be, since that takes seconds."""
    head, far = machines

    def with_cpus(on_head, on_far):
        if head.cpus != on_head:
            far.kill()
            head.boot(on_head)
        if far.cpus != on_far:
            far.boot(on_far)
        return machines

    yield with_cpus
    for command in head.unfinished():  # the test failed
        print(command.text())
        head.kill()
    head.release()
    far.release()


@pytest.fixture(scope="module")
def local_run(machines):
    folder = machines[0].folder
    policy, kernel = operant.Policy.load(folder / "policy.safetensors"), operant.load_kernel(folder / "walk/walk.pyx")
    result = run(policy, kernel, episodes=60)
    assert len(set(result.columns["reward"])) == 60  # so a shard in the wrong place would show
    return result


@pytest.fixture(scope="module")
def local_sweep(machines):
    with contextlib.chdir(folder := machines[0].folder):
        assert sweeps.command(f"{TRAIN} --seeds 0:3 --threads 64 -o local") == 0  # in one process
    return folder / "local"


def start(machine, words, **variables):
    return machine.start(sys.executable, "-m", "operant", *words.split(), **variables)


def done_seeds(folder):
    return [seed for seed, status in sweeps.statuses(folder).items() if status == "done"]


def assert_same_sweep(found, expected):
    def scores(folder):
        return [row | {"seconds": None} for row in sweeps.record(folder)["seeds"]]

    assert done_seeds(found) == [0, 1, 2] and scores(found) == scores(expected)
    assert (found / "curve.csv").read_bytes() == (expected / "curve.csv").read_bytes()
    for seed in range(3):
        theirs, ours = contents(found / f"seed-{seed}"), contents(expected / f"seed-{seed}")
        assert list(theirs) == FILES
        for name in "policy.safetensors", "history.csv", "settings.json":
            assert theirs[name] == ours[name], name


SCRIPT = f"""
import operant
policy, kernel = operant.Policy.load("policy.safetensors"), operant.load_kernel("walk/walk.pyx")
operant.register("Walk-v0", kernel)
operant.run(policy, "Walk-v0", operant.RunOptions(episodes=60), ray="{ADDRESS}").save("both.json")
"""


def test_a_run_on_both_nodes_gives_the_local_result_and_only_source_travels(boot, local_run):
    head, far = boot(1, 2)
    head.hold(0)
    far.hold(0)
    command = head.start(sys.executable, "-c", SCRIPT)
    command.run_until(lambda: head.is_held() and far.is_held())
    head.release()
    far.release()
    command.finish()
    assert operant.RunResult.load(head.folder / "both.json").episodes == local_run.episodes

    private = [str(head.folder), str(Path(__file__).with_name("walk")), *map(str, cache_folder().glob("walk_*"))]
    sees = "import os, sys; print(*map(os.path.exists, sys.argv[1:]))"
    for machine, expected in (head, "True"), (far, "False"):
        assert set(machine.start(sys.executable, "-c", sees, *private).finish().split()) == {expected}
    [binary] = far.folder.glob(".cache/operant/walk_*/*.so")  # named for its contents
    assert list(cache_folder().glob("walk_*/*.so")) and not list(cache_folder().glob(f"*/{binary.name}"))

    for machine in head, far:
        assert "default" not in machine.start("ip", "route").finish()
        names, counts = machine.start("grep", "^Ip:", "/proc/net/snmp").finish().splitlines()
        assert dict(zip(names.split(), counts.split(), strict=True))["OutNoRoutes"] == "0"  # nothing tried to leave


def test_a_run_outlives_the_only_node_that_had_enough_cpus(boot, local_run):
    head, far = boot(1, 2)
    head.hold(0)
    far.hold(IN_SECOND_SHARD)
    command = start(head, f"{RUN} --threads 2 -o killed.json")
    command.run_until(far.is_held)
    assert not head.is_held()
    far.kill()
    command.run_until(head.is_held)
    head.release()
    command.finish()
    assert operant.RunResult.load(head.folder / "killed.json") == local_run


def test_a_sweep_outlives_a_node_that_falls_silent(boot, local_sweep):
    head, far = boot(1, 1)
    head.hold(0)
    far.hold(IN_SECOND_SEED)
    command, out = start(head, f"{TRAIN} --seeds 0:3 -o cut --ray {ADDRESS}"), head.folder / "cut"
    command.run_until(lambda: head.is_held() and far.is_held() and done_seeds(out))
    assert len(done_seeds(out)) == 1
    far.cut()
    head.release()
    command.finish()
    assert_same_sweep(out, local_sweep)


def test_a_node_without_a_compiler_is_named(boot):
    head, far = boot(0, 1)
    (far.folder / "cc").rename(far.folder / "no-cc")
    try:
        texts = [start(head, words).finish(1) for words in (RUN, f"{TRAIN} --seeds 0 -o no-cc --ray {ADDRESS}")]
    finally:
        (far.folder / "no-cc").rename(far.folder / "cc")
    for text in texts:
        assert "needs a C compiler" in text and f"the Ray node {FAR}" in text and "Traceback" not in text


@pytest.mark.parametrize(
    ("words", "source", "fault"),
    [
        (RUN, "__version__ = '0.1.0'", "has 0.1.0"),
        (f"{TRAIN} --seeds 0 -o no-operant --ray {ADDRESS}", "import absent", "cannot import it: No module named"),
    ],
    ids=["run", "train"],
)
def test_a_node_without_this_operant_is_named(boot, words, source, fault):
    head, far = boot(0, 1)
    (site := far.folder / "site/operant").mkdir(parents=True)
    (site / "__init__.py").touch()
    (site / "_version.py").write_text(source)
    try:
        text = start(head, words).finish(1)
    finally:
        shutil.rmtree(site)
    assert f"every Ray node needs Operant {operant.__version__}, but {FAR} {fault}" in text and "Traceback" not in text


def test_a_run_that_loses_every_worker_keeps_what_had_finished(boot, local_run):
    head, far = boot(0, 1)
    far.hold(IN_SECOND_SHARD)
    command = start(head, f"{RUN} -o partial.json", OPERANT_RAY_WAIT="0")
    command.run_until(far.is_held)
    far.kill()
    assert "error: the Ray cluster has lost every node that had CPUs" in command.finish(1)
    result = operant.RunResult.load(head.folder / "partial.json")
    assert (result.num_episodes, result.requested) == (10, 60)
    assert all(episode in local_run.episodes for episode in result.episodes)


def test_a_sweep_that_loses_every_worker_resumes_when_a_node_joins(boot, local_sweep):
    head, far = boot(0, 1)
    far.hold(IN_SECOND_SEED)
    command = start(head, f"{TRAIN} --seeds 0:3 -o lost --ray {ADDRESS}", OPERANT_RAY_WAIT="0")
    command.run_until(far.is_held)
    far.kill()
    far.release()
    text, out = command.finish(1), head.folder / "lost"
    assert "error: the Ray cluster has lost every node that had CPUs" in text and "with 1 of 3 seeds done" in text
    assert f"operant {RESUME}\n" in text
    assert len(list(out.glob("seed-*/checkpoint.safetensors"))) == 2

    command = start(head, RESUME)
    command.run_until(lambda: "has no node with CPUs. Waiting up to 600 s" in command.text())
    far.boot(1)
    command.finish()
    assert_same_sweep(out, local_sweep)
