import pickle

import pytest

import operant
from operant.classic.cartpole import CartPole
from operant.cli import main
from operant.engine.internal import default_threads

from support import ROOT, line_of

FAULTY = ROOT / "tests/kernels/faulty.pyx"


def report_on(name, **arguments):
    with pytest.raises(operant.CheckError) as caught:
        operant.check(f"{FAULTY}:{name}", steps=50, **arguments)
    return caught.value.report


@pytest.mark.parametrize(
    ("name", "check", "words"),
    [
        ("LeavesItsSpace", "values", "after 20 steps in the world seeded 102, but must be within its space"),
        ("NotFinite", "values", "the reward is nan"),
        ("BreaksItsBounds", "values", "count is 32 after 16 steps in the world seeded 100, but must be at most 30"),
        ("NoMoveLeft", "values", "the number of allowed actions is 0"),
        ("Inert", "values", "changes no field"),
        ("Forgetful", "reset", "After `reset`, record still depends"),
        ("Unseeded", "seeds", "the reward differs after 1 step"),
        ("Global", "seeds", "the reward differs after 1 step"),
        ("Positional", "position", "the reward differs"),
        ("Undeclared", "snapshots", "the reward differs"),
        ("SharedScratch", "hooks", "`step` writes a C attribute"),
        ("Neighbourly", "hooks", "writes reward of world"),
        ("WritesAParameter", "hooks", "`step` changes gain, which is declared by `parameter`"),
        ("NoisyObserver", "hooks", "`observe` changes the random stream"),
        ("OutOfBounds", "memory", f"out of bounds at faulty.pyx:{line_of(FAULTY, '# one too far')}"),
        ("Unassigned", "memory", f"faulty.pyx:{line_of(FAULTY, 'self.nothing[i]')}: Memoryview is not initialized"),
        ("Fails", "values", "seven is too many"),
        ("Crashes", "memory", "It crashes the process: Abort"),
        ("BadPicture", "render", "float64 with shape (4, 4, 3)"),
        ("WithGil", "gil", f"`step` takes the GIL at faulty.pyx:{line_of(FAULTY, '# rare')}"),
        ("WithoutNoexcept", "gil", f"`step` takes the GIL at faulty.pyx:{line_of(FAULTY, '# unmarked')}"),
        pytest.param(
            "Threaded",
            "threads",
            "One thread and 2 disagree",
            marks=pytest.mark.skipif(default_threads() == 1, reason="needs two threads"),
        ),
    ],
)
def test_each_fault_is_the_first_finding(name, check, words):
    report = report_on(name)
    assert report.findings[0].check == check
    assert words in report.findings[0].problem
    assert f"FAULT  {check}" in str(report) and "Fix: " in str(report)


def test_a_hang_is_a_finding_and_later_checks_do_not_claim_to_pass():
    report = report_on("Hangs", timeout=3)
    assert "still running after 3 seconds" in report.findings[0].problem
    assert {"values", "threads"} <= set(report.skipped)
    assert "ok     values" not in str(report)


def test_a_sound_kernel_passes_until_a_parameter_breaks_it():
    assert operant.check(operant.load(FAULTY).Sound, steps=50).findings == []
    assert "within its space" in report_on("Sound", gain=1.0).findings[0].problem


class Leaky(CartPole):
    steps = 0

    def after_step(self, live):
        self.steps += 1
        self.view("reward")[:] = self.steps


def test_a_python_subclass_in_a_test_file():
    with pytest.raises(AssertionError, match="used batch, reset to the same seeds, disagrees") as caught:
        operant.check(Leaky, steps=20)
    assert pickle.loads(pickle.dumps(caught.value)).report == caught.value.report


@pytest.mark.parametrize("env_id", operant.list_envs())
def test_every_built_in_environment_passes(env_id):
    report = operant.check(env_id)
    assert set(report.skipped) <= {"threads"}
    assert "No faults found." in str(report)


@pytest.mark.parametrize("name", ["quadrotor", "treasure", "sumo"])
def test_every_example_passes(name):
    assert set(operant.check(ROOT / "examples" / f"{name}.pyx").skipped) <= {"threads"}


def test_the_command_exits_with_one_on_a_fault(capsys):
    assert main(["check", f"{FAULTY}:Sound", "--steps", "20"]) == 0
    assert main(["check", f"{FAULTY}:Positional", f"{FAULTY}:Sound", "--steps", "20"]) == 1
    assert capsys.readouterr().out.count("No faults found.") == 2
    assert main(["check", f"{FAULTY}:Sond"]) == 2
    assert "Did you mean 'Sound'?" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"steps": 0}, "steps must"), ({"timeout": float("nan")}, "timeout must"), ({"gravty": 1}, "mean 'gravity'")],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(operant.ConfigError, match=message):
        operant.check("CartPole-v1", **arguments)
