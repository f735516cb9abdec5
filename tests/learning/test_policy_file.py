import contextlib
import copy
import json
import os
import pickle
import random
import stat
import sys
import tracemalloc

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from operant import ArgumentError, ConfigError, Policy
from operant._utils.spaces import space_tree
from operant._utils.trees import paths
from operant.learning import NotFiniteError

from policy_cases import CASES, VECTOR, inputs_for, minigrid_play, random_policy
from support import ROOT, assert_same, named_in

DATA = ROOT / "tests/data"
RICH, RICHER = "agents and categories", "memory and all else"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.safetensors"


def described(space):
    """All that a space consists of. Gymnasium's equality is approximate, and ignores the order of keys."""
    names = "dtype", "shape", "low", "high", "bounded_below", "bounded_above", "n", "nvec", "start", "max_length"
    return [
        (repr(place), type(leaf).__name__, [repr(np.asarray(getattr(leaf, name, None)).tolist()) for name in names])
        for place, leaf in paths(space_tree(space))
    ]


def assert_same_policy(a, b):
    for name in "observation_space", "action_space":
        assert getattr(a, name) == getattr(b, name) and described(getattr(a, name)) == described(getattr(b, name))
    assert (a.hidden, a.activation, a.agents, a.trained_on) == (b.hidden, b.activation, b.agents, b.trained_on)
    assert (a.memory, a._architecture.inputs.treatment) == (b.memory, b._architecture.inputs.treatment)
    assert_same([a.parameters, a.statistics], [b.parameters, b.statistics])
    observations, mask, agent = inputs_for(a, 9, masked=True)
    assert_same(a.sample(observations, 0, mask, agent=agent), b.sample(observations, 0, mask, agent=agent))


def contents(path):
    with safetensors.safe_open(path, "np") as file:
        return safetensors.numpy.load_file(path), json.loads(file.metadata()["operant"])


def rewrite(path, tensors, entry):
    path.write_bytes(safetensors.numpy.save(tensors, {"operant": json.dumps(entry)}))


def assert_refused(path, cause, *spaces):
    with pytest.raises(ConfigError, match=cause) as caught:
        Policy.load(path, *spaces)
    assert str(path) in str(caught.value) and str(caught.value).isprintable()


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_policy_survives_its_file_and_gives_the_same_bytes_again(case, path):
    policy = random_policy(case)
    policy.trained_on = {"env": "naïve\n\ud800", "settings": {"hidden": [3, 4], "rate": 1e-3, "preset": None}}
    policy.save(path)
    first, loaded = path.read_bytes(), Policy.load(str(path), policy.observation_space, policy.action_space)
    assert_same_policy(policy, loaded)
    loaded.save(path)
    assert path.read_bytes() == first and os.listdir(path.parent) == [path.name]


def test_a_policy_that_was_trained_on_minigrid_survives_its_file(path):
    policy, rollout = minigrid_play()
    policy.save(path)
    loaded = Policy.load(path, policy.observation_space, policy.action_space)
    assert_same(loaded.value(rollout.observations[0], state=rollout.initial_state), rollout.values[0])


@pytest.mark.parametrize(("case", "version"), [(RICH, 1), ("memory", 2), ("seen", 2), ("declared by choice", 2)])
def test_a_file_has_the_oldest_version_that_can_hold_it(case, version, path):
    random_policy(case).save(path)
    tensors, entry = contents(path)
    assert entry["version"] == version
    assert ("memory" in entry["header"] or "input_kinds" in tensors) == (version == 2)


@pytest.mark.parametrize(
    "space",
    [
        Box(np.array([-np.inf, 0.1, -0.0]), np.array([1 / 3, np.inf, 5e-324]), dtype=np.float64),
        Box(-np.inf, np.inf, (2,), np.int32),
        Box(0, np.inf, (2,), np.int16),
        Box(np.uint64([2**63 + 1]), np.uint64([2**64 - 1]), dtype=np.uint64),
        MultiDiscrete([2, 3], np.int8, start=[-1, 4]),
        MultiBinary([3]),
        Text(4, min_length=0, charset='"é\\'),
        Dict([("z", VECTOR), ("", Tuple([Dict(), Discrete(1)])), ("1", Discrete(2)), ("a", Dict({1: Discrete(2)}))]),
    ],
    ids=str,
)
def test_spaces_come_back_exactly(space, path):
    Policy(space, Discrete(2), ()).save(path)
    loaded = Policy.load(path).observation_space
    assert loaded == space and described(loaded) == described(space)


