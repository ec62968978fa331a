import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from modelyard import cli
from tests.support import exports
from tests.support.corpus import broken, case, contents, model_bytes, write
from tests.support.programs import TOKEN, Server, free_port

LENET = case("lenet").model


@pytest.fixture
def run(monkeypatch, capsys):
    def call(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["modelyard", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        out, err = capsys.readouterr()
        assert ended.value.code == code, out + err
        return json.loads(out) if "--json" in arguments else out + err

    return call


def test_exit_codes_tell_causes_apart(shell, run, monkeypatch):
    write(Path("bad"), broken("empty"))
    run("push", "team/net", LENET)
    run("gates", "set", "team", "prod", "--metric", "f1>=0.9")
    outcomes = [
        run("push", "team/net", "absent.onnx", code=2),
        run("push", "team/net", "bad", code=3),
        run("promote", "team/net@1", "prod", code=4),
        run("show", "team/net@9", code=7),
        run("promote", "team/net@1", "test", "--expected", 5, code=8),
    ]
    assert run("show", "team/net@9", "--json", code=7)["code"] == "not_found"
    monkeypatch.setenv("MODELYARD_TOKEN", "wrong")
    outcomes.append(run("ls", code=6))
    monkeypatch.setenv("MODELYARD_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr("modelyard.client.transport.time", type("Clock", (), {"sleep": float}))
    outcomes.append(run("ls", code=5))
    assert all(text.startswith("modelyard: ") and text.count("\n") == 1 for text in outcomes)


def test_every_command_has_json():
    def leaves(command):
        children = getattr(command, "commands", {}).values()
        return [leaf for child in children for leaf in leaves(child)] or [command]

    commands = leaves(typer.main.get_command(cli.app))
    lacking = [c.name for c in commands if not any("--json" in p.opts for p in c.params)]
    assert lacking == ["serve"]


def test_a_folder_is_pushed_without_its_litter(shell, run):
    files = {"Modèle 猫.bigdl": model_bytes("mlp"), "docs/README.md": b"# Hello", "empty": b""}
    litter = {".git/HEAD": b"x", ".DS_Store": b"x", "docs/Thumbs.db": b"x", ".cache/a": b"x"}
    said = run("push", "Team/Net", write(Path("in"), files | litter))
    assert all(name in said for name in ("Skipped", ".git", ".cache", ".DS_Store", "Thumbs.db"))
    run("pull", "team/net")
    assert contents("net") == files


def test_advice_is_in_the_words_of_the_command_line(shell, run):
    write(Path("in"), {"model.bigdl": model_bytes("mlp"), "log.txt": b"1", ".env": b"2"})
    Path("in/data").symlink_to(LENET)
    assert "--include or --exclude" in run("push", "team/net", "in", code=2)
    assert "--format opaque" in run("push", "team/net", "in/log.txt", code=3)
    run("push", "team/net", "in", "--exclude", "data", "--exclude", "*.txt", "--include", ".env")
    write(Path("net"), {"model.bigdl": b"mine"})
    assert "--force" in run("pull", "team/net", code=8)
    run("pull", "team/net", "--force")
    assert contents("net") == {"model.bigdl": model_bytes("mlp"), ".env": b"2"}


def test_what_a_file_would_run_is_shown(shell, run):
    Path("model.pkl").write_bytes(pickle.dumps(os.getpid))
    run("push", "team/net", "model.pkl")
    for said in (run("inspect", "model.pkl"), run("show", "team/net@1")):
        assert re.search(r"Runs code +model.pkl: posix.getpid", said)


def test_local_files_need_no_server(run, tmp_path):
    table = run("inspect", LENET, "--input-shape", "2x28x28")
    assert "SpatialConvolution" in table
    assert f"{case('lenet').parameter_count:,}" in table
    models = {
        f"{n}.onnx": exports.classifier(outputs=f"float[batch, {n}] y", classes=n) for n in (5, 10)
    }
    write(tmp_path, {name: model.SerializeToString() for name, model in models.items()})
    assert "breaks callers" in run(
        "diff", tmp_path / "5.onnx", tmp_path / "10.onnx", "--check", code=4
    )


def test_names_cannot_drive_a_terminal(shell, run):
    model = exports.classifier()
    model.graph.node[0].name = "\x1b[2J\n::error::x"
    shell.publish(model.SerializeToString(), description="::add-mask::x")
    shown = run("inspect", "team/net") + run("show", "team/net")
    assert "\x1b" not in shown
    assert not any(line.strip().startswith("::") for line in shown.splitlines())


def test_a_team_is_managed_without_curl(shell, run):
    run("push", "team/net", LENET, "--alias", "prod")
    for group, subject, making, name in (
        ("users", [], ["set", "ci", "--kind", "service"], None),
        ("members", ["team"], ["set", "team", "ci", "Writer"], "ci"),
        ("tokens", [], ["create", "--days", 1], 2),
        ("gates", ["team"], ["set", "team", "prod", "--finite"], "prod"),
        ("issuers", [], ["set", "own", "http://127.0.0.1:1"], None),
        ("trust", ["team"], ["set", "team", "main", "--issuer", "own", "--claim", "sub=x"], "main"),
        ("webhooks", ["team"], ["create", "team", "http://127.0.0.1:1"], 1),
    ):
        before = run(group, "ls", *subject, "--json")
        run(group, *making)
        assert len(run(group, "ls", *subject).splitlines()) == len(before) + 2
        if name:
            run(group, "rm", *subject, name)
            assert len(run(group, "ls", *subject, "--json")) == len(before)


def test_a_server_on_this_machine_needs_no_login_and_another_does():
    def modelyard(*arguments, **options):
        command = [sys.executable, "-m", "modelyard", *arguments]
        return subprocess.run(command, capture_output=True, text=True, **options)

    home = {"XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}
    with Server({"MODELYARD_ADMIN_TOKEN": ""} | home), Server() as other:
        assert "Pushed team/net@1" in modelyard("push", "team/net", LENET).stdout
        elsewhere = modelyard("ls", env=os.environ | {"MODELYARD_URL": other.url})
        assert "modelyard login" in elsewhere.stderr
        assert modelyard("login", other.url, input=f"{TOKEN}\n").returncode == 0
        assert modelyard("ls", "--json").stdout.strip() == "[]"


def test_a_repeated_push_says_when_its_alias_has_left(shell, run):
    for number in (1, 2):
        run("push", "team/net", LENET, "--alias", "prod", "--tag", f"n={number}")
    run("rollback", "team/net", "prod")
    for _ in range(2):
        said = run("push", "team/net", LENET, "--alias", "prod", "--tag", "n=2", code=8)
        assert ("team/net@2" in said, "promote" in said) == (True, True)
        run("push", "team/net", case("mlp").model)
    assert run("show", "team/net@prod", "--json")["number"] == 1


def test_a_backup_replaces_only_a_backup(local, local_settings, run, monkeypatch, tmp_path):
    monkeypatch.setenv("MODELYARD_DATA_DIR", str(local_settings.data_dir))
    monkeypatch.setattr("tempfile.tempdir", None)
    for _ in range(2):
        run("admin", "backup", tmp_path / "backup.gz")
    assert "not a backup" in run("admin", "backup", local_settings.data_dir / "catalog.db", code=2)
