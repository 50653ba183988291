"""Passwords, certificates and privileges: what works, and that each failure is named and gives no password away."""

import base64
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_mcp import MemoryMCPError
from support.engines import ADMIN_PASSWORD, PASSWORD, TELLTALE, make_certificate
from support.loopback import Loopback, held_port
from support.product import run
from support.relay import Relay
from support.team import assert_refused, assert_works, contents, on, on_all


@on_all
@pytest.mark.parametrize("login", [{"password": f"wrong-{TELLTALE}"}, {"password": ""}, {"user": "stranger"}], ids=str)
def test_a_wrong_login_is_named(team, login):
    assert_refused(team.machine(team.engine.url(**login)), "password")


def test_a_password_that_was_changed_after_joining_is_an_error_and_not_an_outage(team):
    machine = team.machine()
    machine.run("remember", "before").ok()
    machine.settings["store_url"] = team.engine.url(password=f"old-{TELLTALE}")
    assert_refused(machine, "password")
    chat = machine.chat()
    chat.start()
    assert "password" in str(chat.output) and TELLTALE not in str(chat.output)
    assert run(["grep", "-rl", TELLTALE, machine.home]).stdout == ""


def test_the_password_is_in_no_output_and_no_file(team):
    laptop = team.laptop()
    server = laptop.serve()

    def everything_said():
        commands = (["remember", "text"], ["stats"], ["stats", "--json"], ["doctor"], ["forget", "no"], ["export"])
        said = [laptop.run(*arguments) for arguments in (*commands, ["backup"], ["restore", laptop.replica])]
        laptop.chat().say("Remember that I prefer tabs.")
        pages = [server.get(path).text for path in ("/health", "/metrics")] + [server.post("/api/overview", {}).text]
        return repr([[done.stdout + done.stderr for done in said], pages, server.api("stats")])

    said = everything_said()
    with laptop.network.refusing():
        said += everything_said()
    assert f"127.0.0.1:{laptop.network.port}" in said
    assert TELLTALE not in said + server.stderr
    assert run(["grep", "-rl", TELLTALE, laptop.home]).stdout == ""


def test_a_machine_that_never_joined_says_that_it_cannot(team):
    with held_port() as port:
        machine = team.machine(team.engine.url(port=port))
        assert_refused(machine, f"127.0.0.1:{port}")
        assert f"127.0.0.1:{port}" in machine.stdio().call_error("search", query="text")


def test_a_server_that_started_before_the_engine_joins_when_it_can(team):
    team.open().remember("already there", "k")
    network = team.enter_context(Relay(team.engine.port))
    with network.refusing():
        server = team.machine(team.engine.url(port=network.port)).stdio()
        server.call_error("recall", key="k")
    assert "already there" in server.call("recall", key="k")


@on("valkey")
def test_another_kind_of_server_on_the_port_gives_a_plain_error(team):
    with Loopback(lambda seen: (200, {}, b"")) as web, pytest.raises(MemoryMCPError, match=f"{web.port}"):
        team.machine(team.engine.url(port=web.port)).open()


@on_all
def test_a_broken_connection_is_made_again_unnoticed(team):
    laptop = team.laptop()
    memory = laptop.open()
    for number in range(3):
        laptop.network.cut()
        assert not memory.remember(f"note {number}", "k").queued
        laptop.network.cut()
        assert not memory.search("note").notice
    laptop.network.cut()
    assert memory.forget("k").version == 4


@on_all
def test_a_restart_of_the_server_goes_unnoticed(team):
    memory = team.open()
    memory.remember("before", "k")
    with team.engine.stopped():
        pass
    assert not memory.remember("after", "k").queued
    assert contents(team.open().history("k")) == ["after", "before"]


# ---- TLS


def secure(engine, **options):
    return engine.url(**{"tls": True} if engine.name == "valkey" else {"sslmode": "verify-full"}, **options)


@on_all
def test_a_trusted_certificate_is_accepted_and_nothing_travels_in_the_clear(team):
    network = team.enter_context(Relay(getattr(team.engine, "tls_port", team.engine.port)))
    assert_works(team, secure(team.engine, port=network.port, sslrootcert=team.engine.certificate))
    assert b"it works" not in b"".join(network.sent)


