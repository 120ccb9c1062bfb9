"""Background processes that outlive the launcher and are later killed by pid."""

import os
import pwd
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil
from pydantic import BaseModel

_CREATE_TIME_TOLERANCE_SECONDS = 2


class ManagedProcess(BaseModel):
    pid: int
    # The creation time, which distinguishes this process from a later one that reuses `pid`.
    created: float

    @classmethod
    def spawn_process(
        cls,
        command: Sequence[str | Path],
        environment: Mapping[str, str],
        working_directory: Path,
        log_path: Path,
        user: pwd.struct_passwd | None = None,
    ) -> Self:
        """Start `command` in a new session, as `user` if given, appending its output to `log_path`."""
        user_options: dict[str, Any] = (
            {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}
        )
        with log_path.open("ab") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                env={
                    "PATH": os.environ["PATH"],
                    "HOME": str(working_directory),
                    "TMPDIR": str(working_directory),
                    **environment,
                },
                cwd=working_directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **user_options,
            )
        # `Popen` has no way to detach. Without a `returncode`, its finalizer emits a ResourceWarning.
        process.returncode = 0
        return cls(pid=process.pid, created=psutil.Process(process.pid).create_time())

    def is_running(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            is_same_process = abs(process.create_time() - self.created) < _CREATE_TIME_TOLERANCE_SECONDS
            return is_same_process and _is_alive(process)
        return False

    def list_process_tree(self) -> list[psutil.Process]:
        """Return the process and its descendants, or an empty list if it is not running."""
        if not self.is_running():
            return []
        process = psutil.Process(self.pid)
        return [process, *process.children(recursive=True)]


def kill_processes(managed_processes: Iterable[ManagedProcess]) -> None:
    """Kill each process tree and wait for it to exit. No service needs a graceful shutdown."""
    processes = []
    for parent in managed_processes:
        if parent.is_running():
            # Suspend the parent first, so that it cannot spawn a child while its children are listed.
            psutil.Process(parent.pid).suspend()
            processes += parent.list_process_tree()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    while processes := list(filter(_is_alive, processes)):
        psutil.wait_procs(processes, timeout=0.1)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
