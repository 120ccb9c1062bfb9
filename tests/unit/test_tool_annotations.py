"""The annotations that `tools/list` gives each MCP tool."""

from rickhouse.mcp.server import _build_tools
from rickhouse.messages.operation_table import TOOL_PREFIX


def test_every_tool_states_whether_it_is_destructive():
    hints = {
        tool.name.removeprefix(TOOL_PREFIX): tool.annotations.destructive_hint for tool in _build_tools()
    }
    destructive_tools = ("update", "correct", "relations", "ingest_doc")
    additive_tools = ("search", "find_similar", "store", "store_batch", "get", "history", "list", "status")
    assert hints == dict.fromkeys(destructive_tools, True) | dict.fromkeys(additive_tools, False)
