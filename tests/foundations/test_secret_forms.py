"""Generated secrets are found in the forms that people type and paste them in, and ordinary text is left alone."""

import json
import random
from itertools import islice
from statistics import mean

import pytest

from bench import ordinary, secret_forms
from memory_mcp import Memory
from support.chat import ChatHere, everything_on_disk, messages
from support.product import TESTS

SAMPLES = list(secret_forms.samples(each=3))
PASSWORD = "xK9#mQ2v/Lw7Tb4(Zr8q"
TOKEN = "9f86d081884c7d659a2feaa0c55ad015"


def recorded(texts):
    """Each text as it is stored."""
    with Memory(":memory:", upkeep=False, project="") as memory:
        for number, text in enumerate(texts):
            memory.record(str(number), "assistant", text)
        stored = [entry.content for entry in sorted(memory.list(type="message"), key=lambda entry: entry.id)]
    assert len(stored) == len(texts)
    return stored


@pytest.mark.parametrize("group", dict.fromkeys(sample.group for sample in SAMPLES))
def test_few_secrets_of_any_form_survive(group):
    samples = [sample for sample in SAMPLES if sample.group == group]
    stored = recorded([sample.text for sample in samples])
    assert mean(sample.survives_in(text) for sample, text in zip(samples, stored)) <= 0.05


@pytest.mark.parametrize("form", ["DB_PASSWORD=§", "postgres://app:§@db.example.com:5432/shop"])
def test_a_random_password_is_not_taken_for_a_path_or_for_code(form):
    samples = [
        secret_forms.Sample("", form, "", secret_forms.VALUES["20 with symbols"](random.Random(seed)))
        for seed in range(300)
    ]
    stored = recorded([sample.text for sample in samples])
    assert mean(sample.survives_in(text) for sample, text in zip(samples, stored)) <= 0.02


@pytest.mark.parametrize(
    "form",
    [
        *(f"{name}={TOKEN}" for name in ("SECRET_KEY_BASE", "API_KEY_2")),
        f"git clone https://{TOKEN}@git.example.com/team/app.git",
        *("DBPASS=§", "**Password:** §", "<password>§</password>", r"{\"password\": \"§\"}"),
        *('os.environ["DB_PASSWORD"] = "§"', "define('DB_PASSWORD', '§');", "- name: DB_PASSWORD\n  value: §"),
        *("Password:\n§", "the password for staging: §", "测试环境的密码：§", "測試機的密碼是 §", "密码如下：\n§"),
        *("sshpass -p '§' ssh deploy@example.com", "CREATE USER app IDENTIFIED BY '§';"),
    ],
)
def test_no_piece_of_a_secret_reaches_the_disk_through_a_hook(tmp_path, home, memory, form):
    text = form.replace("§", PASSWORD)
    chat = ChatHere(tmp_path / "shop")
    chat.say(f"remember this: {text}")
    chat.reply(f"I still need to change {text}")
    chat.end()
    assert ["[redacted]" in message for message in messages(memory)] == [True, True]
    on_disk = everything_on_disk(home).lower()
    assert [piece for piece in ("xk9#", "mq2v", "lw7tb4", "zr8q", TOKEN[:12]) if piece.encode() in on_disk] == []


@pytest.mark.parametrize("password", ["P@ssw0rd", "hunter2", "s3cr3t"])
def test_a_password_that_a_person_made_up_is_found(password):
    forms = [
        *("Server=db;Uid=sa;Pwd=§;", "pwd: §", "**Password:** §", "<password>§</password>", r"{\"password\": \"§\"}"),
        *('os.environ["DB_PASSWORD"] = "§"', "define('DB_PASSWORD', '§');", "- name: DB_PASSWORD\n  value: §"),
        *("Password:\n§", "the password for staging: §", "the password is now §", "密码改成了 §", "密码换成§"),
        "CREATE USER scott IDENTIFIED BY §;",
    ]
    assert [text for text in recorded([form.replace("§", password) for form in forms]) if password in text] == []


def test_the_command_pwd_is_no_password():
    texts = ["Run pwd to check.", "PWD=/srv/app", "pwd: ~/code/app2", "pwd = os.getcwd()"]
    assert recorded(texts) == texts


def test_talk_about_secrets_that_holds_none_is_kept():
    assert recorded(secret_forms.HARMLESS) == secret_forms.HARMLESS


def test_ordinary_conversations_are_kept():
    talks = json.loads((TESTS / "data" / "everyday" / "conversations.json").read_bytes())["sessions"]
    turns = [*(turn for talk in talks for turn in talk["turns"]), *islice(ordinary.turns(seed=1), 150)]
    texts = [turn[speaker] for turn in turns for speaker in ("user", "assistant")]
    assert [text for text in recorded(texts) if "[redacted]" in text] == []


@pytest.mark.parametrize("password", ["Fak3Passw0rd!", "hunter2x", PASSWORD, " Winter2026\n"])
def test_a_password_that_is_sent_by_itself_does_not_reach_the_disk(tmp_path, home, memory, password):
    chat = ChatHere(tmp_path / "shop")
    chat.reply("What is the database's password?")
    chat.say(password)
    assert messages(memory)[-1] == "[redacted]"
    assert password.strip().lower()[:7].encode() not in everything_on_disk(home).lower()


def test_a_word_that_is_sent_by_itself_is_kept():
    words = ["continue", "LGTM", "8080", "v1.2.3", "src/app2.py", "/compact", "README.md", "继续"]
    assert recorded(words) == words


def test_a_login_is_in_no_briefing(tmp_path, home):
    for prompt in ("Remember that the test db is sa / Fak3Passw0rd!", "always connect with sa / Fak3Passw0rd!"):
        ChatHere(tmp_path / "shop").say(prompt)
    told = ChatHere(tmp_path / "shop").start()
    assert "[redacted]" in told and "Fak3" not in told
    assert b"fak3" not in everything_on_disk(home).lower()
