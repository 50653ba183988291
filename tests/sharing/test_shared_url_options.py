"""Each option in a store's URL is obeyed as the server's own client obeys it, or else refused by name."""

import shutil
from urllib.parse import quote

import pytest

from support.engines import PASSWORD, TELLTALE, make_certificate, program
from support.product import run
from support.relay import Relay
from support.team import assert_refused, assert_works, contents, on

postgres, valkey = on("postgresql"), on("valkey")


def psql(url, statement="SELECT 1"):
    return run([program("psql"), "-XAtqw", "-d", url, "-c", statement])


def assert_as_psql(team, *, connects, **options):
    url = team.engine.url(**options)
    assert (psql(url).returncode == 0) == connects
    done = team.machine(url).run("remember", "text")
    assert done.stdout.startswith("Saved") if connects else done.returncode == 1, done.stdout + done.stderr
    return done.stderr


@pytest.fixture
def network(team):
    return team.enter_context(Relay(team.engine.port))


# ---- Channel binding


@postgres
@pytest.mark.parametrize("user", ["memory", "by_password", "by_md5", "by_trust"])
def test_only_a_scram_login_can_be_bound(team, user):
    for binding in ("disable", "prefer"):
        assert_as_psql(team, connects=True, user=user, channel_binding=binding)
    said = assert_as_psql(team, connects=user == "memory", user=user, channel_binding="require")
    assert user == "memory" or "channel_binding" in said


@postgres
def test_a_server_that_asks_for_the_password_itself_does_not_get_it(team):
    """PostgreSQL logs a wrong password that it was sent, and nothing if the client hangs up instead."""

    def failures(**options):
        before = team.engine.log.count("password authentication failed")
        url = team.engine.url(user="by_password", password=f"wrong-{TELLTALE}", **options)
        assert team.machine(url).run("stats").returncode == 1
        return team.engine.log.count("password authentication failed") - before

    assert failures(channel_binding="require") == 0
    assert failures() > 0


@postgres
def test_it_needs_tls(team):
    assert "channel_binding" in assert_as_psql(team, connects=False, sslmode="disable", channel_binding="require")


@postgres
@pytest.mark.parametrize(
    "kind",
    [
        "ec -pkeyopt ec_paramgen_curve:secp384r1 -sha384",
        "rsa:2048 -sha1",
        "rsa:2048 -sha512",
        "rsa:2048 -sha384 -sigopt rsa_padding_mode:pss",
    ],
)
def test_it_takes_the_hash_of_the_certificates_signature(team, kind):
    with team.engine.presenting(kind):
        assert_as_psql(team, connects=True, channel_binding="require")


@on("pgbouncer")
def test_a_pooler_that_cannot_bind_is_used_or_refused_as_psql_does(team):
    assert_as_psql(team, connects=True, sslmode="require")
    can_bind = psql(team.engine.url(channel_binding="require")).returncode == 0
    assert_as_psql(team, connects=can_bind, channel_binding="require")


# ---- Certificates


@postgres
def test_a_root_without_a_mode_is_enforced(team, tmp_path):
    """Here psql would fall back on plain text."""
    assert_as_psql(team, connects=True, sslrootcert=team.engine.certificate)
    assert_refused(team.machine(team.engine.url(sslrootcert=make_certificate(tmp_path, "other"))), "certificate")


@postgres
def test_a_client_certificate_logs_in(team, tmp_path):
    certificate = team.engine.client_certificate
    key = shutil.copy(certificate.with_suffix(".key"), tmp_path)
    assert_as_psql(team, connects=True, user="by_cert", password="", sslcert=certificate, sslkey=key)
    assert_as_psql(team, connects=False, user="by_cert", password="")