def test_the_bounds_of_an_image_stay_out_of_the_header(path):
    high = np.random.default_rng(0).integers(100, 255, (84, 84, 4), np.uint8)
    Policy(Box(0, high, dtype=np.uint8), Discrete(2), ()).save(path)
    assert int.from_bytes(path.read_bytes()[:8], "little") < 2000
    assert_same(Policy.load(path).observation_space.high, high)


def test_the_file_has_normal_permissions_and_a_link_to_it_is_followed(path):
    (plain := path.with_name("plain")).touch()
    (link := path.with_name("link")).symlink_to(path)
    random_policy("linear").save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == stat.S_IMODE(plain.stat().st_mode)


def itself():
    looped = {}
    looped["self"] = looped
    return looped


@pytest.mark.parametrize(
    ("part", "name", "value", "error", "message"),
    [
        ("parameters", "value.bias", np.nan, NotFiniteError, r"value.bias'\]\[0\] is nan"),
        ("statistics", "input_mean", np.inf, NotFiniteError, "input_mean"),
        ("statistics", "input_deviation", 0, ConfigError, "input_deviation.*above 0"),
        ("trained_on", "score", np.nan, ConfigError, "plain JSON"),
        ("trained_on", "space", VECTOR, ConfigError, "plain JSON.*Box"),
        ("trained_on", "loop", itself(), ConfigError, "contain itself"),
        pytest.param("trained_on", "notes", "x" * 2**22, ConfigError, "may have 4,194,304 bytes", id="long"),
    ],
)
def test_what_could_not_be_loaded_is_not_saved(part, name, value, error, message, path):
    policy = random_policy("linear")
    policy.save(path)
    before = path.read_bytes()
    getattr(policy, part)[name] = value
    with pytest.raises(error, match=message):
        policy.save(path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_a_key_that_json_would_change_is_not_saved(path):
    with pytest.raises(ConfigError, match=r"keys of observation_space must be strings or integers.*\(1, 2\)"):
        Policy(Dict({(1, 2): VECTOR}), Discrete(2)).save(path)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_a_folder_or_a_pipe_is_neither_read_nor_replaced(make, path):
    make(path)
    assert_refused(path, "not a regular file")
    with pytest.raises(ConfigError, match="not a regular file"):
        random_policy("linear").save(path)
    assert not path.is_file()


def test_a_bad_path_is_named(path):
    for call in Policy.load, random_policy("linear").save:
        with pytest.raises(FileNotFoundError, match="policy.safetensors/missing"):
            call(path / "missing")
        with pytest.raises(ConfigError, match="path must be a string or a Path, but is 0"):
            call(0)


def test_a_file_that_is_cut_off_anywhere_is_refused(path):
    Policy(Discrete(2), Discrete(2), ()).save(path)
    for size in reversed([*range(10), *range(10, path.stat().st_size, 7)]):
        os.truncate(path, size)
        assert_refused(path, "cut off" if size else "empty")


def framed(header):
    return len(header).to_bytes(8, "little") + header


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pickle.dumps(print), "not a safetensors file"),
        (b"PK\3\4" + bytes(100), "not a safetensors file"),
        (safetensors.numpy.save({"weight": np.ones(3)}), "Operant did not write"),
        (safetensors.numpy.save({"a": np.ones(1)}, {"operant": "[]"}), "header must be a dict"),
        (safetensors.numpy.save({"a": np.ones(1)}, {"operant": "[" * 100_000}), "damaged"),
        (safetensors.numpy.save({"a": np.ones(1)}, {"operant": "9" * 100_000}), "damaged"),
        (safetensors.numpy.save({"a": np.ones(1)}, {"operant": "[1e999]"}), "not a finite number"),
        (framed(b'{"\xff": 1}'), "damaged"),
        ((2**62).to_bytes(8, "little") + b"{}", "limit is 4,194,304"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_refused(data, cause, path):
    path.write_bytes(data)
    assert_refused(path, cause)


def test_a_tensor_of_a_type_that_numpy_lacks_is_refused(path):
    Policy(Box(0, 1, (1,), np.float16), Discrete(2), ()).save(path)
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    path.write_bytes(framed(data[8:end].replace(b'"F16"', b'"BF16"')) + data[end:])
    assert_refused(path, "BF16")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("action.bias", np.float32([0, np.nan, 0]), r"action.bias'\]\[1\] is nan"),
        ("statistics.value_mean", np.array(np.inf), "value_mean.*finite"),
        ("statistics.action_scale", np.array([1.0, -1, 1]), "action_scale.*above 0"),
        ("action.bias", np.zeros(3), "action.bias must be float32 of shape .3,., but is float64"),
        ("action.bias", np.zeros((), np.float32), r"action.bias must be .* but is float32 of shape \(\)"),
        ("embedding", None, "embedding is missing"),
        ("action_space.low", None, "action_space.low is missing"),
        ("action_space.low", np.float32([0, 11, 0]), "action_space is not a valid Box"),
        ("action_space.low", np.float32([0, np.nan, 0]), "action_space is not a valid Box"),
        ("action_space.low", np.zeros(3), "low is float64"),
        ("observation_space.1.0.n", np.array(0), "not a valid Discrete"),
        ("observation_space.1.0.n", np.array(2**40), "at most 268,435,456 weights"),
        ("\x1b[2J", np.zeros(1), "unknown tensor"),
    ],
)
def test_a_wrong_tensor_is_refused(name, tensor, cause, path):
    random_policy(RICH).save(path)
    tensors, entry = contents(path)
    tensors[name] = tensor
    rewrite(path, {key: value for key, value in tensors.items() if value is not None}, entry)
    assert_refused(path, cause)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("version", 3, "format version 3, and this Operant reads up to 2"),
        ("version", True, "format version must be an integer"),
        ("kind", "checkpoint", "its kind is 'checkpoint'"),
        ("hidden", [65536] * 32, "at most 268,435,456 weights"),
        ("hidden", [16000, 16000], "layers.0.weight must be"),
        ("activation", "os.system", "unknown activation"),
        ("agents", ["a", "a", "b"], "distinct"),
        ("agents", {"a": 1}, "agents must be a list"),
        ("trained_on", [], "trained_on must be a dict"),
        ("memory", 3, "memory must be True or False"),
        ("attention", 3, "unknown entry 'attention'"),
        ("observation_space", {"type": "Graph"}, "unknown type of observation_space 'Graph'"),
        ("observation_space", {"type": "MultiBinary", "n": [10**6, 10**6]}, "spaces have 1,000,000,000,003 values"),
        ("observation_space", {"type": "MultiBinary", "n": [2**62] * 1000}, "n must be"),
        ("observation_space", {"type": "Text", "min_length": 0, "max_length": 2**28, "characters": "a"}, "spaces have"),
        ("observation_space", {"type": "Dict", "keys": ["a"], "spaces": []}, "0 different names"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_header_is_refused_before_much_is_allocated(key, value, cause, path):
    random_policy(RICH).save(path)
    tensors, entry = contents(path)
    (entry if key in entry else entry["header"])[key] = value
    rewrite(path, tensors, entry)
    assert peak_bytes(assert_refused, path, cause) < 2**24


def with_item(place, value):
    def change(tensor):
        tensor = tensor.copy()
        tensor[place] = value
        return tensor

    return change


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("input_kinds", with_item(0, 4), "its input_kinds do not suit"),
        ("input_kinds", with_item(73, 2), "its input_kinds do not suit"),  # a float
        ("input_kinds", with_item(0, 0), "layers.0.weight must be"),
        ("input_kinds", lambda kinds: kinds[1:], "its input_kinds do not suit"),
        ("input_kinds", lambda kinds: kinds[:0], "its input_kinds do not suit"),
        ("input_kinds", lambda kinds: kinds[None], "input_kinds must be a vector of uint8"),
        ("input_kinds", lambda kinds: kinds.astype(np.int64), "input_kinds must be a vector of uint8"),
        ("input_kinds", lambda kinds: None, "layers.0.weight must be"),
        ("observation_space.0.high", lambda high: high + 1, "embedding must be"),
        ("memory.bias", lambda bias: None, "memory.bias is missing"),
        ("memory.weight", lambda weight: weight[:19], r"memory.weight must be float32 of shape \(38, 19\)"),
        ("memory.weight", with_item((0, 0), np.inf), "memory.weight.*finite"),
        ("statistics.usual_values", lambda usual: usual[1:], "usual_values must be"),
        ("statistics.usual_values", with_item(0, 0.5), r"usual_values'\]\[0\] is 0.5"),
        ("statistics.usual_values", with_item(0, 300), "is 300, but must fit its byte"),
        ("statistics.usual_values", with_item(0, np.nan), "usual_values.*finite"),
        ("statistics.usual_values", with_item(-3, 2.0**60), "usual_values.*must be an integer from"),
        ("statistics.category_cells", with_item(0, 80), r"category_cells'\]\[0\] is 80"),
        ("statistics.category_cells", with_item(0, -2), r"category_cells'\]\[0\] is -2"),
        ("statistics.category_cells", with_item(..., 0), "must not repeat"),
        ("statistics.category_cells", lambda cells: None, "embedding must be"),
        ("statistics.category_cells", lambda cells: cells.reshape(2, -1), "category_cells must be"),
        ("statistics.category_cells", lambda cells: np.zeros(2**21, bool), "vocabulary has 2,097,152 entries"),
        ("statistics.category_values", with_item(..., 1), "must not repeat"),
        ("statistics.category_values", with_item(0, 1e300), "category_values.*must be an integer from"),
        ("statistics.category_values", lambda values: values[1:], "category_values must be"),
    ],
)
def test_a_damaged_memory_or_vocabulary_is_refused_before_much_is_allocated(name, change, cause, path):
    random_policy(RICHER).save(path)
    tensors, entry = contents(path)
    tensors[name] = change(tensors[name])
    rewrite(path, {key: value for key, value in tensors.items() if value is not None}, entry)
    assert peak_bytes(assert_refused, path, cause) < 2**24


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("size", "cause"), [(2**27, "too long"), (2**31 + 1, "and the limit is")])
def test_an_oversized_file_is_refused_unread(size, cause, path):
    random_policy("linear").save(path)
    os.truncate(path, size)
    assert peak_bytes(assert_refused, path, cause) < 2**24


