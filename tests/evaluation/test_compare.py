import dataclasses
import json
import math

import numpy as np
import pytest
from evaluation.toys import Counter, balance, idle, run, wobble
from scipy import stats

import operant
from operant.cli import main
from operant.evaluation._result.student import critical_value


def scores(rewards, seeds=None, success=None, **changes):
    count = len(rewards)
    result = run(idle, seeds=[1] * count, num_envs=1)
    columns = {"reward": np.array(rewards, float), "seed": np.array(range(count) if seeds is None else seeds)}
    if success is not None:
        columns["success"] = np.array(success, np.int8)
    return dataclasses.replace(result, columns=result.columns | columns, **changes)


def assert_as_scipy(found, a, b, confidence=0.95):
    assert (found.mean_a, found.mean_b) == pytest.approx((np.mean(a), np.mean(b)))
    assert (found.mean, found.stderr) == pytest.approx((np.mean(a) - np.mean(b), stats.sem(np.subtract(a, b))))
    assert (found.low, found.high) == pytest.approx(stats.ttest_rel(a, b).confidence_interval(confidence), rel=1e-9)


@pytest.mark.parametrize("freedom", [1, 2, 3, 10, 99, 10**4, 10**7])
def test_critical_values_are_scipys(freedom):
    for confidence in 0.01, 0.5, 0.9, 0.95, 0.999999:
        assert critical_value(confidence, freedom) == pytest.approx(stats.t.isf((1 - confidence) / 2, freedom), 1e-6)


def test_episodes_are_paired_by_seed():
    a, b = run(balance, "CartPole-v1", seeds=range(30)), run(wobble, "CartPole-v1", seeds=range(39, 9, -1))
    comparison = a.compare(b, confidence=0.9)
    assert_as_scipy(comparison.reward, a.columns["reward"][10:], b.columns["reward"][:9:-1], 0.9)
    assert (comparison.num_seeds, comparison.success, comparison.reward.significant) == (20, None, True)
    assert "10 of A's 30 episodes have no shared seed" in comparison.notes
    assert "90% confidence" in str(comparison) and "A is higher" in str(comparison)
    assert "B is higher" in str(b.compare(a))


def test_success_is_compared_where_it_is_known():
    first, second = [1, 1, 0, 1] * 5, [0, 1, 0, 0, 1] * 4
    a = scores([0] * 20, success=first)
    assert_as_scipy(a.compare(scores([0] * 20, success=second)).success, first, second)
    partly = a.compare(scores([0] * 20, success=[-1, *second[1:]]))
    assert partly.success is None and "success is not compared" in partly.notes[0]


def test_a_few_equal_outcomes_prove_nothing():
    wins, losses = scores([0] * 3, success=[1] * 3), scores([0] * 3, success=[0] * 3)
    found, least = wins.compare(losses).success, stats.binomtest(3, 3).proportion_ci().low
    assert (found.low, found.high) == pytest.approx((2 * least - 1, 1)) and not found.significant
    assert wins.compare(wins).success.high == pytest.approx(1 - least)


def test_each_agent_has_its_difference():
    def coast(observations):
        return np.zeros((len(observations), 3))

    params = {"max_horizon_s": 300, "catch_radius_m": 1950}
    a, b = (
        run({"guard_0": guard, "bandit_0": coast}, "LadyBanditGuard-v0", episodes=20, params=params)
        for guard in (operant.RandomModel(), coast)
    )
    comparison = a.compare(b)
    assert_as_scipy(comparison.reward["bandit_0"], a.columns["reward"][:, 1], b.columns["reward"][:, 1])
    assert comparison.success["guard_0"].mean == pytest.approx(a.success_rate["guard_0"] - b.success_rate["guard_0"])
    rewards = {"reward": b.columns["reward"][:, ::-1]}
    swapped = dataclasses.replace(b, agents=b.agents[::-1], columns=b.columns | rewards)
    assert a.compare(swapped).reward == comparison.reward
    assert "Success of guard_0" in str(comparison)
    assert list(json.loads(comparison.to_json())["reward"]) == list(a.agents)


