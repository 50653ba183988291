"""A host may grant every table to the roles of its web API. Those get nothing, and the team's own roles go on."""

import pytest

from support.engines import PASSWORD, program
from support.product import run
from support.team import assert_works, contents, on

pytestmark = on("postgresql")
TABLES = ("head", "writes", "entries", "items")


@pytest.fixture(autouse=True)
def _web_roles(engine):
    """As Supabase and PostgREST have them: one role logs in, and takes on another for each request."""
    if not engine.sql("SELECT 1 FROM pg_roles WHERE rolname = 'anon'"):
        engine.sql(f"""
            CREATE ROLE anon; CREATE ROLE authenticated; CREATE ROLE web_anon;
            CREATE ROLE authenticator LOGIN NOINHERIT PASSWORD '{PASSWORD}' IN ROLE anon, authenticated, web_anon;
            ALTER DEFAULT PRIVILEGES FOR ROLE memory GRANT ALL ON TABLES TO anon, authenticated, web_anon""")


def psql(team, user, statements):
    command = [program("psql"), "-XAtq", "-d", team.engine.url(user=user)]
    return run(command, stdin=statements.replace("@", team.prefix)).stdout.split()


def rows_seen(team, role):
    counts = ";".join(f"SELECT count(*) FROM @_{table}" for table in TABLES)
    return sum(map(int, psql(team, "authenticator", f"SET ROLE {role}; {counts}")))


def teammate(team, *statements):
    """A role that logs in, and has the tables through a group. Returns its name."""
    tables = ", ".join(f"@_{table}" for table in TABLES)
    making = f"CREATE ROLE @_group; CREATE ROLE @ LOGIN PASSWORD '{PASSWORD}' IN ROLE @_group"
    script = ";".join([making, f"GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO @_group", *statements])
    team.engine.sql(script.replace("@_", f"{team.prefix}_").replace(" @ ", f" {team.prefix} "))
    return team.prefix


def test_the_web_roles_can_neither_read_nor_change_a_new_store(team):
    team.open().remember("zqsecret")
    before = team.records().count("zq")
    for role in ("anon", "authenticated", "web_anon"):
        assert rows_seen(team, role) == 0
        changes = "UPDATE @_entries SET content = 'x'; DELETE FROM @_head; INSERT INTO @_items VALUES ('zq', 99, '')"
        psql(team, "authenticator", f"SET ROLE {role}; {changes}")
    assert team.records().count("zq") == before
    assert contents(team.open().list()) == ["zqsecret"]


@pytest.mark.parametrize("command", ["list", "remember text"])
def test_the_store_of_an_earlier_release_is_protected_by_its_owners_first_command(team, command):
    old = team.machine()
    old.run_released("remember", "zqsecret").ok()
    assert rows_seen(team, "anon") > 0
    old.run(*command.split()).ok()
    assert rows_seen(team, "anon") == 0


def test_the_teams_roles_go_on_and_doctor_says_when_the_owner_must_connect(team):
    team.machine().run_released("remember", "zqsecret").ok()
    machine = team.machine(team.engine.url(user=(role := teammate(team))))
    assert "row security" in machine.run("doctor").stdout
    team.open().list()
    assert "row security" not in machine.run("doctor").stdout
    assert_works(team, machine.url)
    assert psql(team, role, "SELECT key FROM @_entries WHERE content = 'it works'") == ["k"]


def test_a_teammate_who_has_not_upgraded_is_not_locked_out(team):
    team.machine().run_released("remember", "zqsecret").ok()
    machine = team.machine(team.engine.url(user=teammate(team)))
    team.open().list()
    assert rows_seen(team, "anon") == 0
    assert machine.run_released("remember", "From the earlier release").ok().stdout.startswith("Saved")


def test_a_role_that_is_not_the_owner_makes_its_backups_with_row_security_enabled(team):
    team.open().remember("zqsecret")
    dump = [program("pg_dump"), "-d", team.engine.url(user=teammate(team)), "--table", f"{team.prefix}_*"]
    assert "row-level security" in run(dump).stderr
    assert "zqsecret" in run([*dump, "--enable-row-security"]).ok().stdout


@pytest.mark.parametrize("options", [{}, {"application_name": "shop"}], ids=str)
def test_a_login_that_takes_on_its_groups_role_goes_on(team, options):
    team.open().remember("zqsecret")
    role = teammate(team, "ALTER ROLE @ SET role = @_group")
    assert_works(team, team.engine.url(user=role, **options))
    assert psql(team, role, "SELECT count(*) FROM @_entries") == ["2"]
