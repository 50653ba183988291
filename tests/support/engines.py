"""Real PostgreSQL, PgBouncer and Valkey servers on loopback, each in a temporary folder, with passwords and TLS.

`python -m support.engines` starts all three, prints their URLs, and stops them when it is interrupted.
"""

import functools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import MappingProxyType
from urllib.parse import quote, urlencode

from support import outside
from support.product import PATIENCE, environment, run, wait_for

TELLTALE = "zqhorse"  # in every password, and the same however that is encoded
PASSWORD = f"p@ss/{TELLTALE}:50%#"
ADMIN_PASSWORD = f"admin-{TELLTALE}"


def program(name):
    """Debian keeps these servers off PATH, and .ci/engines puts Valkey among the tools."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [outside.TOOLS / "valkey" / "bin", *versions, "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or outside.need(name)


def make_certificate(folder, name="server", kind="ec -pkeyopt ec_paramgen_curve:prime256v1"):
    """A self-signed certificate for 127.0.0.1 alone, so `localhost` is a wrong name for it. Returns its file."""
    request = f"req -x509 -newkey {kind} -nodes -days 2"
    about = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", folder / f"{name}.crt", "-keyout", folder / f"{name}.key"]
    run([outside.need("openssl"), *request.split(), *about, *files]).ok()
    return folder / f"{name}.crt"


@contextmanager
def reserved_port():
    """A port that our own server can listen on again and again, and that refuses connections in between."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def account():
    """The arguments that run a program as someone other than root, whom PostgreSQL and PgBouncer refuse."""
    return {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


class Server(ExitStack):
    """Runs for the length of a `with` block. A subclass gives `prepare`, `command`, `answers` and `url`."""

    STOP, CRASH = signal.SIGTERM, signal.SIGKILL
    process = None

    def __enter__(self):
        try:
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="memory-engine-")))
            self.data = self.folder / "data"
            self.data.mkdir(mode=0o700)
            self.port = self.enter_context(reserved_port())
            self.certificate = make_certificate(self.folder)
            self.callback(self.stop)
            self.prepare()
        except BaseException:
            self.close()
            raise
        return self

    def hand_over(self, pattern="*"):
        """Give the folder, and the files in it that match, to the server's account."""
        if owner := self.owner():
            for path in (self.folder, *self.folder.glob(pattern)):
                os.chown(path, owner["user"], owner["group"])

    def spawn(self, command):
        self.hand_over("**/*")
        with open(self.folder / "log", "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            env = environment({"LC_ALL": "C"})
            return subprocess.Popen(list(map(str, command)), cwd=self.folder, env=env, **streams, **self.owner())

    owner = staticmethod(account)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self):
        self.process = self.spawn(self.command())
        wait_for(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, self.log

    def stop(self, *, crash=False):
        if self.process:
            self.process.send_signal(self.CRASH if crash else self.STOP)
            self.process.wait(PATIENCE)

    @contextmanager
    def stopped(self, *, crash=False):
        self.stop(crash=crash)
        try:
            yield
        finally:
            self.start()

    def address(self, scheme, user, password, host, port, path, query):
        login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if password else f"{user}@" if user else ""
        options = urlencode(query, safe="/", quote_via=quote)
        return f"{scheme}://{login}{host}:{port}/{path}{'?' if query else ''}{options}"


class Postgres(Server):
    """The role `memory` owns the database `memory`, and is no superuser. Each role in LOGINS logs in another way."""

    name, variable = "postgresql", "DATABASE_URL"
    UNENCRYPTED = MappingProxyType({"sslmode": "disable"})
    STOP, CRASH = signal.SIGINT, signal.SIGQUIT  # SIGQUIT ends every backend at once, with no checkpoint
    LOGINS = ("by_password", "by_md5", "by_trust", "by_cert")

    def prepare(self):
        (self.folder / "password").write_text(ADMIN_PASSWORD)
        options = "-D data -U admin --pwfile password -A scram-sha-256 -E UTF8 --locale C --no-sync --wal-segsize 4"
        assert self.spawn([program("initdb"), *options.split()]).wait(PATIENCE) == 0, self.log
        self.client_certificate = make_certificate(self.folder, "by_cert")
        rules = [f"hostssl all {role} 127.0.0.1/32 {role[3:]}" for role in self.LOGINS]
        (self.data / "pg_hba.conf").write_text("\n".join([*rules, "host all all 127.0.0.1/32 scram-sha-256\n"]))
        with open(self.data / "postgresql.conf", "a") as settings:
            settings.write("ssl = on\nssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'\n")
        self.start()
        self.sql(f"CREATE ROLE memory LOGIN PASSWORD '{PASSWORD}'; CREATE DATABASE memory OWNER memory", "postgres")
        roles = (f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' IN ROLE memory" for role in self.LOGINS)
        self.sql(";".join(["SET password_encryption = md5", *roles]))

    def command(self):
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        settings.update(shared_buffers="32MB", log_connections=True, ssl_ca_file=self.client_certificate)
        return [program("postgres"), "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]

    def answers(self):
        return run([program("pg_isready"), "-h", "127.0.0.1", "-p", self.port, "-U", "admin"]).returncode == 0

    def url(self, *, user="memory", password=PASSWORD, host="127.0.0.1", port=None, database="memory", **query):
        return self.address("postgresql", user, password, host, port or self.port, database, query)

    def client(self, name, *arguments, database="memory", stdin=""):
        url = self.url(user="admin", password=ADMIN_PASSWORD, database=database)
        return run([program(name), "-d", url, *arguments], stdin=stdin, env={"PGCLIENTENCODING": "UTF8"}).ok().stdout

    def sql(self, statements, database="memory"):
        """Run statements as the superuser, and return the lines that psql prints."""
        return self.client("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", database=database, stdin=statements).splitlines()

    @property
    def version(self):
        return self.sql("SHOW server_version")[0].split()[0]

    def names(self):
        return set(self.sql("SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace"))

    def records(self, prefix):
        """All that is stored under a prefix, as text."""
        return self.client("pg_dump", "--data-only", "--table", f"{prefix}_*")

    def dump(self, prefix):
        return self.client("pg_dump", "--clean", "--table", f"{prefix}_*")

    def erase(self, prefix):
        tables = self.sql(f"SELECT tablename FROM pg_tables WHERE starts_with(tablename, '{prefix}_')")
        self.sql(f"DROP TABLE {', '.join(tables)}")

    @contextmanager
    def undone(self, prefix):
        """Back up, and at the end of the block restore that backup."""
        dump = self.dump(prefix)
        yield
        self.sql(dump)

    @contextmanager
    def configured(self, **settings):
        """Change some of the running server's settings for the length of the block."""
        self._reload([f"ALTER SYSTEM SET {name} = '{value}'" for name, value in settings.items()])
        try:
            yield
        finally:
            self._reload(["ALTER SYSTEM RESET ALL"])

    def _reload(self, statements):
        loaded = "SELECT pg_conf_load_time()"
        before = self.sql(";".join([loaded, *statements, "SELECT pg_reload_conf()"]))[0]
        wait_for(lambda: self.sql(loaded)[0] != before)

    @contextmanager
    def presenting(self, kind):
        """Use a new certificate with this kind of key and signature for the length of the block."""
        certificate = make_certificate(self.folder, "other", kind)
        self.hand_over()
        with self.configured(ssl_cert_file=certificate, ssl_key_file=certificate.with_suffix(".key")):
            yield


class Pooler(Server):
    """PgBouncer in transaction mode, which hands each transaction the next of a few connections."""

    name, variable = "postgresql", "DATABASE_URL"
    UNENCRYPTED = Postgres.UNENCRYPTED

    def __init__(self, postgres):
        super().__init__()
        self.postgres = postgres

    def prepare(self):
        (self.folder / "users").write_text(f'"memory" "{PASSWORD}"\n')
        settings = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": ""}
        settings.update(auth_type="scram-sha-256", auth_file="users", pool_mode="transaction", default_pool_size=3)
        settings.update(server_round_robin=1, server_reset_query_always=1)  # so no state outlives a transaction
        settings.update(client_tls_sslmode="allow", client_tls_cert_file="server.crt", client_tls_key_file="server.key")
        settings.update(server_login_retry=1)
        lines = ["[databases]", f"memory = host=127.0.0.1 port={self.postgres.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        self.start()

    def command(self):
        return [program("pgbouncer"), "pgbouncer.ini"]

    answers = Postgres.answers
    url = Postgres.url


class Valkey(Server):
    """The user `memory` may run all but the administrator's commands, as on a hosted service. Every write is synced."""

    name, variable = "valkey", "VALKEY_URL"
    UNENCRYPTED = MappingProxyType({})
    owner = staticmethod(dict)

    def prepare(self):
        self.tls_port = self.enter_context(reserved_port())
        self.start()

    def command(self):
        settings = f"""--bind 127.0.0.1 --port {self.port} --tls-port {self.tls_port} --tls-auth-clients no
            --tls-cert-file ../server.crt --tls-key-file ../server.key --dir data
            --appendonly yes --appendfsync always --requirepass {ADMIN_PASSWORD}
            --user memory on >{PASSWORD} ~* &* +@all -@admin"""
        return [program("valkey-server"), *settings.split(), "--save", ""]

    def cli(self, *words):
        command = [program("valkey-cli"), "-h", "127.0.0.1", "-p", self.port, "-e", "--raw", *words]
        return run(command, env={"REDISCLI_AUTH": ADMIN_PASSWORD})

    def call(self, *words):
        """Run a command as the administrator, and return the lines of its reply."""
        return self.cli(*words).ok().stdout.strip().splitlines()

    def answers(self):
        return self.cli("PING").stdout.strip() == "PONG"

    def url(self, *, user="memory", password=PASSWORD, host="127.0.0.1", port=None, database=0, tls=False, **query):
        scheme, usual_port = ("rediss", self.tls_port) if tls else ("redis", self.port)
        return self.address(scheme, user, password, host, port or usual_port, database, query)

    @property
    def version(self):
        return next(line for line in self.call("INFO", "server") if "valkey_version" in line).split(":")[1]

    def names(self, database=0):
        return set(self.call("-n", database, "KEYS", "*"))

    def records(self, prefix):
        """All that is stored under a prefix, as text."""
        readers = {"hash": ["HGETALL"], "zset": ["ZRANGE", 0, -1], "string": ["GET"], "none": ["GET"]}
        lines = []
        for name in self.names():
            if prefix in name:
                command, *rest = readers[self.call("TYPE", name)[0]]
                lines += [name, *self.call(command, name, *rest)]
        return "\n".join(lines)

    def erase(self, prefix):
        self.call("DEL", *(name for name in self.names() if prefix in name))

    @contextmanager
    def undone(self, _prefix):
        """Back up, and at the end of the block restore that backup."""
        with self.stopped():
            backup = shutil.copytree(self.data, self.folder / "backup")
        yield
        with self.stopped():
            shutil.rmtree(self.data)
            backup.rename(self.data)

    @contextmanager
    def configured(self, name, value):
        before = self.call("CONFIG", "GET", name)[1]
        self.call("CONFIG", "SET", name, value)
        try:
            yield
        finally:
            self.call("CONFIG", "SET", name, before)


class ClusterNode(Valkey):
    """A node that knows no other yet, and has no slots."""

    def prepare(self):
        self.bus_port = self.enter_context(reserved_port())
        super().prepare()

    def command(self):
        return [*super().command(), "--cluster-enabled", "yes", "--cluster-port", self.bus_port]


@functools.cache
def running(name, config):
    """The server "postgresql", "pgbouncer" or "valkey". It is started once, and stopped when pytest ends."""
    if name == "pgbouncer":
        server = Pooler(running("postgresql", config))
    else:
        server = {"postgresql": Postgres, "valkey": Valkey}[name]()
    config.add_cleanup(server.__enter__().close)
    return server


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Postgres() as postgres, Pooler(postgres) as pooler, Valkey() as valkey:
        urls = {
            "PG": postgres.url(),
            "PG_TLS": postgres.url(sslmode="verify-full", sslrootcert=postgres.certificate),
            "PG_ADMIN": postgres.url(user="admin", password=ADMIN_PASSWORD),
            "POOLER": pooler.url(),
            "VALKEY": valkey.url(),
            "VALKEY_TLS": valkey.url(tls=True),
            "VALKEY_ADMIN": valkey.url(user="default", password=ADMIN_PASSWORD),
            "VALKEY_CERTIFICATE": valkey.certificate,
            "ENGINES_PID": os.getpid(),
        }
        print(*(f"{name}='{value}'" for name, value in urls.items()), sep="\n", flush=True)
        signal.pause()
