"""Starts or joins a Ray, which is the ``ray`` extra."""

from __future__ import annotations

import contextlib
import functools
import importlib
import logging
import os
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from operant._utils.machine import usable_cpus
from operant._utils.validation import Integer
from operant.evaluation._options import checked

__all__ = ["local_ray"]

# Ray's switch for machines that must not join a cluster. Without it, Ray swaps a loopback
# address for the one that it finds by aiming a socket at a public DNS server, and listens there.
_NO_CLUSTER = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_CONNECT_TIMEOUT_S = 10  # for a cluster to answer. Ray itself would keep trying for minutes.


def import_ray() -> ModuleType:
    try:
        return importlib.import_module("ray")
    except ImportError as cause:
        raise ImportError("this needs Ray: pip install ray, or Operant's extra of that name") from cause


def _internals(module: str, *names: str) -> Any:
    """One of Ray's private modules, which must have these names: without them Ray might reach out after all."""
    name = ""
    try:
        found = importlib.import_module(f"ray._private.{module}")
        for name in names:
            functools.reduce(getattr, name.split("."), found)
    except (ImportError, AttributeError) as cause:
        missing = f"ray._private.{module}.{name}".rstrip(".")
        raise ImportError(
            f"Operant needs {missing} to keep a local Ray on loopback, but Ray {import_ray().__version__} lacks it. "
            "Install a version that Operant's ray extra allows, or start a Ray yourself before the run."
        ) from cause
    return found


@contextlib.contextmanager
def _variables(**values: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextlib.contextmanager
def _on_loopback() -> Iterator[None]:
    """The variables are for Ray's processes. This one has read them already."""
    constants = _internals("ray_constants", "ENABLE_RAY_CLUSTER")
    variables = _variables(**{_NO_CLUSTER: "0"}, RAY_USAGE_STATS_ENABLED="0")
    with variables, _replaced(constants, "ENABLE_RAY_CLUSTER", False):
        yield


@contextlib.contextmanager
def _connection(ray: ModuleType, **settings: object) -> Iterator[Any]:
    """``ray.init`` until the end of the block, without costing the program its own handlers."""
    on_terminate, on_error = signal.getsignal(signal.SIGTERM), sys.excepthook

    def restore_signal() -> None:
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)

    try:
        context = ray.init(logging_level=logging.ERROR, **settings)
        if callable(on_terminate):  # otherwise Ray's is better than the default, since it lets this block end
            restore_signal()
        yield context
    finally:
        ray.shutdown()
        sys.excepthook = on_error
        restore_signal()


@contextlib.contextmanager
def local_ray(num_cpus: int | None = None) -> Iterator[str]:
    """Start a private Ray on this machine for the length of a ``with`` block.

    It is the same Ray that ``operant.run`` starts for ``ray=True``. Start it yourself to keep it for several runs, or
    to use it with RLlib or Tune.

    It listens and connects on loopback only, and joins no cluster that happens to be running. It reports no usage, has
    no dashboard or GPUs, and asks no cloud's metadata service about the machine. Its workers can import whatever this
    process can. Ray itself keeps logs under ``/tmp/ray``, and may create its access token in ``~/.ray``.

    Parameters
    ----------
    num_cpus : int, optional
        The CPUs that Ray may use. The default is all that this process may use.

    Yields
    ------
    str
        The address of the new Ray.

    Raises
    ------
    RuntimeError
        If this process is already connected to a Ray.
    ImportError
        If Ray is not installed, or lacks one of the private names that Operant needs to keep it on loopback. The
        message gives the name, and nothing is started.
    """
    ray = import_ray()
    if ray.is_initialized():
        raise RuntimeError("this process is already connected to a Ray; call ray.shutdown() first")
    accelerators = _internals("accelerators", "get_all_accelerator_resource_names").get_all_accelerator_resource_names()
    node = _internals("node", "Node.start_api_server").Node
    settings = {
        "address": "local",
        "num_cpus": usable_cpus() if num_cpus is None else checked(num_cpus, "num_cpus", Integer(1, 2**16)),
        "num_gpus": 0,
        "resources": dict.fromkeys(accelerators - {"GPU"}, 0),  # a given count is not looked up
        "include_dashboard": False,
        "_node_ip_address": "127.0.0.1",
    }
    # Even without a dashboard and with usage reports off, Ray's API server asks the metadata addresses of
    # three clouds where it is. No setting prevents that, and tasks and actors do not need the server.
    no_server = _replaced(node, "start_api_server", lambda *_, **__: None)
    same_imports = _variables(PYTHONPATH=os.pathsep.join(map(os.path.abspath, sys.path)))
    with _on_loopback(), no_server, same_imports, _connection(ray, **settings) as context:
        yield context.address_info["gcs_address"]


def host_and_port(address: str | bool) -> tuple[str, int] | None:
    """Where a cluster listens, or ``None`` for an address that leaves that to Ray."""
    if isinstance(address, bool) or address in ("auto", "local"):
        return None
    found = re.fullmatch(r"(?:ray://)?([\w.-]{1,253}|\[[\da-fA-F:]+\]):(\d{1,5})", address, re.ASCII)
    if not found or not 0 < int(found[2]) < 2**16:
        raise ValueError(f"ray must be True, 'auto' or an address such as 'head:6379', but is {address!r:.80}")
    return found[1].strip("[]"), int(found[2])


@contextlib.contextmanager
def connected(address: str | bool) -> Iterator[ModuleType]:
    """Ray, connected to this address. For ``True``, the Ray that this process has, else a local one."""
    ray = import_ray()
    with contextlib.ExitStack() as stack:
        if ray.is_initialized():
            if address not in (True, "auto") and address != (current := ray.get_runtime_context().gcs_address):
                raise ValueError(f"ray is {address!r}, but this process is connected to {current}; pass ray=True")
        elif address in (True, "local"):
            stack.enter_context(local_ray())
        else:
            if place := host_and_port(address):
                try:
                    socket.create_connection(place, _CONNECT_TIMEOUT_S).close()
                except (OSError, UnicodeError) as cause:
                    raise ConnectionError(f"no Ray answers at {address}: {cause}") from None
                if place[0] in ("127.0.0.1", "localhost", "::1"):
                    stack.enter_context(_on_loopback())
            stack.enter_context(_connection(ray, address=address))
        yield ray
