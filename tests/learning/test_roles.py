"""Named policies and fixed opponents."""

import copy
import json
import pickle
import shutil

import numpy as np
import pytest
from learning.small_runs import UPDATE, Unequal, assert_same_policy, assert_same_run, contents, stop_at, train
from policies import scrambled
from python_envs import Musical
from scipy import stats

import operant
from operant import ConfigError, Policy, RandomModel, RunOptions
from operant.board._games import TicTacToe
from operant.cli import main
from operant.learning._files.tensor_file import read_tensors, write_tensors
from operant.learning._run import checkpoint as _checkpoint
from operant.learning.internal import RandomPlay, load_lineup, make_player, policies_for

from support import ROOT, assert_same

SPREAD, PUSH, TIC_TAC_TOE = "MPE-SimpleSpread-v4", "MPE-SimplePush-v3", "TicTacToe-v3"
TEAM = {"agent_0": "ends", "agent_2": "ends"}


class Numbered(Musical):
    possible_agents = [5, 0, 7]


def policy_for(env, agent, **keywords):
    envs = operant.make_multi(env)
    return scrambled(envs.single_observation_space[agent], envs.single_action_space[agent], (6,), **keywords)


def test_agents_with_one_name_share_a_policy_and_the_rest_share_by_spaces(tmp_path):
    states = []
    result = train(SPREAD, params={"N": 5}, policies=TEAM | {"agent_4": 1}, output=tmp_path, callback=states.append)
    ends, rest, alone = ("agent_0", "agent_2"), ("agent_1", "agent_3"), ()
    for held in result, states[-1], pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
        assert [policy.agents for policy in held.policies.values()] == [ends, rest, ends, rest, alone]
        assert held.policies["ends"] is held.policies["agent_2"] is held.policy["agent_0"]
        assert held.policies[1] is held.policies["agent_4"]
        with pytest.raises(KeyError):
            held.policies["middle"]
    assert b"learning._" not in pickle.dumps(result)
    for name, agent in ("ends", "agent_0"), ("agent_1", "agent_3"), ("1", "agent_4"):
        assert_same_policy(Policy.load(tmp_path / f"policy-{name}.safetensors"), result.policies[agent])
    assert operant.run(result.policies, SPREAD, RunOptions(episodes=2), params={"N": 5}).num_episodes == 2


@pytest.mark.parametrize(("env", "agents"), [("CartPole-v1", ["agent_0"]), (Numbered, [5, 0, 7])])
def test_the_only_policy_is_also_there_by_agent_even_in_an_older_pickle(env, agents):
    result = train(env)
    assert result.policies == dict.fromkeys(agents, result.policy)
    del vars(result)["policies"]
    opened = pickle.loads(pickle.dumps(result))
    assert opened.policies == dict.fromkeys(agents, opened.policy)


def test_the_settings_of_an_older_pickle_gain_the_newer_ones():
    older = operant.learning.Settings(seed=3)
    for name in "self_play", "pool", "global_critic":
        del vars(older)[name]
    assert list(pickle.loads(pickle.dumps(older)).items()) == list(operant.learning.Settings(seed=3).items())


def test_an_opponent_plays_as_given_and_is_never_changed():
    ones = Policy(Musical().observation_space("max"), Musical().action_space("max"), ())
    ones.parameters["action.bias"] = [0, 50]
    before = copy.copy(ones)

    def meddle(state):
        assert_same_policy(ones, before)
        before.parameters["action.bias"] = ones.parameters["action.bias"] = [50, 0]

    result = train(Musical, opponents={"ada": ones, "max": RandomModel()}, steps=1000, callback=meddle)
    history = result.history
    assert (list(result.policies), result.policy.agents) == (["zoe"], ())
    assert history["mean_return/ada"].tolist() == [2 * (1 + 2)] * 6
    assert history["mean_return/max"].mean() == pytest.approx(1.5, abs=0.15)
    assert_same(history["mean_return"], history["mean_return/zoe"])


def test_random_play_is_uniform_in_a_box_and_draws_even_beside_greedy_policies():
    envs = operant.make_multi(PUSH, 500, seed=0, continuous_actions=True)
    envs.reset()
    actions = make_player(envs, dict.fromkeys(envs.agents, RandomPlay())).collect(4)["agent_0"].actions
    assert stats.kstest(actions.ravel(), "uniform").pvalue > 0.001
    games = operant.make_multi(TIC_TAC_TOE, 200, seed=0)
    games.reset()
    make_player(games, {"player_1": RandomPlay(), "player_2": policy_for(TIC_TAC_TOE, "player_2")}).play(1, greedy=True)
    assert set(games.engine.field("pieces")[:, 0].tolist()) == {1 << cell for cell in range(9)}


