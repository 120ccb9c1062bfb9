"""Tests of the `Rickhouse` client: typed replies, errors, imports and interpreter shutdown."""

import logging
import subprocess
import sys

import pytest

from rickhouse import InvalidParamsError, NotFoundError, Rickhouse, RickhouseError
from rickhouse.operations.search import search


def test_client_returns_typed_replies_and_raises_typed_errors(local):
    stored = local.store("Otters hold hands.", entry_type="idea", author="a")
    assert local.search("otters").results[0].entry.id == local.get(stored.entry_id).id
    with pytest.raises(NotFoundError):
        local.get("missing")
    with pytest.raises(InvalidParamsError, match="limit"):
        local.search("otters", limit=0)
    with pytest.raises(TypeError):
        local.search("otters", 5)


def test_internal_error_omits_entry_text_from_reply_and_log(local, monkeypatch, caplog):
    def raise_error(_, texts, *args):
        raise ValueError(texts[0])

    monkeypatch.setattr(search, "embed_texts", raise_error)
    with caplog.at_level(logging.DEBUG), pytest.raises(RickhouseError) as raised:
        local.search("the secret plan")
    assert raised.value.code == "INTERNAL"
    assert raised.value.details["error_id"] in caplog.text
    assert "secret" not in caplog.text + raised.value.to_json()


def test_connect_rejects_url_without_scheme():
    with pytest.raises(InvalidParamsError, match="RICKHOUSE_URL"):
        Rickhouse.connect("kb.example.org")


def test_embedded_profile_runs_without_aws_libraries_or_network(home, local):
    local.search("this caches the model")
    script = f"""
import socket, sys
socket.socket.connect = None
import rickhouse.cli.main, rickhouse.handlers.local_server
rickhouse.Rickhouse.open({str(home)!r}).search("x")
print(list(sys.modules.keys() & ("boto3", "botocore", "opensearchpy", "aws_lambda_powertools")))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_settle_succeeds_during_interpreter_shutdown(home):
    script = f"""
import atexit, rickhouse
NAMES = "hull deck funnel ramp bridge anchor rail mast".split()
store = rickhouse.Rickhouse.open({str(home)!r}, judge="off")
for days in (30, 90):
    facts = " ".join(f"The {{name}} is painted each spring." for name in NAMES * (days == 90))
    store.import_batch(entries=[{{"content": f"{{facts}} Scans are kept for {{days}} days."}}])
atexit.register(lambda: (store.settle(), print(store.status().pending_candidates)))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert (result.stdout, result.stderr) == ("1\n", "")
