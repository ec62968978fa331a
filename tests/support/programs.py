"""Real servers on free loopback ports, for tests and benchmarks."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import boto3
import httpx
import psycopg

ROOT = Path(__file__).parents[2]
TOKEN = "a-token-for-tests-only"
AWS_SETTINGS = {
    "AWS_ACCESS_KEY_ID": "test-access-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret-key",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class NotInstalled(Exception):
    pass


def find_program(name):
    folders = [ROOT / ".cache/programs/bin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))]
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"])
    if found := shutil.which(name, path=path):
        return found
    raise NotInstalled(f"{name} is not installed; .ci/run shows how to get it")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} did not hold within {seconds} s")
        time.sleep(0.02)
    return result


def answers(url):
    try:
        return httpx.get(url, timeout=2, verify=False).status_code == 200
    except httpx.TransportError:
        return False


class Program:
    """A server process in a folder of its own. It can be stopped and started again."""

    stop_signal = signal.SIGTERM
    user = None

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="modelyard-test-"))
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {}
        self.process = None

    def start(self):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("MODELYARD_")}
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command())),
                env=inherited | self.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=self.user,
                start_new_session=True,
            )
        wait_until(lambda: self.process.poll() is not None or self.ready(), 120)
        if self.process.poll() is not None:
            raise RuntimeError(self.log())
        return self

    def log(self):
        return (self.folder / "log").read_text()

    def stop(self):
        self.process.send_signal(self.stop_signal)
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder)


class Postgres(Program):
    stop_signal = signal.SIGINT

    def __init__(self):
        initdb = find_program("initdb")
        super().__init__()
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        self.url = f"postgresql://modelyard@127.0.0.1:{self.port}"
        # A collation and a time zone unlike SQLite's, as on many real servers.
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US"]
        subprocess.run(
            [initdb, "--username=modelyard", "--auth=trust", "--no-sync", *locale, "data"],
            cwd=self.folder,
            user=self.user,
            check=True,
            capture_output=True,
        )

    def command(self):
        settings = ["-h", "127.0.0.1", "-p", self.port, "-k", "", "-c", "timezone=Asia/Tokyo"]
        return [find_program("postgres"), "-D", "data", *settings]

    def ready(self):
        try:
            psycopg.connect(f"{self.url}/postgres").close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"


class S3Server(Program):
    @property
    def client_settings(self):
        return AWS_SETTINGS | {"AWS_ENDPOINT_URL": self.url}

    def client(self):
        return boto3.Session(
            AWS_SETTINGS["AWS_ACCESS_KEY_ID"], AWS_SETTINGS["AWS_SECRET_ACCESS_KEY"]
        ).client("s3", "us-east-1", endpoint_url=self.url)

    def new_store(self):
        bucket = f"test-{secrets.token_hex(6)}"
        self.client().create_bucket(Bucket=bucket)
        return f"s3://{bucket}/registry"


class Minio(S3Server):
    def __init__(self):
        self.program = find_program("minio")
        super().__init__()
        self.environment = {
            "MINIO_ROOT_USER": AWS_SETTINGS["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": AWS_SETTINGS["AWS_SECRET_ACCESS_KEY"],
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }

    def command(self):
        address = f"127.0.0.1:{self.port}"
        return [self.program, "server", "data", "--address", address, "--certs-dir", "certs"]

    def ready(self):
        return answers(f"{self.url}/minio/health/cluster")


class Server(Program):
    """`modelyard serve`, as users run it."""

    def __init__(self, environment=(), workers=1, program=(sys.executable, "-m", "modelyard")):
        super().__init__()
        self.environment = {"MODELYARD_ADMIN_TOKEN": TOKEN, **dict(environment)}
        self.workers, self.program = workers, program

    def command(self):
        return [*self.program, "serve", "--port", self.port, "--workers", self.workers]

    def ready(self):
        started = self.log().count("startup complete") >= self.workers
        return started and answers(f"{self.url}/readyz")
