"""A server behind a reverse proxy that speaks TLS."""

import http.client
import ssl
from contextlib import closing

import pytest

from support.chat import Chat
from support.loopback import reverse_proxy
from support.outside import need
from support.product import run

TOKEN = "correct-horse-battery"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    files = folder / "certificate.pem", folder / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run([need("openssl"), *request.split(), "-out", files[0], "-keyout", files[1]]).ok()
    return files


def post_as_page(proxy, certificate, origin, token=TOKEN):
    context = ssl.create_default_context(cafile=certificate[0])
    with closing(http.client.HTTPSConnection("127.0.0.1", proxy.port, context=context)) as connection:
        headers = {"Host": "memory.invalid", "Origin": origin, "Authorization": f"Bearer {token}"}
        connection.request("POST", "/api/stats", b"{}", headers)
        return connection.getresponse().status


def test_commands_stdio_and_hooks_work_through_it(start_server, start_stdio, cli, certificate, tmp_path):
    server = start_server("--db", tmp_path / "team.db", token=TOKEN)
    with reverse_proxy(server.port, certificate) as proxy:
        env = {"MEMORY_MCP_URL": proxy.url, "MEMORY_MCP_AUTH_TOKEN": TOKEN, "SSL_CERT_FILE": certificate[0]}
        cli("import", "-", stdin={"entries": [{"content": "从不在周五发布"}]}, env=env).ok()
        assert "从不在周五发布" in start_stdio(env=env).call("search", query="周五")
        assert "从不在周五发布" in cli("export", env=env).ok().stdout
        assert "从不在周五发布" in Chat(tmp_path / "shop", env).start()


def test_an_untrusted_certificate_gets_no_token(server, cli, certificate):
    with reverse_proxy(server.port, certificate) as proxy:
        done = cli("stats", env={"MEMORY_MCP_URL": proxy.url, "MEMORY_MCP_AUTH_TOKEN": TOKEN})
    assert done.returncode == 1
    assert "certificate" in done.stderr
    assert proxy.seen == []


@pytest.mark.parametrize(
    "rewrite",
    [lambda headers: headers, lambda headers: {**headers, "Host": "127.0.0.1", "X-Forwarded-Host": headers["Host"]}],
    ids=["host kept", "host forwarded"],
)
def test_only_the_public_name_s_own_page_gets_in(start_server, certificate, rewrite):
    with reverse_proxy(start_server(token=TOKEN).port, certificate, rewrite) as proxy:
        assert post_as_page(proxy, certificate, "https://memory.invalid") == 200
        assert post_as_page(proxy, certificate, "https://page.invalid") == 403
        assert post_as_page(proxy, certificate, "https://memory.invalid", token="wrong") == 401


def test_a_server_without_a_token_is_not_published_by_a_proxy(server, certificate):
    with reverse_proxy(server.port, certificate) as proxy:
        assert post_as_page(proxy, certificate, "https://memory.invalid") == 403
