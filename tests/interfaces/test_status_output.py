"""How `rickhouse status` prints the judge's backlog."""

import pytest

from rickhouse import Rickhouse
from rickhouse.domain.judge_task import JudgeTask
from tests.support.servers import run_cli

pytestmark = pytest.mark.slow


def test_status_prints_exact_backlog_and_time_estimate(home):
    with Rickhouse.open(home, judge_in_background=False) as store:
        backend, state = store.connection.context.backend, store.connection.context.index_state
        backend.task_queue.put([JudgeTask("a", tick, 1) for tick in range(12_000)])
        backend.metadata_store.swap_index_state(
            state, state.model_copy(update={"judge_seconds_per_task": 0.1})
        )
    assert "12,000 changes, about 20 minutes;" in run_cli(home, "status").stdout