@postgres
@pytest.mark.parametrize(
    "options", [{"sslmode": "disable", "ssl": "true"}, {"ssl": "true", "sslmode": "disable"}], ids=str
)
def test_of_ssl_and_sslmode_the_last_holds(team, network, options):
    is_encrypted = psql(team.engine.url(**options), "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    assert_works(team, team.engine.url(port=network.port, **options))
    assert (b"it works" not in b"".join(network.sent)) == (is_encrypted.ok().stdout.strip() == "t")


@valkey
def test_ssl_true_is_tls_and_verifies(team):
    network = team.enter_context(Relay(team.engine.tls_port))
    assert_works(team, team.engine.url(port=network.port, ssl="true", sslrootcert=team.engine.certificate))
    assert b"it works" not in b"".join(network.sent) and TELLTALE.encode() not in b"".join(network.sent)
    assert_refused(team.machine(team.engine.url(port=network.port, ssl="true")), "certificate")


@valkey
def test_a_root_without_tls_is_refused(team, network):
    machine = team.machine(team.engine.url(port=network.port, sslrootcert=team.engine.certificate))
    assert_refused(machine, "sslrootcert")
    assert network.connections == 0


# ---- Options that are not obeyed


UNKNOWN = {
    "postgresql": "ssl_mode=verify-full SSLMODE=require schema=app sslcrl=revoked.pem require_auth=scram-sha-256 ssl=1"
    " gssencmode=require target_session_attrs=read-write port=1 channel_binding=required connect_timeout=soon db=5",
    "valkey": "ssl_cert_reqs=required tls=true ssl=1 db=five sslmode=require dbname=5 protocol=3",
}


def test_they_are_refused_by_name_before_any_connection(team, network):
    for option in UNKNOWN[team.engine.name].split():
        done = team.machine(f"{team.engine.url(port=network.port)}?{option}").run("remember", "text")
        assert done.returncode and option.partition("=")[0] in done.stderr and TELLTALE not in done.stderr, option
    assert network.connections == 0


@on("pgbouncer")
def test_a_startup_option_that_a_pooler_refuses_is_an_error_and_not_an_outage(team):
    assert "options" in assert_as_psql(team, connects=False, options="-c geqo=off")


@postgres
def test_the_applications_name_and_a_login_in_the_query_reach_the_server(team):
    url = team.engine.url(user="", password="", application_name=team.prefix)
    url += f"&user=memory&password={quote(PASSWORD, safe='')}"
    psql(url).ok()
    assert_works(team, url)
    users = f"SELECT DISTINCT usename FROM pg_stat_activity WHERE application_name = '{team.prefix}'"
    assert team.engine.sql(users) == ["memory"]


# ---- Options that choose the place


def placed(team, option):
    """A URL whose option names another place than the usual, and a function that lists the names in that place."""
    engine, prefix = team.engine, team.prefix
    if option == "db":
        return engine.url(db=5), lambda: " ".join(engine.names(5))
    if option == "dbname":
        if not engine.sql("SELECT 1 FROM pg_database WHERE datname = 'other'"):
            engine.sql("CREATE DATABASE other OWNER memory")
        url = engine.url(dbname="other")
    else:
        engine.sql("CREATE SCHEMA IF NOT EXISTS other AUTHORIZATION memory")
        url = engine.url(options="-c search_path=other")
    tables = f"SELECT tablename FROM pg_tables WHERE schemaname = current_schema AND tablename ~ '{prefix}'"
    return url, lambda: psql(url, tables).ok().stdout


each_place = pytest.mark.parametrize(
    ("engine", "option"), [("postgresql", "options"), ("postgresql", "dbname"), ("valkey", "db")], indirect=["engine"]
)


@each_place
def test_the_store_is_where_the_servers_own_client_looks(team, option):
    url, names = placed(team, option)
    machine = team.machine(url)
    machine.run("remember", "zqplaced").ok()
    assert team.prefix in names()
    assert not any(team.prefix in name for name in team.engine.names())
    assert "zqplaced" not in machine.run("list", "--store-url", team.engine.url()).ok().stdout
    assert "zqplaced" in machine.run("list").ok().stdout


@each_place
def test_a_store_that_an_earlier_release_put_elsewhere_does_not_seem_empty(team, option):
    url, _ = placed(team, option)
    network = team.enter_context(Relay(team.engine.port))
    old = team.machine(url.replace(f":{team.engine.port}/", f":{network.port}/"))
    old.run_released("remember", "zqmisplaced").ok()
    with network.refusing():
        old.run_released("remember", "zqqueued").ok()
    usual = old.url.partition("?")[0]
    for machine in (old, team.machine(old.url)):
        assert_refused(machine, f"option {option}")
        assert usual.rpartition("@")[2] in machine.run("list").stderr
    chat = old.chat()
    assert "1.1.0" in chat.start() + str(chat.output)
    old.run("stats", "--store-url", usual).ok()
    assert sorted(contents(team.open().list(type="note"))) == ["zqmisplaced", "zqqueued"]
