"""What each release stored still opens, and goes on exactly as it did in that release."""

import io
import json
import pickle
import sys
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

from released.record import read
from released.samples import SAMPLES, engine_of
from released.uses import differences, outline

ARCHIVES = {path.name.removesuffix(".tar.xz"): read(path) for path in Path(__file__).parent.glob("archives/*.tar.xz")}


def stored(suffix, wanted=lambda sample: True):
    """The releases and samples that have such a file. Bytecode opens only in the Python that wrote it."""
    found = [
        (release, name)
        for release, files in sorted(ARCHIVES.items())
        for name in (file.removesuffix(suffix) for file in files if file.endswith(suffix))
        if wanted(SAMPLES[name])
        if not SAMPLES[name].by_value or files["python"].decode() == sys.implementation.cache_tag
    ]
    assert found
    return pytest.mark.parametrize(("release", "name"), found)


def assert_as_released(thing, release, name):
    expected = json.loads(ARCHIVES[release][f"{name}.json"])
    assert list(differences(SAMPLES[name].use(thing), expected, resolve_name)) == []


@pytest.mark.slow
@stored(".pickle")
def test_a_stored_pickle_continues(release, name):
    assert_as_released(pickle.loads(ARCHIVES[release][f"{name}.pickle"]), release, name)


@pytest.mark.slow
@stored(".pickle")
def test_a_stored_pickle_can_be_stored_again(release, name):
    thing = pickle.loads(ARCHIVES[release][f"{name}.pickle"])
    assert_as_released(pickle.loads(SAMPLES[name].dumps(thing)), release, name)


@pytest.mark.slow
@stored(".npz")
def test_a_stored_snapshot_continues(release, name):
    thing = SAMPLES[name].make()
    with np.load(io.BytesIO(ARCHIVES[release][f"{name}.npz"])) as snapshot:
        engine_of(thing).set_state(snapshot)
    assert_as_released(thing, release, name)


@pytest.mark.slow
@stored(".pickle", lambda sample: sample.repeats)
def test_the_same_calls_give_the_same_results(release, name):
    assert_as_released(SAMPLES[name].build(), release, name)


@pytest.mark.parametrize("release", ARCHIVES)
def test_every_public_class_and_function_is_found_from_a_pickle(release):
    things = pickle.loads(ARCHIVES[release]["names"])
    assert [name for name, thing in things.items() if thing is not resolve_name(name)] == []


@pytest.mark.parametrize(
    "changed",
    [
        {"a": [np.float32([0.0]), 0.1]},
        {"a": [np.float64([-0.0]), 0.1]},
        {"a": [np.float32([-0.0]), np.nextafter(0.1, 1)]},
        {"a": [np.float32([-0.0])]},
        {"b": [np.float32([-0.0]), 0.1]},
    ],
)
def test_the_comparison_sees_one_bit(changed):
    original = {"a": [np.float32([-0.0]), 0.1]}
    assert not list(differences(original, outline(original, {}), resolve_name))
    assert list(differences(changed, outline(original, {}), resolve_name))
