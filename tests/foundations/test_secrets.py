"""Secrets and <private> spans are taken out of captured text; ordinary talk and code are left alone."""

import random

import pytest

from memory_mcp import looks_secret, redact
from support.selection import slow_after

# Every credential is made up, and is put together here so that no scanner finds one in this file.
NOISE = "a1B2c3D4e5F6g7H8i9J0" * 2
WORD = "hunt" + "er2x"
KEY_START = "-----BEGIN RSA " + "PRIVATE KEY-----"
KEY_END = "-----END RSA " + "PRIVATE KEY-----"
PREFIXES = "sk- sk-proj- sk-ant-api03- sk_live_ whsec_ ghp_ gho_ github_pat_ glpat- xoxb- npm_ hf_ AIza ya29. LTAI"
TOKENS = [
    *(prefix + NOISE for prefix in PREFIXES.split()),
    "AKIA" + NOISE[:16].upper(),
    ".".join(["eyJ" + NOISE, "eyJ" + NOISE, NOISE]),
]
PASSWORD_FORMS = [
    "password={}",
    "DB_PASSWORD={}",
    "export PGPASSWORD='{}' && psql",
    "SMTP_PASS={}",
    "db:\n  password: {}\n  port: 5432",
    '{{"password": "{}", "user": "ann"}}',
    "'password' => '{}',",
    'password: str = "{}"',
    "login --password {} --verbose",
    "login --password={}",
    "my password is {}",
    "My Password Is {}.",
    "the password for the staging db is {}, keep it safe",
    "I changed the password to {}",
    "Server=db;Uid=sa;Password={};Encrypt=yes",
    "postgres://app:{}@db.example/app",
    "redis://:{}@cache.example:6379",
    "curl -u ann:{} https://example.com",
    "mysql -u root -p{} shop",
    "密码：{}",
    "密码: {}，别告诉别人",
    "我的密码是{}请保密",
    "数据库密码为 {}。",
    "账号 admin 密码 {}",
    "把密码改成“{}”",
    "口令＝{}",
    "İİİ password: {}",
]
TOKEN_FORMS = [
    "API_KEY={}",
    'apiKey: "{}"',
    "my api key is {}",
    "AWS_SECRET_ACCESS_KEY={}",
    "SECRET_KEY = '{}'",
    "client_secret: {}",
    "https://example.com/?access_token={}&page=2",
    "deploy --token {}",
    "Authorization: Bearer {}",
    '-H "authorization: Basic {}"',
    "X-Api-Key: {}",
    "密钥：{}",
    "token是{}，有效期一天",
]
HARMLESS = [
    "the token expires hourly",
    "max_tokens=100",
    "max_tokens: 1000000",
    'password = os.environ["X"]',
    "password = getpass()",
    "connect(password=password, token=self.token)",
    "api_key = settings.API_KEY",
    "def login(user: str, password: str) -> None:",
    "password: ${DB_PASSWORD}",
    "PASSWORD=$DB_PASSWORD",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    'password = ""',
    "if password == other:",
    "API_KEY=<your key>",
    "the password is wrong",
    "the password is too short",
    "The password is hashed.",
    "send the password to the server",
    "password reset is broken",
    "the secret is to keep it simple",
    'token = "identifier"',
    'sorted(rows, key="created_at")',
    "primary key: user_id2",
    "PWD=/home/ann/project1",
    "Bearer authentication is required",
    "pip install scikit-learn task-runner-for-python3-projects",
    "http://localhost:8080/users/@me",
    "git@example.com:team/app.git",
    "postgres://app:${PASSWORD}@db/app",
    "commit 3f2a9c1d8e7b6a5f4c3d2e1f0a9b8c7d6e5f4a3b",
    "-----BEGIN PUBLIC KEY-----",
    "密码是否正确",
    "密码是必填项",
    "密码是bcrypt加密的",
    "密码为空时报错",
    "令牌每小时过期",
    "we use React / Vue3Router here",
    "input / output",
    "the admin/settings2 page is slow",
    "https://example.com/docs/webhooks/getting-started-with-events",
    "age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p",
    "password: must be at least eight characters",
]


@pytest.mark.parametrize("token", TOKENS)
@pytest.mark.parametrize("form", ["{}", "try {} please", "用这个{}试试", '["{}"]'])
def test_known_token_shapes(form, token):
    assert redact(form.format(token)) == form.format("[redacted]")
    assert looks_secret(form.format(token))


