"""Fixtures for every test. No test sees the user's own home, settings or project."""

import gc
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest

pytest.register_assert_rewrite("support")

from support import outside, product, rpc  # noqa: E402
from support.http_server import HttpServer  # noqa: E402
from support.stdio_server import StdioServer  # noqa: E402

product.cache_bytecode()

hypothesis.settings.register_profile(
    "seeded",
    max_examples=2000 if product.LONG else 40,
    stateful_step_count=100 if product.LONG else 30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

# Python 3.9 aborts if a collector callback runs at the recursion limit, which the tests of deep JSON reach.
# Hypothesis adds one to time the collector: give it a list that Python does not read.
if sys.version_info < (3, 10):
    gc.callbacks = []

# A suite started in the background ignores SIGINT, and the servers that it starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if {"browser", "embed_url"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.heavy)
        if product.LONG:
            item.add_marker(pytest.mark.timeout(0))


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through thousands of collected tests


def isolate(patch, folder):
    home, work = folder / "home", folder / "work"
    home.mkdir()
    work.mkdir()
    product.enter_scratch_home(home, setenv=patch.setenv, delenv=patch.delenv)
    patch.chdir(work)
    return home


@pytest.fixture(scope="session", autouse=True)
def _shared_home(tmp_path_factory):
    """Covers fixtures of wider scope, which are set up before any test's own home."""
    with pytest.MonkeyPatch.context() as patch:
        yield isolate(patch, tmp_path_factory.mktemp("shared"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory):
    """A new HOME, and beside it an empty working directory. Both lie outside `tmp_path`."""
    folder = tempfile.mkdtemp(prefix="user", dir=tmp_path_factory.getbasetemp())  # `mktemp` would list all the others
    with pytest.MonkeyPatch.context() as patch:
        yield isolate(patch, Path(folder))


@pytest.fixture
def db(home):
    """The default store, so that `memory`, `cli`, `stdio` and `server` all share it."""
    return home / ".memory-mcp" / "memory.db"


@pytest.fixture
def memory(db):
    from memory_mcp import Memory

    with Memory(db, upkeep=False) as memory:
        yield memory


@pytest.fixture
def cli():
    return product.cli


@pytest.fixture
def start_stdio():
    """Starts stdio servers, and stops them after the test."""
    with ExitStack() as running:
        yield lambda *arguments, **options: running.enter_context(StdioServer(*arguments, **options))


@pytest.fixture
def stdio(start_stdio):
    return start_stdio()


@pytest.fixture
def start_server():
    """Starts HTTP servers, and stops them after the test."""
    with ExitStack() as running:
        yield lambda *arguments, **options: running.enter_context(HttpServer(*arguments, **options))


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def enter(entrance):
    """Opens the entrance that the test is parametrised with, for a caller with some settings."""
    from support.entrances import ENTRANCES

    with ExitStack() as running:
        yield lambda **settings: running.enter_context(ENTRANCES[entrance](**settings))


@pytest.fixture(params=[rpc.LEGACY, rpc.MODERN])
def era(request):
    return request.param


@pytest.fixture(scope="session")
def static_model():
    return outside.need_data("static-model")


@pytest.fixture(scope="session")
def embed_url():
    """The /v1/embeddings URL of a real multilingual model."""
    with outside.EmbeddingServer(outside.need("embedding")) as server:
        yield server.url


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. Module scope, because Playwright keeps an event loop running that would upset asyncio.run."""
    chromium = outside.need("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()
