"""Steps the worlds: tiles, threads, actions and outputs."""

from operant._utils.machine import affinity

# With OMP_PROC_BIND or the like set, loading OpenMP confines this thread, and every process that it starts,
# to one CPU. So it is loaded here, and the thread is given its CPUs back.
_cpus = affinity()
from operant.engine._runtime.threads import unbind  # noqa: E402

unbind(_cpus)