@pytest.mark.slow
def test_the_second_player_learns_to_avoid_losses_that_come_on_the_opponents_moves():
    """With no reward for a win, all that it can learn from arrives while it waits."""

    class OnlyLosses(TicTacToe):
        def after_step(self, live):
            np.minimum(self.view("reward"), 0, out=self.view("reward"))

    fixed = {"player_1": "random"}
    policy = operant.train(OnlyLosses, opponents=fixed, steps=600_000, horizon=16, global_critic=False).policy
    result = operant.run({"player_1": RandomModel(), "player_2": policy}, TIC_TAC_TOE, RunOptions(episodes=2000))
    assert (result.columns["reward"][:, 1] < 0).mean() < 0.08  # random play loses 58%


def test_an_id_of_one_sides_view_becomes_the_whole_game(tmp_path):
    game, fixed = "LadyBanditGuard-v1", {"guard_0": "random"}
    train(game, opponents=fixed, output=tmp_path, callback=stop_at(UPDATE))
    resumed = operant.train(game, resume=tmp_path)
    assert list(resumed.policies) == ["bandit_0"]
    assert_same_run(resumed, train(game, opponents=fixed))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policies": ["agent_0"]}, "policies must be a dict"),
        ({"policies": {"agent0": "a"}}, "policies has an unknown agent 'agent0'. Did you mean 'agent_0'"),
        ({"policies": {"agent_0": ""}}, r"policies\['agent_0'\] must be a name"),
        ({"policies": {"agent_0": None}}, "must be a name"),
        ({"policies": {"agent_0": policy_for(PUSH, "agent_0")}}, "pass it in opponents"),
        ({"policies": {0: "a", "0": "b"}}, "each agent once"),
        ({"policies": {"agent_0": "a", "adversary_0": "a"}}, "'adversary_0' and 'agent_0' share 'a', so their spaces"),
        ({"policies": {"agent_0": "a"}, "opponents": {"agent_0": "random"}}, "both policies and opponents"),
        ({"opponents": "random"}, "opponents must be a dict"),
        ({"opponents": {"adversary": "random"}}, "opponents has an unknown agent"),
        ({"opponents": {"agent_0": "radnom"}}, r"opponents\['agent_0'\] must be .* or 'random', but is 'radnom'"),
        ({"opponents": {"agent_0": "a\0b"}}, "must be an operant.Policy"),
        ({"opponents": {"agent_0": RandomModel}}, "must be an operant.Policy"),
        ({"opponents": {"agent_0": lambda seen: 0}}, "must be an operant.Policy"),
        ({"opponents": {"agent_0": __file__}}, "cannot play: cannot load .* not a safetensors file"),
        ({"opponents": {"agent_0": policy_for(PUSH, "adversary_0")}}, "cannot play: the policy's observation space"),
        ({"opponents": {"agent_0": policy_for(PUSH, "agent_0", agents=["a", "b"])}}, "is not for 'agent_0'"),
        ({"opponents": {"agent_0": "random", "adversary_0": "random"}}, "must leave an agent to train"),
    ],
)
def test_bad_roles_are_refused_and_leave_no_folder(tmp_path, arguments, message):
    with pytest.raises(ConfigError, match=message):
        train(PUSH, output=tmp_path / "run", **arguments)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def roles():
    fixed = {"agent_1": policy_for(SPREAD, "agent_1", memory=True)}
    return {"policies": {"agent_0": "first"}, "opponents": fixed, "steps": 12 * UPDATE}


@pytest.fixture
def stopped(tmp_path, roles):
    """Its opponent came from a file, which is gone."""
    roles["opponents"]["agent_1"].save(tmp_path / "file")
    from_file = roles | {"opponents": {"agent_1": tmp_path / "file"}}
    train(SPREAD, **from_file, output=tmp_path / "run", callback=stop_at(UPDATE))
    (tmp_path / "file").unlink()
    return tmp_path / "run"


