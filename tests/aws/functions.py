"""Test helpers for invoking the bundled Lambda functions."""

import json

from localstack.functions import BundledFunctions
from rickhouse.messages.operation_table import TOOL_PREFIX

STREAM_FUNCTION = "OnEntryWriteFunction"


class Functions(BundledFunctions):
    def call_tool(self, name: str, **arguments) -> dict:
        """Call the operation `name` through the MCP endpoint."""
        parameters = {"name": TOOL_PREFIX + name, "arguments": arguments}
        _, reply = self.request(
            "POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters}
        )
        assert not reply["result"].get("isError"), reply
        return json.loads(reply["result"]["content"][0]["text"])

    def store_entry(self, content: str) -> str:
        reply = self.call("store", content=content, entry_type="inbox", author="ada", output_mode="summary")
        return reply["entry_id"]

    def send_stream_records(self, *entry_ids: str) -> list[str]:
        """Send one stream record per entry id, and return the ids reported in `batchItemFailures`."""
        records = [
            {"dynamodb": {"Keys": {"pk": {"S": entry_id}}, "SequenceNumber": str(sequence_number)}}
            for sequence_number, entry_id in enumerate(entry_ids)
        ]
        failures = self.invoke(STREAM_FUNCTION, {"Records": records})["batchItemFailures"]
        return [entry_ids[int(failure["itemIdentifier"])] for failure in failures]

    def run_sweep(self, older_than_seconds: int = 0):
        """Invoke the scheduled sweep, which processes outbox events older than `older_than_seconds`."""
        self.invoke(STREAM_FUNCTION, {"older_than_seconds": older_than_seconds})
