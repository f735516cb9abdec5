"""The ``%%operant`` magic, in a Jupyter kernel."""

import os
import re
import sys
import tempfile
from dataclasses import dataclass

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

from support import ROOT, SEARCH_PATH, python

pytestmark = pytest.mark.slow

CELL = re.search(r"```cython\n(%%operant.*?)```", (ROOT / "docs/reference/kit.md").read_text(), re.S)[1]
FIRST_REWARD = "envs = operant.make({}, 1, seed=0); envs.reset(); print(envs.step([1])[1][0])"


@dataclass
class Output:
    stdout: str = ""
    stderr: str = ""
    traceback: str = ""
    status: str = ""


class OwnPython(KernelManager):
    """Whichever kernels this machine has registered."""

    kernel_spec = KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])


@pytest.fixture(scope="module")
def run():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        manager = OwnPython(transport="ipc", ip=f"{folder}/socket", connection_file=f"{folder}/kernel.json")
        manager.start_kernel(cwd=folder, env=os.environ | {"PYTHONPATH": SEARCH_PATH, "IPYTHONDIR": folder})
        client = manager.client()

        def run(cell, status="ok"):
            output = Output()

            def keep(message):
                content = message["content"]
                if message["msg_type"] == "stream":
                    vars(output)[content["name"]] += content["text"]
                elif message["msg_type"] == "error":
                    output.traceback = "\n".join(content["traceback"])

            reply = client.execute_interactive(cell, output_hook=keep, stop_on_error=False, timeout=600)
            output.status = reply["content"]["status"]
            assert output.status == status, output
            return output

        try:
            client.start_channels()
            client.wait_for_ready(120)
            assert "not found" in run(CELL, "error").stderr
            run("import operant")
            yield run
        finally:
            client.stop_channels()
            manager.shutdown_kernel()


def edited(old, new, options=""):
    """The cell, and the number of the line that was changed."""
    assert old in CELL
    cell = CELL.replace(old, new).replace("%%operant", f"%%operant {options}")
    return cell, CELL[: CELL.index(old)].count("\n") + 1


def test_an_edited_cell_gives_new_code_and_warns_by_its_own_lines(run):
    assert run(CELL) == Output(status="ok")
    run("First = Walk")
    cell, line = edited("-0.01", "self.place[i] / 4 - 2")
    warning = run(cell).stderr
    assert warning.startswith(f"ArithmeticWarning: cell line {line}: ")
    assert "self.place[i] / 4 - 2" in warning
    assert ".pyx" not in warning
    assert [run(FIRST_REWARD.format(name)).stdout for name in ("Walk", "First")] == ["-2.0\n", "-0.01\n"]
    run(CELL)
    assert run(FIRST_REWARD.format("Walk")).stdout == "-0.01\n"


def test_an_error_quotes_the_cell_without_a_traceback_and_changes_nothing(run):
    run(CELL)
    run("Before = Walk")
    cell, line = edited("self.place[i] = 0", "self.place[i] = nowhere")
    shown = run(cell, "error").traceback
    assert shown.startswith("CompileError: this cell does not compile.")
    assert f"cell line {line}: " in shown
    assert "self.place[i] = nowhere" in shown
    assert ".py" not in shown
    run("assert Walk is Before")


@pytest.mark.parametrize("options", ["--fast", "--deb", "Walk", "--check -a"])
def test_unknown_arguments_are_refused(run, options):
    assert f"unknown option {options.split()[-1]!r}" in run(f"%%operant {options}\nx = 1", "error").stderr


def test_debug_raises_on_a_bad_index(run):
    cell, line = edited("+= 2 * self.action[i]", "+= 2 * self.action[i + 1000]", "--debug  # for now")
    run(cell)
    shown = re.sub(r"\x1b\[[\d;]*m", "", run(FIRST_REWARD.format("Walk"), "error").traceback)
    assert "IndexError" in shown
    assert f".pyx:{line}" in shown


def test_check_prints_its_report(run):
    report = run(CELL.replace("%%operant", "%%operant --check")).stdout
    assert "No faults found" in report
    assert f"cell line {edited('for i in', '')[1]} in Walk.step" in report


def test_a_cells_kernel_trains_pickles_and_reaches_spawned_workers(run):
    run(CELL)
    run("""
import multiprocessing, operator, pickle
from concurrent.futures import ProcessPoolExecutor

policy = operant.train(Walk, steps=100_000, seed=0).policy
assert operant.run(policy, Walk, operant.RunOptions(episodes=10)).columns["reward"].min() > 0.9
envs = operant.make(Walk, 2, seed=0)
envs.reset()
assert type(pickle.loads(pickle.dumps(envs)).engine.kernel) is Walk
with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    assert pool.submit(operator.methodcaller("step", [0, 1]), envs).result()[0].tolist() == [[-1], [1]]
""")


def test_load_ext(run):
    run("del get_ipython().magics_manager.magics['cell']['operant']")
    assert run("%load_ext operant") == Output(status="ok")
    run(CELL)


def test_ipython_is_neither_imported_nor_started():
    python("import sys, operant; assert 'IPython' not in sys.modules")
    python("import IPython, operant; assert IPython.get_ipython() is None")
