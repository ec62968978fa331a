import pytest

from modelyard.settings import Settings


@pytest.fixture
def lose_catalog(request, environment, monkeypatch):
    def lose():
        if "MODELYARD_DATABASE_URL" in environment:
            monkeypatch.setenv(
                "MODELYARD_DATABASE_URL", request.getfixturevalue("postgres").new_database()
            )
        for file in Settings().data_dir.glob("catalog.db*"):
            file.unlink()

    return lose
