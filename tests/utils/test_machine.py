import pytest

from operant._utils import machine

from support import python


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("4:cpu,cpuacct:/x", {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 3),
        ("4:cpuacct,cpu:/", {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 4),
        ("0::/a b", {"a b/cpu.max": "300000 100000"}, 3),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cpu_quotas_cap_the_default(tmp_path, monkeypatch, groups, files, expected):
    for name, text in {"self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_PROC", tmp_path)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert machine.usable_cpus() == expected
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert machine.usable_cpus() == min(expected, 2)


@pytest.mark.slow
def test_a_process_knows_that_it_was_forked_before_it_imported_us():
    code = """
        import os
        if child := os.fork():
            os.waitpid(child, 0)
        from operant._utils.machine import born_by_fork
        print(born_by_fork())
    """
    assert python(code).stdout.split() == ["True", "False"]
