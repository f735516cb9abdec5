"""Two machines on this one, each with a Ray node. It takes root.

Each has namespaces of its own for the network, processes, mounts and the host name. They are linked to each other and
to nothing else. The second sees neither the first's files nor its compiled kernels.
"""

import contextlib
import os
import platform
import secrets
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from evaluation.toys import wait_for

from operant.kit._compiling.cache import cache_folder
from operant.kit._compiling.compiler import compiler_command

from support import ROOT

HEAD, FAR = "10.77.0.1", "10.77.0.2"
ADDRESS = f"{HEAD}:6379"
PATIENCE_S = 300  # for a compiler or for Ray, on a machine that is busy

# A machine's first process. The others end with it, and it ends with its standard input, however the tests end.
# `ray start` would run an API server that asks three clouds' metadata services where it is, whatever the settings.
NODE = """
import os, pathlib, sys
from ray._private.accelerators import get_all_accelerator_resource_names
from ray._private.node import Node
from ray._private.parameter import RayParams

host, cpus, address = sys.argv[1:]
head = address.startswith(f"{host}:")
Node.start_api_server = lambda *_, **__: None
place = {"gcs_server_port": int(address.split(":")[1])} if head else {"gcs_address": address}
parameters = RayParams(
    node_ip_address=host, num_cpus=int(cpus), num_gpus=0, object_store_memory=2**27, temp_dir=os.environ["TMPDIR"],
    resources=dict.fromkeys(get_all_accelerator_resource_names() - {"GPU"}, 0), include_dashboard=False,
    include_log_monitor=False, no_monitor=True, **place,
)
node = Node(parameters, head=head, shutdown_at_exit=False, spawn_reaper=False)
pathlib.Path.home().joinpath("up").touch()
sys.stdin.read()
os._exit(0)
"""

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # so that no process aims a socket at a public address to learn its own
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "OPENBLAS_NUM_THREADS": "1",
    "RAY_worker_niceness": "0",
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    # A node counts as dead after a second of refusals or 20 seconds of silence, where the defaults are 15 and 65.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "250",
    "RAY_health_check_timeout_ms": "5000",
    "RAY_health_check_failure_threshold": "4",
}
INHERITED = "PATH", "LD_LIBRARY_PATH", "PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE"


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


class Command:
    """What it prints goes to a file, so it never waits for a reader."""

    def __init__(self, words, variables, log):
        self._log = log
        with log.open("w") as file:
            self._process = subprocess.Popen(words, env=variables, stdin=subprocess.DEVNULL, stdout=file, stderr=file)

    def text(self):
        return self._log.read_text(errors="replace")

    def has_ended(self):
        return self._process.poll() is not None

    def run_until(self, condition):
        wait_for(lambda: condition() or self.has_ended(), PATIENCE_S)
        assert not self.has_ended(), self.text()

    def finish(self, status=0):
        """Returns what it printed."""
        assert self._process.wait(PATIENCE_S) == status, self.text()
        return self.text()


class Machine:
    """``folder`` is where this process finds the machine's home, and ``home`` is where the machine itself does."""

    def __init__(self, namespace, host, folder, home, mounts=(), **variables):
        self.namespace, self.host, self.folder, self.home = namespace, host, folder, home
        self._node, self._commands, self.cpus = None, [], None
        self._mounts = [*(f"--bind {folder.parent}/{name} /etc/{name}" for name in ("hosts", "resolv.conf")), *mounts]
        self._variables = {name: os.environ[name] for name in INHERITED if name in os.environ} | SETTINGS
        self._variables |= {"HOME": str(home), "TMPDIR": str(home), **variables}
        folder.mkdir()

    def boot(self, cpus):
        self.kill()
        (self.folder / "up").unlink(missing_ok=True)
        ip(f"-n {self.namespace} link set wire up")
        script = "; ".join([f"hostname {self.folder.name}", *(f"mount {how}" for how in self._mounts), 'exec "$@"'])
        isolated = f"ip netns exec {self.namespace} unshare --pid --fork --kill-child --mount-proc --uts --ipc".split()
        command = [*isolated, "sh", "-ec", script, "sh", sys.executable, "-c", NODE, self.host, str(cpus), ADDRESS]
        variables = self._variables | {"TURNSTILE": str(self.home)}
        self._node = subprocess.Popen(command, stdin=subprocess.PIPE, cwd="/", env=variables)
        wait_for(lambda: (self.folder / "up").exists() or self._node.poll() is not None, PATIENCE_S)
        assert self._node.poll() is None, "the node did not start"
        self.cpus = cpus

    def _first_process(self):
        return Path(f"/proc/{self._node.pid}/task/{self._node.pid}/children").read_text().split()

    def kill(self):
        """Every process at once."""
        if self._node is not None:
            with self._node:
                for pid in self._first_process() if self._node.poll() is None else ():
                    os.kill(int(pid), signal.SIGKILL)
        wait_for(lambda: not self.unfinished(), PATIENCE_S)
        self._node = self.cpus = None

    def cut(self):
        """Its processes go on, and nobody is told."""
        ip(f"-n {self.namespace} link set wire down")
        self.cpus = None

    def hold(self, after):
        """Stop the workers that run walk/walk.pyx here, once they have taken this many more steps together."""
        for name in "steps", "held":
            (self.folder / name).unlink(missing_ok=True)
        (self.folder / "hold").write_text(str(after))

    def is_held(self):
        return (self.folder / "held").exists()

    def release(self):
        (self.folder / "hold").unlink(missing_ok=True)

    def unfinished(self):
        return [command for command in self._commands if not command.has_ended()]

    def start(self, *command, **variables):
        """A process on the machine, in its home."""
        enter = ["nsenter", "--all", "--target", *self._first_process(), "env", f"--chdir={self.home}"]
        log = self.folder / f"command-{len(self._commands)}.log"
        self._commands.append(Command([*enter, *command], self._variables | variables, log))
        return self._commands[-1]


@contextlib.contextmanager
def two_machines():
    """The head and the far one, not yet booted. The far one compiles for the oldest CPU of its kind, with ``~/cc``."""
    with contextlib.ExitStack() as stack:
        # Not under pytest's own folder, since the paths of Ray's sockets must be short.
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", dir="/tmp")))
        (root / "hosts").write_text(f"127.0.0.1 localhost\n{HEAD} head\n{FAR} far\n")
        (root / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        names = [f"operant-{secrets.token_hex(6)}" for _ in range(2)]
        for name in names:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        ip(f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}")
        for name, host in zip(names, (HEAD, FAR), strict=True):
            ip(f"-n {name} address add {host}/30 dev wire")
            ip(f"-n {name} link set lo up")
            ip(f"-n {name} link set wire up")

        cache_folder().mkdir(parents=True, exist_ok=True)
        head = Machine(names[0], HEAD, root / "head", root / "head", OPERANT_CACHE_DIR=str(cache_folder()))
        hidden = [f"-t tmpfs none {shlex.quote(str(path))}" for path in (cache_folder(), ROOT / "tests", "/dev/shm")]
        own = {"CC": f"{root}/cc", "PYTHONPATH": f"{root}/site"}
        own["OPERANT_MARCH"] = "x86-64" if platform.machine() == "x86_64" else "armv8-a"
        far = Machine(names[1], FAR, root / "far", root, [*hidden, f"--bind {root}/far {root}"], **own)
        (far.folder / "cc").symlink_to(compiler_command()[0])
        stack.callback(head.kill)
        stack.callback(far.kill)
        yield head, far
