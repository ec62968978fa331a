"""The admin commands, and damage for them to find."""

import json
import subprocess
import sys

import sqlalchemy as sa


def admin(*arguments, status=0, environment=None):
    command = [sys.executable, "-m", "modelyard", "admin", *map(str, arguments), "--json"]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return json.loads(result.stdout)


def sql(database, statement, **values):
    with database.write() as tx:
        assert tx.execute(sa.text(statement), values).rowcount


def flip_digit(text):
    """With one bit of its first decimal digit flipped."""
    at = next(index for index, char in enumerate(text) if char.isdigit())
    return f"{text[:at]}{chr(ord(text[at]) ^ 1)}{text[at + 1 :]}"
