"""Helpers that run the CLI and the HTTP server as subprocesses."""

import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import urllib3

from benchmarks.processes import RICKHOUSE, build_store_environment

# For every wait that is expected to succeed. It allows for Lambda cold starts on busy cores.
TIMEOUT_SECONDS = 120


def build_environment(home, **variables):
    return build_store_environment(home) | variables


def run_cli(home, *arguments, stdin="", status=0, **variables):
    """Run the CLI on the store in `home`, and assert that its exit code equals `status`."""
    result = subprocess.run(
        [RICKHOUSE, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        env=build_environment(home, **variables),
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def send_request(method, url, token=None, headers=None, **options):
    headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
    return urllib3.request(method, url, headers=headers, retries=False, timeout=TIMEOUT_SECONDS, **options)


def wait_until(predicate, seconds=TIMEOUT_SECONDS):
    """Poll `predicate` for up to `seconds`, and return its first truthy result."""
    deadline = time.monotonic() + seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"The predicate was still false after {seconds} seconds."
        time.sleep(0.1)
    return result


@contextmanager
def run_sign_in_server(home, temporary_directory):
    """Run `serve` with defaults. Yield the sign-in URL it prints and the file it opens in the browser."""
    browser, url_file = temporary_directory / "browser", temporary_directory / "opened-url"
    browser.write_text(f'#!/bin/sh\necho "$1" > {url_file}.part && mv {url_file}.part {url_file}')
    browser.chmod(0o700)
    command, variables = [RICKHOUSE, "serve", "--port", "0"], build_environment(home, BROWSER=str(browser))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as server:
        try:
            [url] = re.findall(r"http://\S+#\S+", server.stdout.readline() + server.stdout.readline())
            wait_until(url_file.exists)
            yield url, Path(url_file.read_text().strip().removeprefix("file://"))
        finally:
            server.terminate()
