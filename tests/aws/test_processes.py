"""Tests of the local stack's process management."""

import sys

from localstack.processes import ManagedProcess, kill_processes

SPAWN_CHILD_SCRIPT = "import subprocess; subprocess.run(['sleep', '600'])"


def test_kill_processes_kills_descendants_and_ignores_reused_pid(tmp_path):
    parent = ManagedProcess.spawn_process(
        [sys.executable, "-c", SPAWN_CHILD_SCRIPT], {}, tmp_path, tmp_path / "log"
    )
    while len(process_tree := parent.list_process_tree()) < 2:
        assert parent.is_running()
    child = ManagedProcess(pid=process_tree[1].pid, created=process_tree[1].create_time())

    kill_processes([ManagedProcess(pid=parent.pid, created=parent.created - 60)])
    assert parent.is_running()

    kill_processes([parent])
    assert not parent.is_running()
    assert not child.is_running()
