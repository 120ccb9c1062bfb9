"""`python -m localstack.launcher up | down`: starts or stops this checkout's local AWS deployment."""

import argparse
import os
import shutil
from unittest.mock import patch

from filelock import FileLock

from infra.bundle import build_bundle
from infra.cache import compute_fingerprint
from infra.deploy import deploy_stack
from infra.template import TEMPLATE
from localstack import services
from localstack.deployment import PARAMETERS, STACK_NAME, Deployment
from localstack.processes import kill_processes
from localstack.state import ENV_FILE, STATE_DIRECTORY, Ports, State, get_work_directory, write_private_file
from localstack.toolchain import install_toolchain


def start_stack() -> State:
    """Start the services that are not running, and deploy if the code or the template has changed."""
    with _create_lock():
        toolchain, state = install_toolchain(), State.load()
        # LocalStack ignores updates to several resource types, so a template change recreates the stack.
        toolchain_digest = compute_fingerprint([str(toolchain), TEMPLATE])
        # LocalStack and ministack store data in memory, so only OpenSearch can be restarted separately.
        if not (
            state
            and state.toolchain_digest == toolchain_digest
            and all(services.is_running(state, name) for name in ("localstack", "ministack"))
        ):
            _remove_stack()
            state = State(ports=Ports.find_free(), toolchain_digest=toolchain_digest)
        services.start_missing_services(state, toolchain)
        version = build_bundle()
        services.wait_until_ready(state)
        if state.deployed != version:
            _deploy(state)
        write_private_file(ENV_FILE, f"RICKHOUSE_URL={state.url}\nRICKHOUSE_TOKEN={state.token}\n")
        return state


def stop_stack() -> None:
    with _create_lock():
        _remove_stack()


def _create_lock() -> FileLock:
    STATE_DIRECTORY.mkdir(mode=0o700, exist_ok=True)
    return FileLock(STATE_DIRECTORY / "lock")


def _deploy(state: State) -> None:
    with patch.dict(os.environ, state.build_aws_environment()):
        result = deploy_stack(STACK_NAME, PARAMETERS)
    # Saved at once, because a retry would not return the token again.
    state.token = result.token or state.token
    state.save()
    deployment = Deployment(state)
    deployment.wait_for_functions()
    deployment.run_index_setup(deployment.invoke)
    state.url, state.deployed = deployment.url, result.bundle_version
    state.save()


def _remove_stack() -> None:
    """Kill the services, and delete their state, data and logs."""
    if state := State.load():
        kill_processes(state.processes.values())
    State.delete()
    shutil.rmtree(get_work_directory(), ignore_errors=True)
    for log_path in STATE_DIRECTORY.glob("*.log"):
        log_path.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["up", "down"])
    if parser.parse_args().command == "down":
        stop_stack()
    else:
        print(
            f"Rickhouse is at {start_stack().url}\nTo use it: set -a; . {os.path.relpath(ENV_FILE)}; set +a"
        )
