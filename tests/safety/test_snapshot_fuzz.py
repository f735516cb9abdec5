"""A damaged snapshot is refused with nothing changed, or else it is one from which the worlds can go on."""

import io
import random
import zipfile

import numpy as np
import pytest

import operant
from operant.cli._options import make_any

from support import ONE_OF_EACH, assert_same, random_actions

EXTREMES = [0, 1, -1, 2**31 - 1, -(2**31), 2**62, 2**63 - 1, -(2**63), 1e30, -1e300, np.inf, np.nan]
JUNK = [None, "x", b"x", 1.5, True, [], {}, object(), np.array(["x"]), np.array(None), np.zeros((0, 3))]


def damage(state, rng):
    key = rng.choice(list(state))
    array, kind = np.array(state[key]), rng.randrange(10)
    if kind == 0:
        del state[key]
    elif kind == 1:
        state[rng.choice([key, f"{key}x", 7])] = rng.choice(JUNK)
    elif kind == 2 or array.dtype.kind not in "iuf" or not array.size:
        state[key] = rng.choice([array[None], array.ravel()[1:], array.tolist(), np.ma.masked_all_like(array)])
    elif kind < 6:
        flat = array.reshape(-1).view(np.uint8)
        flat[rng.randrange(flat.size)] ^= 1 << rng.randrange(8)
        state[key] = array
    else:
        with np.errstate(all="ignore"):
            array.flat[rng.randrange(array.size)] = np.array(rng.choice(EXTREMES)).astype(array.dtype)
        state[key] = array


@pytest.mark.slow
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_damaged_values(name):
    envs, rng = make_any(name, 3, seed=0), random.Random(name)
    envs.reset()
    actions = random_actions(envs.single_action_space, 3, 3)
    envs.step(actions[0])
    good, refused = envs.engine.get_state(), 0
    for _ in range(400):
        state = dict(good)
        damage(state, rng)
        try:
            envs.engine.set_state(state)
        except (operant.ArgumentError, operant.ConfigError):  # the second is a kernel's `check_params`
            assert_same(envs.engine.get_state(), good)
            refused += 1
            continue
        try:
            for batch in actions:
                envs.step(batch)
        except operant.StepError:  # a fair answer to a state that is not finite
            pass
        envs.engine.set_state(good)
    assert 100 < refused < 390


def test_an_archive_whose_array_claims_to_be_enormous():
    engine = operant.BatchedEngine.from_env("CartPole-v1", 3)
    before, file = engine.get_state(), io.BytesIO()
    np.savez(file, **{key: value for key, value in before.items() if key != "field/x"})
    with zipfile.ZipFile(file, "a") as archive, archive.open("field/x.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(entry, {"descr": "<f4", "fortran_order": False, "shape": (2**50,)})
    file.seek(0)
    with pytest.raises(operant.ArgumentError, match="field/x cannot be read"):
        engine.set_state(np.load(file))
    assert_same(engine.get_state(), before)


@pytest.mark.slow
def test_damaged_archives():
    engine, rng = operant.BatchedEngine.from_env("CartPole-v1", 3, seed=0), random.Random(0)
    before, file, refused = engine.get_state(), io.BytesIO(), 0
    np.savez_compressed(file, **before)
    entries = file.getvalue().index(b"PK\x01\x02")  # np.load itself reads the index that follows them
    for _ in range(300):
        data = bytearray(file.getvalue())
        data[rng.randrange(4, entries)] ^= 1 << rng.randrange(8)
        try:
            engine.set_state(np.load(io.BytesIO(data)))
        except operant.ArgumentError:
            refused += 1
        assert_same(engine.get_state(), before)
    assert refused > 150