@pytest.mark.parametrize("fault", ["unknown", "another's", "wrong name", "missing file"])
def test_a_wrong_certificate_is_named(team, fault, tmp_path):
    options = {
        "unknown": {},
        "another's": {"sslrootcert": make_certificate(tmp_path, "other")},
        "wrong name": {"sslrootcert": team.engine.certificate, "host": "localhost"},
        "missing file": {"sslrootcert": tmp_path / "no-certificate.crt"},
    }
    assert_refused(team.machine(secure(team.engine, **options[fault])), "certificate")


def test_a_certificate_that_goes_wrong_after_joining_is_an_error_and_not_an_outage(team, tmp_path):
    machine = team.machine(secure(team.engine, sslrootcert=team.engine.certificate))
    machine.run("remember", "before").ok()
    machine.settings["store_url"] = secure(team.engine, sslrootcert=make_certificate(tmp_path, "other"))
    assert_refused(machine, "certificate")


def test_an_at_sign_in_the_query_does_not_end_the_login(team, tmp_path):
    """As in the home folder of someone who logs in by their mail address."""
    with held_port() as port:
        (folder := tmp_path / f"me@127.0.0.1:{port}").mkdir()
        root = shutil.copy(team.engine.certificate, folder / "0")
        assert_works(team, secure(team.engine, sslrootcert="ROOT").replace("ROOT", str(root)))


# ---- PostgreSQL


@on("postgresql")
@pytest.mark.parametrize(("mode", "encrypted"), [(None, True), ("disable", False), ("prefer", True), ("require", True)])
def test_sslmode_decides_on_encryption_and_the_password_never_travels(team, mode, encrypted):
    network = team.enter_context(Relay(team.engine.port))
    assert_works(team, team.engine.url(port=network.port, **{"sslmode": mode} if mode else {}))
    sent = b"".join(network.sent)
    assert (b"it works" not in sent) == encrypted
    assert TELLTALE.encode() not in sent and base64.b64encode(PASSWORD.encode()) not in sent


@on("postgresql")
def test_the_other_modes_are_as_in_libpq(team, tmp_path):
    url, ours, other = team.engine.url, team.engine.certificate, make_certificate(tmp_path, "other")
    assert_works(team, url(sslmode="allow"))
    assert_works(team, url(sslmode="verify-ca", sslrootcert=ours, host="localhost"))
    assert_refused(team.machine(url(sslmode="verify-ca", sslrootcert=other)), "certificate")
    assert_refused(team.machine(url(sslmode="require", sslrootcert=other)), "certificate")


@on("postgresql")
def test_a_server_without_tls_is_used_only_if_the_mode_allows(team):
    with team.engine.configured(ssl="off"):
        assert_works(team, team.engine.url())
        for options in ({"sslmode": "require"}, {"ssl": "true"}, {"sslrootcert": team.engine.certificate}):
            assert_refused(team.machine(team.engine.url(**options)), "tls")
        assert_refused(team.machine(team.engine.url(channel_binding="require")), "channel_binding")


@on("postgresql")
def test_urls_as_applications_write_them_work(team):
    url = team.engine.url
    assert_works(team, url().replace("postgresql:", "postgres:"))
    assert_works(team, url(connect_timeout=10, application_name="shop", sslmode="require", channel_binding="require"))


@on("postgresql")
def test_a_password_is_normalised_as_scram_demands(team):
    password = "pa\u00adss\u00a0ﬁ密码Ⅸ"
    team.engine.sql(f"CREATE ROLE {team.prefix} LOGIN PASSWORD '{password}' IN ROLE memory")
    assert_works(team, team.engine.url(user=team.prefix, password=password))


@on("postgresql")
def test_a_database_in_no_particular_encoding_holds_any_text(team):
    team.engine.sql(f"CREATE DATABASE {team.prefix} OWNER memory ENCODING SQL_ASCII TEMPLATE template0")
    url = team.engine.url(database=team.prefix)
    saved = team.machine(url).open().remember("端口🎉 \x01\x7f\u2028", "键")
    assert team.machine(url).open().list() == [saved.entry]


@on("postgresql")
def test_a_missing_database_is_named(team):
    assert_refused(team.machine(team.engine.url(database="nowhere")), "nowhere")


