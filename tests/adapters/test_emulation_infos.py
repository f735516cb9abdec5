"""An emulated batch's infos keep their values, and belong to the caller."""

import collections
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from python_envs import Musical, scripted

import operant
from operant.adapters.internal import split_infos

pytestmark = pytest.mark.parametrize("workers", [0, 2])


def test_what_the_caller_holds_is_never_rewritten(workers):
    def report(env):
        if not env.steps:
            env.cells, env.log, env.records = np.zeros(1), [], np.zeros(1, [("x", int)])
            boxed = np.empty(1, object)
            boxed[0] = env.log
            env.info = {
                "queue": collections.deque([env.cells], 3),
                "seen": set(),
                "thing": SimpleNamespace(log=env.log),
                "boxed": [boxed],
                "record": env.records[0],
                "counts": [collections.Counter()],
                "bytes": bytearray(1),
            }
        env.cells += 1
        env.records["x"] += 1
        env.log.append(env.steps)
        env.info["seen"].add(env.steps)
        env.info["counts"][0]["steps"] += 1
        env.info["bytes"][0] += 1
        return {"info": env.info}

    envs = scripted(report, 2, workers)
    info = envs.step([1, 1])[4]
    envs.step([1, 1])
    held = split_infos(info, 2)[1]
    assert held["queue"][0] == 1 and held["queue"].maxlen == 3 and held["seen"] == {0} and held["record"]["x"] == 1
    assert held["thing"].log == held["boxed"][0][0] == [0] and held["bytes"] == b"\1"
    assert held["counts"][0].most_common() == [("steps", 1)]
    envs.close()


def test_a_view_keeps_what_it_showed(workers):
    stock, memory = {"wood": [1]}, bytearray(b"a")

    def report(env):
        if env.steps:
            stock["wood"].append(2)
            stock["iron"], memory[0] = [], 0
        views = {"keys": stock.keys(), "values": stock.values(), "items": stock.items(), "memory": memoryview(memory)}
        return {"info": views}

    envs = scripted(report, 2, workers)
    info = envs.step([1, 0])[4]
    envs.step([1, 0])
    held = {key: list(view) for key, view in split_infos(info, 2)[0].items()}
    assert held == {"keys": ["wood"], "values": [[1]], "items": [("wood", [1])], "memory": [ord("a")]}
    envs.close()


@pytest.mark.slow
def test_a_tensor_is_copied_even_if_it_has_a_history(workers):
    torch = pytest.importorskip("torch")
    total = torch.zeros(1)

    def report(env):
        return {"info": {"total": total.add_(1), "loss": [torch.ones(1, requires_grad=True) * 2]}}

    envs = scripted(report, 2, workers)
    info = envs.step([1, 0])[4]
    envs.step([1, 0])
    assert info["total"][0].item() == 1 and info["loss"][0][0].item() == 2
    envs.close()


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@pytest.mark.slow
@pytest.mark.parametrize("make", [threading.Lock, Unloadable])
def test_a_value_that_cannot_be_pickled_is_all_that_is_lost(make, workers):
    envs = scripted(lambda env: {"terminated": True, "info": {"ok": 1, "in": {"odd": make(), "ok": 2}}}, 4, workers)
    if workers:
        with pytest.raises(operant.StepError, match=r"environment 1 .* info\['in'\]\['odd'\] cannot leave") as caught:
            envs.step([0, 1, 0, 0])
        assert caught.value.worlds == (1,)
    _, rewards, terminated, _, info = caught.value.result if workers else envs.step([0, 1, 0, 0])
    final = info["final_info"]
    assert rewards.all() and terminated[1] and final["ok"][1] == 1 and final["in"]["ok"][1] == 2
    assert ("odd" in final["in"]) == (not workers) and envs.step([0] * 4)[1].all()
    envs.close()


def test_an_info_may_hold_itself(workers):
    def report(env):
        info = {"n": 3}
        return {"info": info | {"graph": info.update(left=info, right=info) or info}}

    envs = scripted(report, 2, workers)
    node = split_infos(envs.step([1, 0])[4], 2)[0]["graph"]
    for side in ["left", "right"] * 50:
        node = node[side]
    assert node["n"] == 3 and node["left"] is node
    envs.close()


@pytest.mark.slow
def test_an_entry_that_is_too_deep_is_named_and_left_out(workers):
    def report(env):
        deep = []
        for _ in range(100_000):
            deep = [deep]
        return {"info": {"deep": deep, "ok": 1}}

    envs = scripted(report, 2, workers)
    with pytest.raises(operant.StepError, match=r"info\['deep'\] cannot be copied") as caught:
        envs.step([1, 0])
    assert caught.value.result[1].all() and caught.value.result[4]["ok"][0] == 1
    envs.close()


def test_an_environments_key_never_displaces_the_batchs_own(workers):
    own = {"final_obs": "a", "_final_obs": "b", "final_info": "c", "env_id": "d"}
    envs = scripted(lambda env: {"info": own}, 2, workers)
    envs.send([1, 0])
    info = envs.recv(2)[4]
    assert info["env_id"].tolist() == [0, 1] and info["_final_obs"].tolist() == [False, False]
    assert "final_info" not in info and {key: info[f"{key}_"][0] for key in ("final_info", "env_id")} == {
        "final_info": "c",
        "env_id": "d",
    }
    del info["env_id"], info["final_obs"]
    assert split_infos(info, 2) == [own, {}]
    envs.close()


class Chatty(Musical):
    def reset(self, seed=None, options=None):
        return super().reset()[0], {"zoe": {"x": 1, "_x": 2}, "agent_mask": "mine", "common": {"round": 0}}


def test_a_games_whole_info_reaches_its_parallel_env(workers):
    game = operant.parallel_env(Chatty, workers=min(workers, 1))
    assert game.reset()[1] == Chatty().reset()[1] | {"max": {}, "ada": {}}
    game.close()
