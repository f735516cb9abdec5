import pickle
import re
import sys

import pytest

import operant
from operant import wrappers
from operant.classic.cartpole import CartPole
from operant.cli import main
from operant.engine.internal import default_threads
from operant.kit._checking import runner

from support import EVERY_KERNEL, ROOT, line_of

pytestmark = pytest.mark.slow

FAULTY = ROOT / "tests/kernels/faulty.pyx"
CARELESS = ROOT / "tests/kernels/careless.pyx"
OVERLOOKED = ROOT / "tests/kernels/overlooked.pyx"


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
        ("LeavesANestedSpace", "values", "observation['clock'][0] is 10 after 10 steps"),
        ("LeavesItsStateSpace", "values", "state()['clock'] is 10 after 10 steps"),
        ("Inert", "make", "Inert has no step hook"),
        ("Idle", "values", "changes no field"),
        ("Unmakeable", "make", "uint8"),
        ("Forgetful", "reset", "After `reset`, record still depends"),
        ("Unseeded", "seeds", "the reward differs after 1 step"),
        ("Global", "seeds", "the reward differs after 1 step"),
        ("Positional", "position", "the reward differs"),
        ("Undeclared", "snapshots", "the reward differs"),
        ("ReadsAnOutput", "snapshots", "`simulate`, which observes only after its last step, disagrees"),
        ("SharedScratch", "hooks", "`step` writes a C attribute"),
        ("Neighbourly", "hooks", "writes reward of world"),
        ("WritesAParameter", "hooks", "`step` changes gain, which is declared by `parameter`"),
        ("NoisyObserver", "hooks", "`observe` changes the random stream"),
        ("OutOfBounds", "memory", f"out of bounds at faulty.pyx:{line_of(FAULTY, '# one too far')}"),
        ("Unassigned", "memory", f"faulty.pyx:{line_of(FAULTY, 'self.nothing[i]')}: Memoryview is not initialized"),
        ("PastALocalArray", "memory", f"at faulty.pyx:{line_of(FAULTY, '# no third fee')}"),
        ("StrayPointer", "memory", f"outside a local C array at faulty.pyx:{line_of(FAULTY, '# through a pointer')}"),
        ("DrawsPastTheEnd", "memory", f"out of bounds at faulty.pyx:{line_of(FAULTY, '# in the picture')}"),
        ("DividesByZero", "memory", f"divided by zero at faulty.pyx:{line_of(FAULTY, '# by the action')}"),
        ("Exits", "memory", "exits with status 0"),
        ("Fails", "values", "seven is too many"),
        ("Crashes", "memory", "The kernel crashes the process: Abort"),
        ("BadPicture", "render", "float64 with shape (4, 4, 3)"),
        ("WithGil", "gil", f"`step` takes the GIL at faulty.pyx:{line_of(FAULTY, '# rare')}"),
        ("WithoutNoexcept", "gil", f"`step` takes the GIL at faulty.pyx:{line_of(FAULTY, '# unmarked')}"),
        pytest.param(
            "Threaded",
            "threads",
            "on one thread and on 2 threads disagree",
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


def test_a_fault_that_stops_the_checks_is_not_buried():
    report = report_on("OutOfBounds")
    assert report.loops and "Loops" not in str(report)
    assert re.search(r"skip make, values, .*, render: an earlier .* 1 fault found.$", " ".join(str(report).split()))
    assert str(report).count("skip") == 1


def test_what_the_engine_would_never_see_is_a_warning():
    (hidden,) = operant.check(f"{OVERLOOKED}:Hiding", steps=10).warnings
    assert hidden.check == "attributes" and "`terminated` hides Kernel's" in hidden.problem
    assert hidden.problem.startswith(f"overlooked.pyx:{line_of(OVERLOOKED, '# its own')}: ")
    (unwritten,) = operant.check(f"{OVERLOOKED}:Walker", steps=10).warnings
    assert unwritten.check == "outputs" and unwritten.problem.endswith(": alarm.")
    assert operant.check(f"{OVERLOOKED}:NeverAlarmed", steps=10).warnings == []


def test_a_sound_kernel_passes_until_a_parameter_breaks_it():
    assert operant.check(operant.load(FAULTY).Sound, steps=50).findings == []
    assert "within its space" in report_on("Sound", gain=1.0).findings[0].problem


def test_a_kernel_may_call_our_maths_through_a_pointer():
    assert "memory" in operant.check(f"{FAULTY}:PointsToMaths", steps=5).passed


@pytest.mark.parametrize("way", ["by_header", "by_decorator", "by_block"])
def test_turning_bounds_checks_off_hides_nothing(way):
    with pytest.raises(operant.CheckError) as caught:
        operant.check(CARELESS, steps=5, **{way: 2})  # in the next row, so still in the table's memory
    (finding,) = caught.value.report.findings
    assert f"out of bounds at careless.pyx:{line_of(CARELESS, f'# {way}')}" in finding.problem


@pytest.mark.filterwarnings("error::operant.kit.ArithmeticWarning")
def test_integer_division_is_a_warning_with_its_line(capsys):
    assert main(["check", str(CARELESS), "--steps", "20"]) == 0
    out, err = capsys.readouterr()
    assert re.search(rf"WARN +arithmetic.*\n +careless.pyx:{line_of(CARELESS, '# truncates')}: (?s:.*)Fix: ", out)
    assert "No faults found, but 1 warning." in out and not err


def test_without_the_sanitizer_pointers_are_not_vouched_for(monkeypatch):
    monkeypatch.setattr(runner, "sanitizer_environment", lambda: None)
    report = operant.check(f"{FAULTY}:Sound", steps=20)
    (gap,) = report.untested["memory"]
    assert f"faulty.pyx:{line_of(FAULTY, '# through a pointer')}" in gap and "AddressSanitizer is not available" in gap
    assert "pointer" not in report.passed["memory"]
    assert "part   memory" in str(report) and str(report).endswith("Tested in part: memory.")


def test_a_kernel_without_its_source_is_not_vouched_for(monkeypatch, tmp_path):
    monkeypatch.setattr(sys.modules[CartPole.__module__], "__file__", str(tmp_path / "cartpole.so"))
    report = operant.check(CartPole, steps=20)
    for name in "arithmetic", "gil", "memory":
        assert "without its .pyx file" in report.skipped[name] and name not in report.passed


def test_what_play_never_reached_is_not_vouched_for():
    report = operant.check(f"{FAULTY}:Sound", steps=19)
    assert set(report.untested) == {"values", "reset"}
    assert "0 episodes terminated and 0 reached the time limit" in str(report)
    report = operant.check(f"{FAULTY}:Sound", steps=40)
    assert not report.untested and "0 episodes terminated and 74 reached the time limit" in str(report)
    assert "render" not in str(report) and "turns" not in report.passed


class Serial(CartPole):
    single_threaded = True


def test_threads_are_not_vouched_for_if_only_one_ran():
    report = operant.check(Serial, steps=20)
    assert "one thread" in report.skipped["threads"] and "Not tested: threads" in str(report)


def test_a_kernel_that_only_the_engine_can_step_is_checked_as_that():
    report = operant.check(f"{FAULTY}:Clockwork", steps=5)
    assert "no actions" in report.untested["make"][0] and {"memory", "seeds", "snapshots"} <= set(report.passed)


def test_a_game_of_turns_needs_only_the_movers_mask():
    report = operant.check(f"{FAULTY}:Nim", steps=20)
    assert {"make", "rewards", "values", "turns"} <= set(report.passed) and not report.untested


@pytest.mark.parametrize(
    ("flaw", "check", "words"),
    [
        ("mover", "turns", "The action of first changes heap on the turn of second, after 1 step in"),
        ("range", "values", "to_play is 2 after 2 steps in the world seeded 100, but must be at most 1"),
        (
            "left",
            "values",
            "to_play is 0 after 2 steps in the world seeded 100, but must be an agent that has not left",
        ),
    ],
)
def test_faults_in_taking_turns(flaw, check, words):
    finding = report_on("Nim", flaw=flaw).findings[0]
    assert finding.check == check and words in finding.problem


def test_a_game_that_pays_only_its_first_agent_is_warned():
    report = operant.check(f"{FAULTY}:OnePurse", steps=10)
    (warning,) = [warning for warning in report.warnings if warning.check == "rewards"]
    assert warning.problem.startswith(f"faulty.pyx:{line_of(FAULTY, 'self.reward[i] += self.action[agent')}: ")


def test_the_costlier_hooks_loops_come_first():
    report = operant.check(f"{FAULTY}:SlowObserver", steps=20)
    hooks = [loop.hook for loop in report.loops]
    assert hooks == sorted(hooks) and set(hooks) == {"observe", "step"}
    assert sum(report.shares.values()) == pytest.approx(1)
    assert f"Loops of observe, which takes {report.shares['observe']:.0%} of the time" in str(report)


def test_wrappers_are_no_fault():
    inner = wrappers.ActionRepeat(wrappers.Randomize("CartPole-v1", gravity=(5, 15)), 2)
    report = operant.check(wrappers.Normalize(wrappers.FrameStack(inner, 2)), steps=30)
    assert {"memory", "reset", "position"} <= set(report.passed) and report.shares["wrappers"] > 0


class Leaky(CartPole):
    steps = 0

    def after_step(self, live):
        self.steps += 1
        self.view("reward")[:] = self.steps


def test_a_python_subclass_in_a_test_file():
    with pytest.raises(AssertionError, match="the same seeds, a used batch differs from a new one") as caught:
        operant.check(Leaky, steps=20)
    assert pickle.loads(pickle.dumps(caught.value)).report == caught.value.report


@pytest.mark.parametrize("env_id", EVERY_KERNEL)
def test_every_built_in_environment_passes(env_id):
    report = operant.check(env_id)
    assert set(report.skipped) <= {"threads"}
    assert "No faults found." in str(report)
    # These families keep their physics or their view in other modules than their kernels', which are not rebuilt.
    family = type(operant.BatchedEngine.from_env(env_id, 1).kernel).__module__.split(".")[1]
    gaps = report.untested.get("memory", [])
    assert any(f"operant.{family}." in gap for gap in gaps) == (family in ("lattice", "minigrid", "orbital"))


@pytest.mark.parametrize("name", ["quadrotor", "treasure", "sumo", "elevator"])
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


def test_a_kernel_that_cannot_be_built_is_a_fault_and_a_config_error():
    class Twice(operant.Kernel):
        def __init__(self, num_worlds):
            super().__init__(num_worlds)
            self.state("x"), self.state("x")

    with pytest.raises(operant.ConfigError, match="already has something named 'x'") as caught:
        operant.check(Twice)
    assert isinstance(caught.value, operant.CheckError)
    assert [finding.check for finding in caught.value.report.findings] == ["make"]
