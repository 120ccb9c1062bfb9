"""The queued unit of work for conflict detection (the judge)."""

from dataclasses import dataclass


@dataclass(frozen=True)
class JudgeTask:
    """A request to check the sentences added to an entry between versions `since` and `version`.

    `entry_id` and `tick` identify the task.
    """

    entry_id: str
    tick: int
    version: int
    since: int = 0
    # If set, check only the sentence with this key.
    sentence: str | None = None
    # The number of sentences already checked, so that a long task can resume.
    done: int = 0
    # True if the rule checks ran but the NLI model failed to load, so the task is deferred.
    parked: bool = False
    # Set by `TaskQueue.lease_tasks`. It makes `put` and `remove` conditional on still holding the lease.
    lease_id: str | None = None
