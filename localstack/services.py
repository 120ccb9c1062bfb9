"""Starts OpenSearch, ministack and LocalStack, each bound to loopback only."""

import json
import os
import pwd
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import urllib3

from localstack.processes import ManagedProcess
from localstack.state import LOOPBACK, STATE_DIRECTORY, Ports, State, format_local_url, get_work_directory
from localstack.toolchain import Toolchain

_STARTUP_TIMEOUT_SECONDS = 600
_LOG_TAIL_CHARACTERS = 3000
_JVM_OPTIONS = (
    "-Xms2g",
    "-Xmx2g",
    "-XX:-AlwaysPreTouch",
    # G1's write barriers and concurrent threads only pay off with spare cores.
    "-XX:-UseG1GC",
    "-XX:+UseSerialGC",
    # Sizes the thread pools, so that one client's large request does not queue the requests of others.
    "-XX:ActiveProcessorCount=6",
)


def start_missing_services(state: State, toolchain: Toolchain) -> None:
    missing = [name for name in _START_FUNCTIONS if not is_running(state, name)]
    for name in missing:
        directory = get_work_directory() / name
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        state.processes[name] = _START_FUNCTIONS[name](toolchain, state.ports, directory)
        state.save()


def is_running(state: State, name: str) -> bool:
    return name in state.processes and state.processes[name].is_running()


def wait_until_ready(state: State) -> None:
    """Poll each service's health check. Raise RuntimeError if a service exits or the timeout expires."""
    health_checks = {
        "ministack": f"{format_local_url(state.ports.dynamodb)}/_ministack/health",
        "localstack": f"{format_local_url(state.ports.gateway)}/_localstack/health",
        "opensearch": f"{format_local_url(state.ports.opensearch)}/_cluster/health?wait_for_status=yellow",
    }
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    for name, url in health_checks.items():
        while not _is_healthy(url):
            if not is_running(state, name) or time.monotonic() > deadline:
                log_tail = _get_log_path(name).read_text(errors="replace")[-_LOG_TAIL_CHARACTERS:]
                raise RuntimeError(f"{name} did not start. Tail of {_get_log_path(name)}:\n{log_tail}")
            time.sleep(0.2)


def _is_healthy(url: str) -> bool:
    with suppress(urllib3.exceptions.HTTPError):
        return urllib3.request("GET", url, timeout=5, retries=False).status == 200
    return False


def _get_log_path(name: str) -> Path:
    return STATE_DIRECTORY / f"{name}.log"


def _start_opensearch(toolchain: Toolchain, ports: Ports, directory: Path) -> ManagedProcess:
    home, config = toolchain.opensearch / "libexec/opensearch", directory / "config"
    shutil.copytree(home / "config", config, dirs_exist_ok=True)
    jvm_options = config / "jvm.options"
    jvm_options.write_text(jvm_options.read_text().replace("logs/", f"{directory}/"))
    settings = {
        "discovery.type": "single-node",
        "network.host": LOOPBACK,
        "http.port": ports.opensearch,
        "transport.port": ports.opensearch_transport,
        "path.data": str(directory / "data"),
        "path.logs": str(directory),
        # The request size limit of the smallest AWS instance types.
        "http.max_content_length": "10mb",
        "node.attr.zone": "a",
        "cluster.routing.allocation.disk.threshold_enabled": False,
        # These only measure the CPU time and memory of each search, with several system calls per shard.
        "task_resource_tracking.enabled": False,
        "search_backpressure.mode": "disabled",
        # The default on two processors, which `-XX:ActiveProcessorCount` would raise.
        "search.concurrent.max_slice_count": 1,
    }
    (config / "opensearch.yml").write_text(json.dumps(settings, indent=2))

    # OpenSearch refuses to run as root.
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
    if user:
        for path in (directory, config, *config.iterdir()):
            os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)
    environment = {
        "OPENSEARCH_JAVA_HOME": str(toolchain.opensearch / "lib/jvm"),
        "OPENSEARCH_JAVA_OPTS": " ".join(_JVM_OPTIONS),
        "OPENSEARCH_PATH_CONF": str(config),
        "OPENSEARCH_TMPDIR": str(directory),
    }
    return ManagedProcess.spawn_process(
        [home / "bin/opensearch"], environment, directory, _get_log_path("opensearch"), user
    )


def _start_ministack(toolchain: Toolchain, ports: Ports, directory: Path) -> ManagedProcess:
    environment = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "BIND_HOST": LOOPBACK,
        "MINISTACK_HOST": LOOPBACK,
        "GATEWAY_PORT": str(ports.dynamodb),
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
    }
    return ManagedProcess.spawn_process(
        [toolchain.ministack / "bin/ministack"], environment, directory, _get_log_path("ministack")
    )


def _start_localstack(toolchain: Toolchain, ports: Ports, directory: Path) -> ManagedProcess:
    address = f"{LOOPBACK}:{ports.gateway}"
    environment = {
        "AWS_EC2_METADATA_DISABLED": "true",
        # The default server binds to every interface, which would allow remote code execution.
        "GATEWAY_SERVER": "hypercorn",
        "GATEWAY_LISTEN": address,
        "LOCALSTACK_HOST": address,
        "DNS_ADDRESS": "0",
        "DISABLE_EVENTS": "1",
        "SKIP_SSL_CERT_DOWNLOAD": "1",
        "DOCKER_CMD": "false",
        "FILESYSTEM_ROOT": str(directory),
        "SQS_ENDPOINT_STRATEGY": "path",
        "LAMBDA_RUNTIME_EXECUTOR": "subprocess",
        "LAMBDA_PYTHON": str(toolchain.lambda_runtime / "bin/python"),
        # Concurrent cold starts are slow on a host with few cores.
        "LAMBDA_RUNTIME_ENVIRONMENT_TIMEOUT": "120",
        # The interval at which Lambda polls a DynamoDB stream on AWS.
        "LAMBDA_EVENT_SOURCE_MAPPING_POLL_INTERVAL_SEC": "0.25",
        "PROVIDER_OVERRIDE_DYNAMODB": "external",
        "PROVIDER_OVERRIDE_DYNAMODBSTREAMS": "external",
        "DYNAMODB_BACKEND_URL": format_local_url(ports.dynamodb),
        "OPENSEARCH_CUSTOM_BACKEND": format_local_url(ports.opensearch),
        "OPENSEARCH_ENDPOINT_STRATEGY": "path",
    }
    command: list[str | Path] = [toolchain.localstack / "bin/python", "-P", "-m", "localstack.runtime.main"]
    return ManagedProcess.spawn_process(command, environment, directory, _get_log_path("localstack"))


_START_FUNCTIONS: dict[str, Callable[[Toolchain, Ports, Path], ManagedProcess]] = {
    "opensearch": _start_opensearch,
    "ministack": _start_ministack,
    "localstack": _start_localstack,
}
