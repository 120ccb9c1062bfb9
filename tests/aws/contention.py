"""Simulates DynamoDB's cancellation of concurrent transactions on an item. The emulator serializes them."""

import json
import threading
import time

# Long enough for concurrently sent transactions to overlap.
_TRANSACTION_DURATION_SECONDS = 0.01


def build_cancellation_response(codes):
    reasons = [{"Code": code} for code in codes]
    return 400, {"__type": "TransactionCanceledException", "CancellationReasons": reasons}


def _get_item_key(action):
    [request] = action.values()
    key = request.get("Key") or request["Item"]
    return request["TableName"], key["pk"]["S"], key.get("sk", {}).get("S")


class ContentionSimulator:
    def __init__(self):
        self.cancelled_count = 0
        self._locked_items, self._lock = set(), threading.Lock()

    def __call__(self, call, forward):
        if call.operation != "TransactWriteItems":
            return forward()
        items = list(map(_get_item_key, json.loads(call.body)["TransactItems"]))
        with self._lock:
            if self._locked_items.intersection(items):
                self.cancelled_count += 1
                return build_cancellation_response(
                    "TransactionConflict" if item in self._locked_items else "None" for item in items
                )
            self._locked_items.update(items)
        try:
            time.sleep(_TRANSACTION_DURATION_SECONDS)
            return forward()
        finally:
            self._locked_items.difference_update(items)
