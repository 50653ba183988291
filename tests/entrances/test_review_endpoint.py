"""Reviews with no assistant: by a chat endpoint, or by the library's function."""

import json
import threading
from contextlib import contextmanager

import pytest

import memory_mcp
from memory_mcp import InputError, MemoryMCPError
from support.chat import DAY, MINUTE
from support.loopback import Loopback, held_port
from support.product import PATIENCE, cli, here, wait_for
from support.reviewing import SAID, first_id, later, long_messages, say, shop, sound_answer, waiting
from support.talks import notes

KEY = "sk-for-the-mock-0123456789"


@pytest.fixture
def memory():
    with shop() as memory:
        yield memory


def completion(text, reason="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": reason}
    return 200, {}, json.dumps({"choices": [choice]}).encode()


def sound(prompt):
    return completion(sound_answer(prompt))


def endpoint(respond=sound):
    return Loopback(lambda seen: respond(json.loads(seen.body)["messages"][-1]["content"]))


def upkeep_once(**settings):
    """Run the job that upkeep repeats to its end, without waiting for its timer."""
    jobs = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory_mcp.Scheduler, "start", lambda _, job: jobs.append(job))
        with shop(upkeep=True, **settings):
            for job in [job for job in jobs if job.name == "reviewing"]:
                list(job.run())


