"""A config and a trajectory in one HDF5 file. h5py is imported only when one is written or read."""

from __future__ import annotations

import io
import math
import os
import stat
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from operant._utils import modules
from operant._utils.files import FilePath, check_writable, write_bytes
from operant._utils.machine import usable_memory
from operant._utils.validation import Instance, must_be
from operant.engine import ArgumentError, ConfigError, TooLargeError
from operant.orbital._api.config import ScenarioConfig
from operant.orbital._scenario.checks import Array, require
from operant.orbital._scenario.records import Trajectory
from operant.orbital._scenario.tree import _parts

if TYPE_CHECKING:
    import h5py

_SCHEMA_VERSION = "2"
_MAX_ENTRIES = 4096  # arrays and groups
_MAX_EXPANSION = 1032  # the most that gzip can shrink anything
_NUMERIC = "biufc"
_PATH = Instance(str, os.PathLike, wanted="a file's name")
_INSTALL = 'pip install "operant-engine[hdf5]"'


def save_run(path: FilePath, config: ScenarioConfig, trajectory: Trajectory) -> None:
    """Write a rollout and its config to an HDF5 file.

    It needs h5py: ``pip install "operant-engine[hdf5]"``. The file is described in
    docs/reference/formats.md#orbital-runs.

    Parameters
    ----------
    path : str or path
        The file to write. An existing one is replaced whole or not at all.
    config : ScenarioConfig
        The scenario. It is stored as JSON, so it may not hold a planner or a function of your own.
    trajectory : Trajectory
        One episode, or a batch. The policies' states are saved too, so they may hold only numbers.

    Examples
    --------
    >>> from operant import orbital
    >>> config = orbital.make_pursuit_evasion()
    >>> players = orbital.BySide(orbital.OrthogonalEvader(), orbital.LeadInterceptPursuer())
    >>> traj = orbital.rollout(orbital.OrbitalGymEnv(config), players, None, seed=range(8), n_steps=50)
    >>> orbital.save_run("run.h5", config, traj)
    >>> config, arrays = orbital.load_run("run.h5")
    >>> arrays["env_state.guards.rtn"].shape
    (8, 50, 1, 6)
    """
    modules.require("h5py", "orbital.save_run", _INSTALL)
    import h5py

    _PATH.check(path, "path", ArgumentError)
    require(config, (ScenarioConfig,), "config", ArgumentError)
    require(trajectory, (Trajectory,), "trajectory", ArgumentError)
    _check_fits(trajectory, config)
    text, arrays = config.to_json(), _named_arrays(trajectory)
    check_writable(path)
    contents = io.BytesIO()  # HDF5 does not recover from a full disk, so it never meets one
    with h5py.File(contents, "w") as file:
        file.attrs.update(config=text, schema_version=_SCHEMA_VERSION)
        group = file.create_group("trajectory")
        for name, array in arrays.items():
            group.create_dataset(name, data=array, compression="gzip" if array.ndim else None)
    write_bytes(path, contents.getvalue())


def _check_fits(trajectory: Trajectory, config: ScenarioConfig) -> None:
    for side, count in config.n_vehicles.items():
        found = np.shape(trajectory.env_state.fleet(side).relative)[-2:]
        if found != (wanted := (count, config.layout.dynamics_state_dim)):
            raise ArgumentError(
                f"trajectory must be a rollout of config, whose {side}s have states of shape {wanted}, but has {found}"
            )


def _leaves(node: Any, name: str) -> Iterator[tuple[str, Any]]:
    parts = _parts(node)
    if parts is None:
        if node is not None:
            yield name, node
        return
    for key, part in parts.items():
        if isinstance(node, tuple | list):
            key = node._fields[key] if hasattr(node, "_fields") else f"[{key}]"
        yield from _leaves(part, f"{name}.{key}" if name else key)


def _named_arrays(trajectory: Trajectory) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, leaf in _leaves(trajectory.replace(controlled_side=None), ""):  # the config has the side
        if name in arrays or "/" in name or not name.isprintable():
            raise ArgumentError(f"{name!r:.200} cannot be saved: a name must be printable, unique and without a '/'")
        arrays[name] = np.asarray(leaf)
        if arrays[name].dtype.kind not in _NUMERIC:
            raise ArgumentError(
                f"trajectory.{name} cannot be saved: a file holds only numbers, but it has dtype {arrays[name].dtype}. "
                "Replace it with None."
            )
    if len(arrays) >= _MAX_ENTRIES:
        raise ArgumentError(f"trajectory must have fewer than {_MAX_ENTRIES:,} arrays, but has {len(arrays):,}")
    return arrays