@pytest.mark.parametrize(
    ("form", "value"), [*((form, WORD) for form in PASSWORD_FORMS), *((form, NOISE[:18]) for form in TOKEN_FORMS)]
)
def test_only_the_value_is_replaced(form, value):
    clean = form.format("[redacted]")
    assert redact(form.format(value)) == clean
    assert looks_secret(form.format(value))
    assert redact(clean) == clean
    assert not looks_secret(clean)


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ("密码：{}", "xxx"),
        ("my password is {}", "swordfish"),
        ("password: {}", "changed"),
        ("password={}", "password123"),
        ("PASSWORD={}", "blue_moon"),
        ("password: {}", "P@ss(w0rd)!"),
        ("password={}", "ab1;cd&ef,gh"),
        ('password = "{}"', "correct horse battery"),
        ('password = "{}"', 'with\\"quote'),
        ("mysql://root:{}@db/shop", "p@ss:w0rd"),
        ("sa / {}", "Fak3Passw0rd!"),
        ("log in as sa / {} and run it", "Fak3Passw0rd!"),
        ("数据库用 sa / {} 登录", "Fak3Passw0rd!"),
        ("root/{}", "Fak3Passw0rd!"),
        ("ann@example.com / {}", "Fak3Passw0rd!"),
        ("password = {}", "correct horse battery staple"),
        ("DB_PASSWORD={}\nDB_PORT=5432", "blue moon 42"),
        ("passphrase: {}, then press enter", "blue moon rising"),
        ("https://discord.com/api/webhooks/123456789012345678/{}", NOISE),
        ("https://open.feishu.cn/open-apis/bot/v2/hook/{}", "0a1b2c3d-4e5f-6a7b-8c9d-0e1f2a3b4c5d"),
        ("https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key={}", "0a1b2c3d-4e5f-6a7b-8c9d-0e1f2a3b4c5d"),
        ("https://oapi.dingtalk.com/robot/send?access_token={}", NOISE),
        ("https://hooks.slack.com/services/{}", "T0000/B0000/" + NOISE[:24]),
        ("https://api.telegram.org/bot123456789:{}/sendMessage", "AA" + NOISE[:33]),
        ("decrypt with {} please", "AGE-SECRET-" + "KEY-1" + NOISE.upper()),
        ("token={}", NOISE * 50),
        ('"secret": "{}"', NOISE * 50),
    ],
    ids=lambda value: value[:24],
)
def test_unusual_values_go_whole(form, value):
    assert redact(form.format(value)) == form.format("[redacted]")


@pytest.mark.parametrize("text", HARMLESS)
def test_talk_and_code_stay_intact(text):
    assert redact(text) == text
    assert not looks_secret(text)


def test_private_keys():
    assert redact(f"before\n{KEY_START}\n{NOISE}\n{KEY_END}\nafter") == "before\n[redacted]\nafter"
    assert redact(f"cut short: {KEY_START}\n{NOISE}\n{NOISE}") == "cut short: [redacted]"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("a<private>x</private>b<private>y</private>c", "abc"),
        ("a<PRIVATE>x\ny</Private>b", "ab"),
        ("a<private>never closed", "a"),
        ("a<private>x<private>y</private>z</private>b", "ab"),
        ("a</private>b<private>x", "a</private>b"),
        ("a<pri<private>x</private>vate>y", "a"),
    ],
)
def test_private_spans_are_removed_without_a_warning(text, kept):
    assert redact(text) == kept
    assert not looks_secret(text)


def test_redacting_twice_changes_nothing():
    pieces = [*TOKENS[::4], WORD, KEY_START, KEY_END, "<private>", "</private>", "password", "token", "密码", "Bearer "]
    pieces += ["://", "api_key", " is ", "是", "--", *" =:：\"'@\n,.x"]
    rng = random.Random(1)
    for _ in range(5000):
        once = redact("".join(rng.choices(pieces, k=rng.randint(1, 10))))
        assert redact(once) == once


@pytest.mark.parametrize(
    "unit", slow_after(2, ["sk-", "eyJ", "key=", "password", 'token:"', "://a:", "curl ", "-----BEGIN ", "密码"])
)
def test_a_secret_is_found_after_a_long_run_of_near_misses(unit):
    assert redact(unit * (2**17 // len(unit)) + "\n" + TOKENS[5]).endswith("\n[redacted]")