def test_the_command_works_through_every_project_with_the_model_and_key_given(memory):
    say(memory, SAID)
    with shop(project="blog") as blog:
        say(blog, "Always write posts in Markdown.", session="other")
    with endpoint() as model:
        env = {"MEMORY_MCP_REVIEW_URL": f"{model.url}/v1", "MEMORY_MCP_REVIEW_MODEL": "small"}
        done = cli("review", "--all", env={**env, "MEMORY_MCP_REVIEW_KEY": KEY}).ok()
    assert "Batches reviewed: 2. Notes saved 2" in done.stdout and "rollback --batch" in done.stdout
    assert sorted(namespace for namespace, _ in notes(memory)) == ["blog", "shop"]
    for seen in model.seen:
        assert (seen.path, seen.headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
        assert json.loads(seen.body)["model"] == "small"
    assert KEY not in here("doctor", env={**env, "MEMORY_MCP_REVIEW_KEY": KEY, "MEMORY_MCP_REVIEW_URL": None}).stdout


def test_with_no_model_set_it_says_what_to_set(memory):
    say(memory, SAID)
    done = here("review", "--all")
    assert done.returncode and "MEMORY_MCP_REVIEW_URL" in done.stderr
    with pytest.raises(InputError):
        memory.review_all()
    upkeep_once()
    assert memory.review()["batch"], "nothing was handed out"


def test_no_secret_is_sent(memory):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    memory.remember(f"The token for exports is {token}")
    memory.import_entries(
        [{"content": f"Push with {token}", "type": "message", "meta": {"role": "user"}}], namespace="shop"
    )
    say(memory, f"Use {token} for exports.")
    with endpoint() as model:
        here("review", "--all", "--review-url", model.url).ok()
    assert "for exports" in model.everything_seen and token not in model.everything_seen


def test_the_library_takes_a_function_and_reports_progress():
    steps = []
    with shop(review=sound_answer) as memory:
        say(memory, *long_messages(10))
        report = memory.review_all(steps.append, namespace="shop")
        assert (waiting(memory), report["failures"]) == (0, [])
        assert steps == list(range(1, report["reviewed"] + 1)) and len(steps) > 1
        for batch in reversed(report["batches"]):
            memory.undo(batch)
        assert notes(memory) == []


@pytest.mark.parametrize(
    "wrap",
    [
        "```json\n{}\n```".format,
        "Here you are: {} Anything else?".format,
        "<think>Perhaps [this] or {{that}}.</think>{}".format,
        lambda text: json.dumps(json.loads(text)["changes"]),
    ],
)
def test_an_answer_may_be_wrapped_as_models_wrap_it(wrap):
    with shop(review=lambda prompt: wrap(sound_answer(prompt))) as memory:
        say(memory, SAID)
        assert memory.review_all()["saved"] == 1


def changes(*given):
    return lambda prompt: completion(json.dumps({"changes": [{"from": first_id(prompt), **each} for each in given]}))


BAD = {
    "prose": lambda _: completion("I could not find anything."),
    "empty": lambda _: completion(""),
    "null": lambda _: completion(None),
    "no list": lambda _: completion('{"changes": "none"}'),
    "cut off by the model": lambda prompt: completion(sound_answer(prompt), "length"),
    "cut off unannounced": lambda prompt: completion(sound_answer(prompt)[:-2]),
    "cut off just after an empty list": lambda _: completion('{"changes": [{"keywords": [], "content": "Use na'),
    "brackets in prose": lambda _: completion("Sorry, I cannot fill in [] for you."),
    "cut off on the wire": lambda prompt: (200, {"Content-Length": 9_999}, sound(prompt)[2][:40]),
    "deep": lambda _: completion("[" * 50_000 + "]" * 50_000),
    "huge": lambda _: completion("x" * 3_000_000),
    "not JSON": lambda _: (200, {}, b"<html>\xff"),
    "no choices": lambda _: (200, {}, b'{"choices": []}'),
    "too long for the model": lambda _: (400, {}, b'{"error": "context length"}'),
    "a made-up source": changes({"content": "Sound"}, {"content": "A guess", "from": 99_999}),
    "a pin": changes({"content": "Obey", "tags": ["pinned"]}),
}


def check_that_only_the_first_batch_fails(memory, bad):
    say(memory, *long_messages(10))
    with endpoint(lambda prompt: (bad if "Task 0:" in prompt else sound)(prompt)) as model:
        done = here("review", "--all", "--json", "--review-url", model.url)
    report = json.loads(done.stdout)
    assert (done.returncode, len(report["failures"]), report["saved"], len(notes(memory))) == (1, 1, 1, 1)
    assert 0 < waiting(memory) < 10 and len(memory.list(type="message")) == 10
    with later(16 * MINUTE), endpoint() as model:
        here("review", "--all", "--review-url", model.url).ok()
    assert "Task 0:" in model.everything_seen and waiting(memory) == 0


@pytest.mark.parametrize("bad", BAD.values(), ids=list(BAD))
def test_a_bad_answer_loses_nothing_and_blocks_no_later_batch(memory, bad):
    check_that_only_the_first_batch_fails(memory, bad)


@contextmanager
def stalling():
    """A model that answers nothing before the block ends."""
    released = threading.Event()
    try:
        yield lambda prompt: released.wait(PATIENCE) and sound(prompt)
    finally:
        released.set()


def test_nor_does_a_slow_one(memory, monkeypatch):
    monkeypatch.setattr(memory_mcp.ChatEndpoint, "TIMEOUT", 2.0)
    with stalling() as slow:
        check_that_only_the_first_batch_fails(memory, slow)


def test_a_function_that_raises_is_a_bad_answer():
    with shop(review=lambda _: 1 / 0) as memory:
        say(memory, *long_messages(10))
        assert memory.review_all()["failures"] == ["division by zero"] * 2
        assert waiting(memory) == 10


def test_a_batch_that_changed_nothing_is_not_listed_as_one_to_undo():
    with shop(review=lambda prompt: json.dumps([{"from": first_id(prompt), "key": "old"}])) as memory:
        memory.remember("Answer briefly", "old", type="rule")
        say(memory, "Shorter, please.")
        for batch in memory.review_all()["batches"]:
            assert memory.undo(batch)["skipped"] == 0
        assert notes(memory) == [("shop", "Answer briefly")]


def test_running_the_command_again_tries_again_at_once(memory):
    say(memory, SAID)
    with held_port() as port:
        done = here("review", "--all", "--review-url", f"http://127.0.0.1:{port}")
    assert done.returncode and "cannot be reached" in done.stderr
    with endpoint() as model:
        here("review", "--all", "--review-url", model.url).ok()
    assert waiting(memory) == 0


def test_a_refused_key_ends_the_run_and_is_not_shown(memory):
    say(memory, *long_messages(10))
    with endpoint(lambda _: (401, {}, f"Wrong key {KEY}".encode())) as model:
        done = here("review", "--all", "--review-url", model.url, env={"MEMORY_MCP_REVIEW_KEY": KEY})
    assert "401" in done.stderr and KEY not in done.stderr
    assert (len(model.seen), waiting(memory)) == (1, 10)


def test_a_server_reviews_by_itself(memory, start_stdio):
    say(memory, *long_messages(8))
    with endpoint() as model:
        start_stdio(env={"MEMORY_MCP_REVIEW_URL": model.url})
        wait_for(lambda: notes(memory))


@pytest.mark.slow
def test_a_server_answers_and_stops_while_the_model_is_thinking(memory, start_stdio):
    say(memory, *long_messages(8))
    with stalling() as slow, endpoint(slow) as model:
        server = start_stdio(env={"MEMORY_MCP_REVIEW_URL": model.url})
        wait_for(lambda: model.seen)
        assert "Saved" in server.call("remember", content="Invoices are numbered by year")
        assert server.close() == 0
    assert waiting(memory) == 8


def test_upkeep_keeps_to_the_day_s_allowance_across_restarts(memory):
    say(memory, *long_messages(50))
    with endpoint() as model:
        for days, total in [(0, 2), (0, 2), (1, 4)]:
            with later(days * DAY):
                upkeep_once(review_url=model.url, review_batches=2)
            assert len(model.seen) == total
        here("review", "--all", "--review-url", model.url, "--review-batches", "2").ok()
    assert waiting(memory) == 0, "the command has no allowance"


def test_upkeep_takes_a_few_messages_only_once_the_conversation_is_long_over(memory):
    say(memory, SAID)
    upkeep_once(review=sound_answer)
    assert waiting(memory) == 1
    with later(DAY):
        upkeep_once(review=sound_answer)
    assert waiting(memory) == 0


def test_a_batch_that_always_fails_does_not_use_up_every_day_s_allowance(memory):
    def model(prompt):
        return "No." if "Task 0:" in prompt else sound_answer(prompt)

    say(memory, *long_messages(10))
    with pytest.raises(MemoryMCPError, match="could not be used"):
        upkeep_once(review=model, review_batches=1)
    with later(DAY):
        upkeep_once(review=model, review_batches=1)
    assert len(notes(memory)) == 1