def test_a_run_keeps_its_roles_and_they_may_be_repeated(stopped, roles):
    operant.train(SPREAD, resume=stopped, **roles, callback=lambda state: True)
    assert_same_run(operant.train(SPREAD, resume=stopped), train(SPREAD, **roles))
    record = json.loads((stopped / "settings.json").read_text())
    assert (record["policies"], list(record["opponents"])) == (roles["policies"], ["agent_1"])
    assert_same_policy(load_lineup(stopped)["agent_1"], roles["opponents"]["agent_1"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        {"policies": {}},
        {"policies": {"agent_0": "other"}},
        {"opponents": {"agent_1": "random"}},
        {"opponents": {"agent_1": policy_for(SPREAD, "agent_1")}},
    ],
)
def test_other_roles_conflict_with_a_run(stopped, arguments):
    before = contents(stopped)
    with pytest.raises(ConfigError, match=f"{next(iter(arguments))} is .* conflicts with the run's"):
        operant.train(SPREAD, resume=stopped, **arguments)
    assert contents(stopped) == before


def test_a_checkpoint_with_wrong_roles_is_refused(stopped):
    path = stopped / "checkpoint.safetensors"
    tensors, header = read_tensors(path, "checkpoint", 2)
    del header["sha256"]
    (stopped / "settings.json").unlink()
    wrong = [{name: value} for name in header["roles"] for value in (None, 3, [[1]], {"agent_9": "a"})]
    wrong += [{"opponents": [["agent_1", "random"]]}, {"sides": [[0], [1]]}, {"sides": [[0], [2], [2]]}]
    cases = [(tensors, header | {"roles": header["roles"] | change}) for change in wrong]
    cases += [(tensors | {"opponents/0/action.bias": np.full(5, np.nan, np.float32)}, header)]
    for changed, fields in cases:
        write_tensors(path, "checkpoint", 2, changed, fields | {"sha256": _checkpoint.checksum(changed, fields)})
        with pytest.raises(ConfigError, match=r"cannot (load|resume) .*run"):
            operant.train(SPREAD, resume=stopped)


def test_an_opponent_may_come_from_a_runs_folder(tmp_path):
    first, agent = train(Unequal, output=tmp_path), ".._up"
    assert_same_run(*(train(Unequal, opponents={agent: given}) for given in (tmp_path, first.policies[agent])))
    with pytest.raises(ConfigError, match="has policies only for"):
        train(Musical, opponents={"max": tmp_path})


def test_a_folder_with_opponents_plays_agents_whose_names_are_numbers(tmp_path):
    result = train(Numbered, opponents={0: "random"}, output=tmp_path)
    policies = policies_for(operant.emulate(Numbered, 1), load_lineup(tmp_path))
    assert list(policies) == [5, 0, 7]
    assert_same_policy(policies[7], result.policy)


@pytest.mark.slow
def test_the_commands_score_run_and_show_a_folder_with_its_opponents(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fixed = policy_for(TIC_TAC_TOE, "player_1")
    fixed.save("fixed")
    assert not main(f"train {TIC_TAC_TOE} --steps 1 -n 8 --opponent player_1=fixed -o out".split())
    match = {"player_1": fixed, "player_2": Policy.load("out/policy.safetensors")}
    outcome = operant.run(match, TIC_TAC_TOE, RunOptions(episodes=1)).columns["reward"][0, 1]
    out = capsys.readouterr().out
    assert f"\nplayer_2   {outcome:g} ± 0 " in out and "\nplayer_1" not in out
    assert "200 games against MCTS with 100 playouts" in out
    assert (tmp_path / "out/policy.gif").exists()
    assert not main(f"run out {TIC_TAC_TOE} --episodes 3".split())
    assert f"Reward of player_2  {outcome:g} ± 0 " in capsys.readouterr().out

    shutil.rmtree("out")
    train(PUSH, opponents={"agent_0": "random"}, output="out")
    assert not main(f"show {PUSH} --policy out --steps 2 -o a.gif".split())
    assert not main(f"run out {PUSH} --episodes 3".split())
    assert "agent_0: RandomModel" in capsys.readouterr().out


@pytest.mark.slow
def test_the_command_scores_allies_together_and_rivals_apart(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert not main(["train", f"{ROOT / 'tests/kernels/games.pyx'}:Relay", "--steps", "1", "-n", "8"])
    out = capsys.readouterr().out
    assert "Random play" in out and "against" not in out
    assert not main(f"train {TIC_TAC_TOE} --steps 1 -n 4".split())  # too few worlds for self-play
    assert "against random moves" in capsys.readouterr().out
