import os
from collections import Counter

import hypothesis
import pytest

from modelyard.settings import Settings
from tests.support import programs
from tests.support.registry import running

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"no test may skip in CI: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(
        report.longrepr[-1].removeprefix("Skipped: ").partition(";")[0]
        for report in terminalreporter.stats.get("skipped", [])
    )
    if reasons:
        terminalreporter.section("skipped tests")
        for reason, count in reasons.most_common():
            terminalreporter.line(f"{count:5}  {reason}")
        terminalreporter.line(
            "To run them all, use .ci/run. On Debian, it installs what they need."
        )


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("MODELYARD_", "AWS_", "GITHUB_", "GITLAB_", "ACTIONS_")):
            monkeypatch.delenv(name)
    for name, value in programs.AWS_SETTINGS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MODELYARD_WEBHOOK_NETWORKS", "127.0.0.1/32")
    for kind in ("CONFIG", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / "home"))


def installed(make):
    try:
        return make()
    except programs.NotInstalled as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="session")
def postgres():
    with installed(programs.Postgres) as server:
        yield server


@pytest.fixture(scope="session")
def minio():
    with installed(programs.Minio) as server:
        yield server


@pytest.fixture(scope="session")
def seaweedfs():
    with installed(programs.SeaweedFS) as server:
        yield server


@pytest.fixture
def local_settings(tmp_path):
    return Settings(data_dir=tmp_path / "data", admin_token=programs.TOKEN)


@pytest.fixture(params=["sqlite+folder", "postgres+minio"])
def environment(request, tmp_path, monkeypatch):
    """The variables that choose a new, empty catalog and store of each kind."""
    variables = {
        "MODELYARD_DATA_DIR": str(tmp_path / "data"),
        "MODELYARD_ADMIN_TOKEN": programs.TOKEN,
    }
    if request.param == "postgres+minio":
        s3 = request.getfixturevalue("minio")
        variables |= s3.client_settings | {
            "MODELYARD_DATABASE_URL": request.getfixturevalue("postgres").new_database(),
            "MODELYARD_STORAGE_URL": s3.new_store(),
        }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


@pytest.fixture
def settings(environment):
    return Settings()


@pytest.fixture
def registry(settings):
    """A live registry on each kind of catalog and store."""
    with running(settings) as live:
        yield live


@pytest.fixture
def local(local_settings):
    """A live registry on SQLite and a folder, for what does not depend on either."""
    with running(local_settings) as live:
        yield live