def test_a_repeated_seed_counts_once():
    comparison = scores([1, 3, 2, 7, 4], seeds=[0, 0, 0, 1, 2]).compare(scores([0, 1, 1]))
    assert_as_scipy(comparison.reward, [2, 7, 4], [0, 1, 1])
    assert comparison.num_seeds == 3 and "A repeats seeds" in comparison.notes[0]


def test_early_finishers_of_an_incomplete_run_are_left_out():
    whole = scores([1, 2, 4, 8])
    partial = dataclasses.replace(whole, columns={name: column[[0, 1, 3]] for name, column in whole.columns.items()})
    comparison = partial.compare(whole)
    assert comparison.num_seeds == 2 and "A is incomplete" in comparison.notes[0]


@pytest.mark.parametrize(
    ("rewards", "note"), [([5], "one shared seed"), ([1, math.nan, 2], "not finite"), ([1, math.inf], "not finite")]
)
def test_no_interval_is_made_up(rewards, note):
    comparison = scores(rewards).compare(scores([0] * len(rewards)))
    assert math.isnan(comparison.reward.low) and not comparison.reward.significant and note in comparison.notes[0]
    assert "no interval" in str(comparison)
    assert json.loads(comparison.to_json(), parse_constant=pytest.fail)["reward"]["high"] == "NaN"


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"params": {"gravity": 2}}, "gravity is the default in A and 2 in B"),
        ({"max_episode_steps": 1}, "max_episode_steps is 100,000 in A and 1 in B"),
        ({"workflow_edition": "2030.01"}, "2030.01 in B"),
    ],
)
def test_different_tasks_get_a_warning_and_a_note(changes, note):
    with pytest.warns(UserWarning, match=note):
        assert note in str(scores([1, 2]).compare(scores([1, 2], **changes)))


def test_a_cap_that_no_episode_reached_and_unknown_parameters():
    assert scores([1, 2]).compare(scores([1, 2], max_episode_steps=2)).notes == ()
    assert "B does not record its parameters" in str(scores([1, 2]).compare(scores([1, 2], params=None)))


def test_what_cannot_be_paired_is_refused():
    a = scores([1, 2])
    for other, message in (
        (scores([1, 2], seeds=[5, 6]), "share no seed"),
        (run(idle, Counter, episodes=0), "share no seed"),
        (scores([1, 2], env="Other"), "different environments"),
        (scores([[1], [2]], agents=("solo",)), "same agents"),
    ):
        with pytest.raises(ValueError, match=message):
            a.compare(other)
    with pytest.raises(ValueError, match="confidence must be"):
        a.compare(a, confidence=95)
    with pytest.raises(TypeError, match="RunResult"):
        a.compare("b.json")
    assert "Other in B" in a.compare(scores([1, 2], env="Other"), any_env=True).notes[0]


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    a, b = scores([1, 2, 4], model="\x1b[2J"), scores([0, 0, 1])
    a.save("a.json"), b.save("b.csv"), scores([1], env="Other").save("other.json")
    (tmp_path / "book.csv").write_bytes(b"PK\x03\x04\xff")
    assert main(["compare", "a.json", "b.csv"]) == 0
    assert capsys.readouterr().out == f"{a.compare(b)}\n" and "\x1b" not in f"{a}{a.compare(b)}"
    assert main(["compare", "a.json", "b.csv", "--json", "--confidence", "0.5"]) == 0
    assert json.loads(capsys.readouterr().out)["reward"]["low"] == a.compare(b, confidence=0.5).reward.low
    for arguments, message in (
        ("other.json", "--any-env"),
        ("absent.json", "absent.json"),
        ("book.csv", "save as CSV"),
        ("b.csv --confidence nan", "confidence must be"),
    ):
        assert main(["compare", "a.json", *arguments.split()]) == 2
        assert message in capsys.readouterr().err
