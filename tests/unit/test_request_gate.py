"""`RequestGate` pauses background work for requests, and bounds each pause."""

import pytest

from rickhouse.connections.request_gate import (
    MAX_PAUSE_SECONDS,
    POLL_INTERVAL_SECONDS,
    QUIET_PERIOD_SECONDS,
    TIME_SLICE_SECONDS,
    RequestGate,
)


class FakeClock:
    now = 0.0

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def gate(clock):
    return RequestGate(lambda: clock.now, clock.sleep)


def measure_pause(gate, clock, is_cancelled=lambda: False):
    start_time = clock.now
    gate.yield_to_requests(is_cancelled)
    return clock.now - start_time


def test_idle_process_does_not_pause(gate, clock):
    assert measure_pause(gate, clock) == 0


def test_work_resumes_after_quiet_period_even_if_request_failed(gate, clock):
    with pytest.raises(KeyError), gate.track_request():
        raise KeyError
    assert measure_pause(gate, clock) == pytest.approx(QUIET_PERIOD_SECONDS, abs=POLL_INTERVAL_SECONDS)
    assert measure_pause(gate, clock) == 0


def test_cancellation_ends_pause(gate, clock):
    with gate.track_request():
        assert measure_pause(gate, clock, is_cancelled=lambda: clock.now > 0) == POLL_INTERVAL_SECONDS


def test_continuous_requests_leave_one_time_slice_per_pause(gate, clock):
    max_pause = pytest.approx(MAX_PAUSE_SECONDS, abs=POLL_INTERVAL_SECONDS)
    with gate.track_request():
        with gate.track_request():
            assert measure_pause(gate, clock) == max_pause
        assert measure_pause(gate, clock) == 0
        clock.sleep(TIME_SLICE_SECONDS)
        assert measure_pause(gate, clock) == max_pause
