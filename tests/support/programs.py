"""Real servers on free loopback ports, for tests and benchmarks."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import boto3
import httpx
import psutil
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

    def signal_all(self, number):
        """The process and its children. PostgreSQL's have process groups of their own."""
        own = psutil.Process(self.process.pid)
        own.suspend()
        family = [own, *own.children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family[1:]

    def kill(self):
        children = self.signal_all(signal.SIGKILL)
        self.process.wait()
        psutil.wait_procs(children, 3)

    def freeze(self):
        self.signal_all(signal.SIGSTOP)

    def thaw(self):
        self.signal_all(signal.SIGCONT)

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

    def execute(self, statement, database="postgres"):
        with psycopg.connect(f"{self.url}/{database}", autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, options=""):
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return f"{self.url}/{name}"


class PgBouncer(Program):
    """In transaction mode, with fewer sessions than a worker has connections."""

    def __init__(self, postgres):
        self.program = find_program("pgbouncer")
        super().__init__()
        if os.geteuid() == 0:  # It refuses to run as root too.
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        self.url = f"postgresql://modelyard@127.0.0.1:{self.port}"
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=modelyard\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            "default_pool_size = 3\nserver_round_robin = 1\n"
        )

    def command(self):
        return [self.program, "pgbouncer.ini"]

    ready = Postgres.ready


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
            "MINIO_KMS_SECRET_KEY": f"test-key:{'A' * 43}=",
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
        self.environment = {"MODELYARD_ADMIN_TOKEN": TOKEN, "XDG_STATE_HOME": str(self.folder)}
        self.environment |= dict(environment)
        self.workers, self.program = workers, program

    def command(self):
        return [*self.program, "serve", "--port", self.port, "--workers", self.workers]

    def ready(self):
        started = self.log().rpartition("serves at")[2].count("startup complete") >= self.workers
        return started and answers(f"{self.url}/readyz")


class SeaweedFS(S3Server):
    def __init__(self):
        self.program = find_program("weed")
        super().__init__()
        keys = {
            "accessKey": AWS_SETTINGS["AWS_ACCESS_KEY_ID"],
            "secretKey": AWS_SETTINGS["AWS_SECRET_ACCESS_KEY"],
        }
        identity = {
            "name": "test",
            "credentials": [keys],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def command(self):
        ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        ports |= {"s3.port": self.port, "s3.port.iceberg": 0}
        options = {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": ".", "s3.config": "s3.json"}
        options |= {"master.telemetry": "false", "master.volumeSizeLimitMB": 64, "volume.max": 200}
        options |= {"volume.preStopSeconds": 0}
        return [self.program, "server", "-s3", *(f"-{k}={v}" for k, v in (ports | options).items())]

    def ready(self):
        """After its first volume it waits 15 s for other servers, and holds up writes meanwhile."""
        if not answers(f"{self.url}/healthz"):
            return False
        self._bucket = super().new_store().split("/")[2]
        self.client().put_object(Bucket=self._bucket, Key="first", Body=bytes(1 << 20))
        return wait_until(lambda: "Registered Volume 2" in self.log())

    def new_store(self):
        """In the bucket that is ready. Each new one would wait for volumes of its own."""
        return f"s3://{self._bucket}/{secrets.token_hex(6)}"

    def stop(self):
        self.kill()


class OidcProvider(Program):
    """The npm package oidc-provider, with one client."""

    def __init__(self, callback, secret):
        self.program, self.client = find_program("node"), (callback, secret)
        folders = [str(ROOT / ".cache/programs/node_modules"), os.environ.get("NODE_PATH", "")]
        if not any(Path(folder, "oidc-provider").is_dir() for folder in folders):
            raise NotInstalled("oidc-provider is not installed; .ci/run shows how to get it")
        super().__init__()
        self.environment = {"NODE_PATH": os.pathsep.join(folders)}

    def command(self):
        return [self.program, ROOT / "tests/support/oidc_provider.cjs", self.port, *self.client]

    def ready(self):
        return answers(f"{self.url}/.well-known/openid-configuration")


class Nginx(Program):
    """A proxy that serves a registry under /registry, with a limit on bodies."""

    def __init__(self, upstream, *, tls=False):
        self.program = find_program("nginx")
        super().__init__()
        self.folder.chmod(0o755)
        self.url += "/registry"
        site = (ROOT / "deploy/nginx.conf").read_text().replace("http://127.0.0.1:8000", upstream)
        listen = f"listen 127.0.0.1:{self.port}"
        if tls:
            self.url = self.url.replace("http:", "https:")
            listen += " ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem"
            request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
            files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
            command = [find_program("openssl"), *request.split(), *files.split()]
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        buffers = "".join(
            f"{n}_temp_path {n};" for n in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (self.folder / "nginx.conf").write_text(
            "daemon off; pid pid; events {} "
            f"http {{ access_log access.log; {buffers} "
            f"server {{ {listen}; {site} }} }}"
        )

    def command(self):
        return [self.program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]

    def ready(self):
        return answers(f"{self.url}/healthz")
