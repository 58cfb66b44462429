# SPDX-License-Identifier: BSD-2-Clause
"""The fixtures of the end-to-end tests. docs/testing.md introduces them."""

import os
import resource
import signal

import pytest

pytest.register_assert_rewrite("harness", "stories")

from harness import cgroups, namespaces, scaled  # noqa: E402
from harness.lab import Lab  # noqa: E402

TEST_TIMEOUT_S = 120
LAB = pytest.StashKey()


def pytest_configure():
    # Termination then unwinds the fixtures, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def time_limit_s(item):
    own = item.get_closest_marker("timeout")
    return own.args[0] if own else TEST_TIMEOUT_S


def pytest_collection_modifyitems(items):
    # The longest go first, so that the short ones fill the time beside them.
    items.sort(key=time_limit_s, reverse=True)
    for item in items:
        item.add_marker(pytest.mark.timeout(scaled(time_limit_s(item))), append=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when == "call" and LAB in item.stash:
        report.sections.extend(item.stash[LAB].evidence())


@pytest.fixture(scope="session")
def session_cgroup():
    if os.geteuid() != 0:
        pytest.fail("these tests load BPF and make namespaces: run them as root", pytrace=False)
    with cgroups.session() as path:
        yield path


@pytest.fixture
def lab(session_cgroup, request):
    """A private network, private state directories, and all that a test starts in them."""
    with namespaces.private(), Lab(session_cgroup) as opened:
        request.node.stash[LAB] = opened
        yield opened


@pytest.fixture
def app(lab):
    """The cgroup that most tests protect, and call from."""
    return lab.cgroup("app")
