"""How many CPUs and how much memory this process may really use."""

from __future__ import annotations

import contextlib
import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

MAX_THREADS = max(256, os.cpu_count() or 1)  # that a caller may ask for

_PROC = Path("/proc")
_CGROUP = Path("/sys/fs/cgroup")
_SURELY_FITS = 2**26  # bytes

_harmless_child = 0


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of every control group that limits us, in both versions of the layout."""
    for line in _text(_PROC / "self/cgroup").split("\n"):
        with contextlib.suppress(OSError, ValueError):
            _, controllers, group = line.split(":", 2)
            if not controllers:
                mounts = [_CGROUP]
            elif controller in controllers.split(","):  # the mount may name them in another order, or name only one
                mounts = [mount for mount in _CGROUP.iterdir() if controller in mount.name.split(",")]
            else:
                continue
            relative = Path(group.lstrip("/"))
            yield from (mount / part for mount in mounts for part in (relative, *relative.parents))


def affinity() -> set[int] | None:
    """The CPUs that this thread may run on, or ``None`` where the system does not say."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None


def openmp_binds() -> bool:
    """Whether the environment tells OpenMP to confine each thread to some CPUs."""
    return bool(os.environ.keys() & {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"})


def allowed_cpus() -> int:
    """Whole CPUs within the affinity mask and any container quota."""
    limits = [len(affinity() or ()) or os.cpu_count() or 1]
    for group in _control_groups("cpu"):
        quota = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and quota[0].isdecimal():
            limits.append(int(quota[0]) // int(quota[1]))
    return max(1, min(limits))


def usable_cpus() -> int:
    """Those of ``allowed_cpus`` that ``OMP_NUM_THREADS`` leaves."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(allowed_cpus(), int(requested))) if requested.isdecimal() else allowed_cpus()


def usable_memory() -> int:
    """Bytes of memory, within any container or address-space limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups("memory"):
        found = _words(group / "memory.max") + _words(group / "memory.limit_in_bytes")
        limits += [int(word) for word in found if word.isdecimal()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space)
    return min(limits)


def fits_in_memory(size: int) -> bool:
    """Whether this many bytes are within ``usable_memory``. A small size skips that, since it reads several files."""
    return size <= _SURELY_FITS or size <= usable_memory()


def may_have_openmp() -> bool:
    """Whether any library has loaded an OpenMP runtime. Only Linux can rule it out."""
    libraries = _text(_PROC / "self/maps")
    return not libraries or re.search(r"/lib[gi]?omp", libraries) is not None


def note_harmless_fork() -> None:
    """In a child whose parent had no OpenMP, and so no threads of OpenMP's to lose."""
    global _harmless_child
    _harmless_child = os.getpid()


def may_have_lost_threads() -> bool:
    return _harmless_child != os.getpid() and born_by_fork()


def born_by_fork() -> bool:
    """Whether this process is a forked copy of its parent. Only Linux says so."""
    try:
        flags = (_PROC / "self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except (OSError, IndexError):
        return False
    return bool(int(flags) & 0x40)  # PF_FORKNOEXEC