def test_a_policy_for_other_spaces_is_refused(path):
    choices = [("a", Discrete(2)), ("b", Discrete(3))]
    Policy(VECTOR, Dict(choices)).save(path)
    Policy.load(path, Box(-9, 9, (5,)))
    assert_refused(path, r"observation space is Box.*\(5,\).*, not Box.*\(4,\)", Box(-3, 3, (4,)))
    assert_refused(path, r"action space is Dict.*, not Discrete\(5\)", VECTOR, Discrete(5))
    assert_refused(path, "action space", None, Dict(choices[::-1]))


def places(value):
    """Each container in some JSON, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.slow
@pytest.mark.parametrize("case", [RICH, RICHER])
def test_a_damaged_file_either_loads_and_acts_or_is_refused(case, path):
    junk = [None, True, -1, 0, 2, 2**70, 0.5, "", "Box", "Tuple", "\x1b", [], [[]], [0], ["a", 1], {}, {"type": "Box"}]
    rng, refused = random.Random(0), 0
    random_policy(case).save(path)
    data, (tensors, entry) = path.read_bytes(), contents(path)
    observations = inputs_for(random_policy(case), 2)[0]
    for trial in range(300):
        if trial % 3 == 0:
            damaged = bytearray(data)
            damaged[rng.randrange(len(data))] = rng.choice([rng.randrange(256), *b'0189,-"'])
            path.write_bytes(damaged)
        elif trial % 3 == 1:
            container, key = rng.choice(list(places(changed := copy.deepcopy(entry))))
            container[key] = rng.choice(junk)
            rewrite(path, tensors, changed)
        else:
            name = rng.choice(sorted(tensors))
            shape = rng.choice([tensors[name].shape, tensors[name].shape, (), (0,), (2, 1)])
            tensor = np.full(shape, rng.choice([-1, 0, 3, 2**31 - 1, -(2**63), 2**63 - 1]))
            rewrite(path, tensors | {name: tensor.astype(rng.choice([tensors[name].dtype, "?", "u8", "f4"]))}, entry)
        try:
            policy = Policy.load(path)
        except ConfigError as error:
            assert str(path) in str(error) and str(error).isprintable()
            refused += 1
        else:
            with contextlib.suppress(NotFiniteError, ArgumentError):  # it may overflow, or be for other spaces
                policy(observations, agent=0)
    assert 150 < refused < 295


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda policy: pickle.loads(pickle.dumps(policy))])
def test_a_copy_is_equal_and_independent(clone):
    policy = random_policy(RICH)
    policy.trained_on["settings"], policy.note = {"seed": 1}, "mine"
    other = clone(policy)
    assert_same_policy(policy, other)
    observations, _, agent = inputs_for(policy, 4)
    other.parameters["action.weight"][...] = other.trained_on["settings"]["seed"] = 0
    assert (other(observations, agent=agent) != policy(observations, agent=agent)).any()
    assert policy.trained_on == {"settings": {"seed": 1}} and other.note == "mine"


@pytest.mark.parametrize("case", [RICH, RICHER])
def test_a_pickle_names_only_the_public_class(case):
    names = named_in(pickle.dumps(random_policy(case)))
    assert {name for name in names if name.startswith("operant")} == {"operant.learning:Policy"}


@pytest.mark.parametrize("name", ["policy-v1.safetensors", "policy-v1.pickle"])
def test_what_format_1_stored_still_acts_the_same(name):
    policy = Policy.load(DATA / name) if name.endswith("safetensors") else pickle.loads((DATA / name).read_bytes())
    observations = {
        "where": np.array([[0.5, -0.25], [-1, 1]]),
        "parts": (np.array([-2, 1]), {7: np.array([[1, 0, 1], [0, 0, 1]])}, np.array([[[0, 1], [2, 300], [9, 3]]] * 2)),
        "image": np.arange(0, 240, 20).reshape(2, 2, 3),
    }
    assert policy.agents == ("zoe", "max", "ada") and policy.trained_on == {"env": "Sample-v0", "steps": 1000}
    expected = [[-0.7669784, 7.3853807, 0.6391665], [0.6671701, 9.942998, -0.8450003]]
    np.testing.assert_allclose(policy(observations, agent=[0, 2]), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["policy-v2.safetensors", "policy-v2.pickle"])
def test_what_format_2_stored_still_acts_the_same(name):
    """It has memory and agents, and its cells are a number, a declared category, a seen one, and both."""
    policy = Policy.load(DATA / name) if name.endswith("safetensors") else pickle.loads((DATA / name).read_bytes())
    assert policy.memory and policy.trained_on == {"env": "Sample-v0", "steps": 1000}
    _, state = policy([[1, -3, 0, 3], [-2, 0, 2, -1]], agent=[0, 2])
    actions, _ = policy([[0, 2, -3, -2], [3, 1, 1, 0]], agent=[0, 2], state=state)
    expected = [[2.0, 4.648946, 0.333659], [0.561028, 10.0, -0.086775]]
    np.testing.assert_allclose(actions, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("library", "call", "remedy"),
    [
        ("torch", lambda policy: policy.to_torch(), "pip install torch"),
        ("torch", lambda policy: policy.update_from_torch(None), "pip install torch"),
        ("torch", lambda policy: Policy.from_torch(None, VECTOR, VECTOR), "pip install torch"),
        ("onnx", lambda policy: policy.to_onnx("unused.onnx"), r"operant-engine\[onnx\]"),
    ],
)
def test_an_export_says_what_to_install(library, call, remedy, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=remedy):
        call(random_policy("linear"))