@on("postgresql")
def test_a_role_needs_rights_to_the_tables_and_no_more(team):
    role, sql = team.prefix, team.engine.sql
    sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    machine = team.machine(team.engine.url(user=role))
    assert_refused(machine, "privilege")
    team.open().remember("made by the owner")
    assert_refused(machine, "privilege")
    tables = ", ".join(f"{team.prefix}_{name}" for name in ("head", "writes", "entries", "items"))
    sql(f"GRANT SELECT ON {tables} TO {role}")
    assert "made by the owner" in machine.run("list").ok().stdout
    assert "privilege" in machine.run("remember", "not allowed").stderr
    sql(f"GRANT INSERT, UPDATE, DELETE ON {tables} TO {role}")
    assert_works(team, machine.url)


@on("postgresql")
def test_a_table_of_the_users_own_under_our_prefix_is_left_alone(team):
    table = f"{team.prefix}_entries"
    team.engine.sql(f"SET ROLE memory; CREATE TABLE {table} (id int, title text); INSERT INTO {table} VALUES (1, 'x')")
    done = team.machine().run("remember", "text")
    assert done.returncode == 1 and "Traceback" not in done.stderr and "prefix" in done.stderr.lower()
    assert team.engine.sql(f"SELECT * FROM {table}") == ["1|x"]


@on("postgresql")
@pytest.mark.parametrize(
    "setting",
    ["default_transaction_isolation = serializable", "DateStyle = German", "TimeZone = 'Asia/Kathmandu'"],
)
def test_the_defaults_of_a_role_change_nothing(team, setting):
    team.engine.sql(f"CREATE ROLE {team.prefix} LOGIN PASSWORD '{PASSWORD}' IN ROLE memory")
    team.engine.sql(f"ALTER ROLE {team.prefix} SET {setting}")
    memories = [team.machine(team.engine.url(user=team.prefix)).open() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        saved = list(pool.map(lambda number: memories[number % 3].remember("text", f"k{number}", ttl=9), range(30)))
    assert not any(each.queued for each in saved)
    assert sorted(team.machine(team.engine.url(user=team.prefix)).open().list()) == sorted(each.entry for each in saved)


# ---- Valkey


@on("valkey")
def test_the_default_user_needs_only_a_password(team):
    assert_works(team, team.engine.url(user="", password=ADMIN_PASSWORD))


@on("valkey")
def test_database_numbers_are_separate_stores(team):
    machine = team.machine(team.engine.url(database=3))
    machine.run("remember", "in three").ok()
    assert any(team.prefix in name for name in team.engine.names(3))
    assert not any(team.prefix in name for name in team.engine.names(0))
    assert "in three" not in machine.run("list", "--store-url", team.engine.url()).ok().stdout
    assert_refused(team.machine(team.engine.url(database=99)), "db index")


@on("valkey")
def test_a_user_needs_rights_to_the_prefix_and_no_more(team):
    def allow(*rules):
        team.engine.call("ACL", "SETUSER", team.prefix, "reset", "on", f">{PASSWORD}", *rules)
        return team.engine.url(user=team.prefix)

    assert_refused(team.machine(allow("~other:*", "+@all")), "privilege")
    assert_refused(team.machine(allow("~*", "+@all", "-@scripting")), "privilege")
    assert_works(team, allow(f"~{{{team.prefix}}}:*", "+@all", "-@dangerous"))


@on("valkey")
def test_scripts_that_the_server_has_dropped_are_sent_again(team):
    memory = team.open()
    memory.remember("before", "k")
    team.engine.call("SCRIPT", "FLUSH")
    assert memory.remember("after", "k").entry.version == 2


@on("valkey")
def test_a_server_that_is_full_refuses_writes_and_still_answers(team):
    machine = team.machine()
    memory = machine.open()
    memory.remember("before", "k")
    with team.engine.configured("maxmemory", 1):
        with pytest.raises(MemoryMCPError, match="memory"):
            memory.forget("k")
        assert contents(memory.list()) == ["before"]
        machine.chat().say("Remember that I prefer tabs.")  # which is queued, and cannot be delivered
        assert contents(memory.list()) == ["before"]
    assert memory.remember("after", "k").entry.version == 2
    team.assert_agreed(memory)
