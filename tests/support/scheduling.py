"""Assigns tests to xdist groups, and serializes the tests that disrupt the local stack."""

import ast
import inspect
import textwrap
from contextlib import closing, contextmanager
from functools import cache

from filelock import ReadWriteLock

SHARED_STORE_GROUP = "shared-store"
# By fixture name, the attributes that give no access to the deployment's store.
_ISOLATED_ATTRIBUTES = {
    "profile": {"create_environment", "open_isolated_project", "open_temporary_store"},
    "stack": {"create_temporary_backend", "create_temporary_environment", "deployment", "state"},
}


def get_group_name(item):
    """Return the xdist group of `item`. A group runs serially on one worker."""
    if not item.get_closest_marker("stack"):
        return item.path.parent.name + "-" + item.path.stem
    if _can_use_shared_store(item):
        return SHARED_STORE_GROUP
    return "stack-" + item.path.parent.name + "-" + item.path.stem


def get_group_rank(item):
    """Return the sort key of `item`: the longest group first, then the tests that need no stack."""
    if not item.get_closest_marker("stack"):
        return 1
    return 0 if _can_use_shared_store(item) else 2


def _can_use_shared_store(item):
    """Return False only if the test and all its fixtures use nothing but `_ISOLATED_ATTRIBUTES`."""
    if not _ISOLATED_ATTRIBUTES.keys() & set(item.fixturenames):
        return True
    functions = [item.function]
    for definitions in item._fixtureinfo.name2fixturedefs.values():
        functions += [definition.func for definition in definitions]
    return not all(map(_is_isolated, functions))


@cache
def _is_isolated(function):
    """Return whether `function` uses `profile` and `stack` only to access `_ISOLATED_ATTRIBUTES`."""
    fixture_names = _ISOLATED_ATTRIBUTES.keys() & inspect.signature(function).parameters.keys()
    if not fixture_names:
        return True
    for parent in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
        attribute = parent.attr if isinstance(parent, ast.Attribute) else None
        for child in ast.iter_child_nodes(parent):
            is_fixture = isinstance(child, ast.Name) and child.id in fixture_names
            if is_fixture and attribute not in _ISOLATED_ATTRIBUTES[child.id]:
                return False
    return True


@contextmanager
def lock_stack(*, exclusive):
    """Hold the stack's read/write lock, which all workers share."""
    from localstack.state import STATE_DIRECTORY

    STATE_DIRECTORY.mkdir(mode=0o700, exist_ok=True)
    with (
        closing(ReadWriteLock(STATE_DIRECTORY / "tests.lock", is_singleton=False)) as lock,
        lock.write_lock() if exclusive else lock.read_lock(),
    ):
        yield