def load_run(path: FilePath) -> tuple[ScenarioConfig, dict[str, Array]]:
    """Read a file that ``save_run`` wrote, in Operant or in orbitalgym 0.1.0.

    Nothing in the file is imported, unpickled or run. The HDF5 library does parse its bytes, so keep h5py up to date if
    you open strangers' files.

    Parameters
    ----------
    path : str or path
        The file to read.

    Returns
    -------
    config : ScenarioConfig
        The scenario.
    arrays : dict of arrays
        The arrays of the trajectory, under names such as ``"sides.guard.action.dv"``.

    Raises
    ------
    ValueError
        If the file is damaged, has another version, refers to other files or would not fit in memory.
    """
    modules.require("h5py", "orbital.load_run", _INSTALL)
    import h5py

    status = os.stat(_PATH.check(path, "path", ArgumentError))
    refusal = f"{os.fspath(path)!r} cannot be read as a saved run"
    if not stat.S_ISREG(status.st_mode):
        raise ConfigError(f"{refusal}: it is not a regular file")
    with open(path, "rb") as stream:
        try:
            with h5py.File(stream, "r") as file:
                return _read(file, status.st_size)
        except MemoryError as cause:
            raise TooLargeError(f"{refusal}: there is not enough memory for its arrays. {cause}".strip()) from None
        except ConfigError as cause:
            raise ConfigError(f"{refusal}: {cause}") from None
        except (OSError, RuntimeError, ValueError, KeyError, TypeError, OverflowError) as cause:  # all are h5py's
            raise ConfigError(f"{refusal}: it is damaged, or is not HDF5 ({cause})") from None


def _read(file: h5py.File, file_size: int) -> tuple[ScenarioConfig, dict[str, Array]]:
    import h5py

    if (version := _text(file, "schema_version")) != _SCHEMA_VERSION:
        raise ConfigError(must_be("its schema_version", repr(_SCHEMA_VERSION), version))
    config = ScenarioConfig.from_json(_text(file, "config"))
    _check_self_contained(file)
    group = file.get("trajectory")
    if not isinstance(group, h5py.Group) or not len(group):
        raise ConfigError("it must have a group 'trajectory' with arrays in it, but has none")
    datasets = {name: group[name] for name in group}
    size = sum(_checked_size(dataset, f"trajectory/{name:.200}") for name, dataset in datasets.items())
    if size > _MAX_EXPANSION * file_size:
        raise ConfigError(f"its arrays claim {size:,} bytes, which a file of {file_size:,} cannot hold")
    if size > usable_memory():
        raise MemoryError(f"They take {size:,} bytes.")
    return config, {name: np.asarray(dataset[()]) for name, dataset in datasets.items()}


def _text(file: h5py.File, name: str) -> str:
    import h5py

    if name not in file.attrs:
        raise ConfigError(f"it must have the attribute {name!r}, but has none")
    attribute = file.attrs.get_id(name)
    if attribute.shape != () or h5py.check_string_dtype(attribute.dtype) is None:
        raise ConfigError(f"its {name} must be one string, but has dtype {attribute.dtype} and shape {attribute.shape}")
    value = file.attrs[name]
    return value.decode() if isinstance(value, bytes) else value


def _check_self_contained(file: h5py.File) -> None:
    """Look at every link before it is followed, and at every dataset before its shape or its data is asked for."""
    import h5py

    groups, entries = [file], 0
    for group in groups:
        entries += len(group)
        if entries > _MAX_ENTRIES:  # as it is when a group holds itself
            raise ConfigError(f"it must have at most {_MAX_ENTRIES:,} arrays and groups, but has more")
        for name in group:
            is_link = not isinstance(group.get(name, getlink=True), h5py.HardLink)
            item = None if is_link else group[name]
            if is_link or (isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)):
                place = f"{group.name}/{name}".lstrip("/")
                raise ConfigError(f"{place:.200} must be stored in place, but is a link or refers to another file")
            if isinstance(item, h5py.Group):
                groups.append(item)


def _checked_size(dataset: Any, name: str) -> int:
    """The bytes that reading it takes."""
    import h5py

    if not isinstance(dataset, h5py.Dataset) or dataset.shape is None or dataset.dtype.kind not in _NUMERIC:
        raise ConfigError(must_be(name, "an array of numbers", dataset))
    built_in = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_LZF
    settings = dataset.id.get_create_plist()
    for k in range(settings.get_nfilters()):
        if (code := settings.get_filter(k)[0]) not in built_in:  # HDF5 would look for a plugin, and run it
            raise ConfigError(f"{name} must be compressed with gzip or lzf, or not at all, but has filter {code}")
    size, chunks = math.prod(dataset.shape), dataset.chunks
    if chunks is None:
        is_whole = dataset.id.get_storage_size() >= size * dataset.dtype.itemsize
    else:
        wanted = math.prod(-(-length // chunk) for length, chunk in zip(dataset.shape, chunks, strict=True))
        is_whole = dataset.id.get_num_chunks() >= wanted
    if not is_whole:  # HDF5 would make up the rest, however large
        raise ConfigError(f"{name} has shape {dataset.shape}, but the file lacks some of its values")
    return max(size, math.prod(chunks) if chunks and size else 0) * dataset.dtype.itemsize
