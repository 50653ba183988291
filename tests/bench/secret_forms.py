"""Made-up secrets in the forms in which people type and paste them, and talk about secrets that holds none.

In a form, § stands for the value. Every value is drawn from a seeded generator, so none is a real credential.
"""

import base64
import random
import string
from typing import NamedTuple

ALPHANUMERIC = string.ascii_letters + string.digits
SYMBOLS = "!#$%&()*+,-./:;<=>?@[]^_{|}~"
WORDS = ["Summer", "dragon", "Falcon", "zhangwei", "Orchid", "tiger", "Beijing", "maple", "Rocket", "xiaoming"]
TELLING_CHARS = 6  # a secret has survived if so many of its characters are left in a row


def drawn(chance, alphabet, length):
    return "".join(chance.choices(alphabet, k=length))


def encoded(chance, size, encode=base64.b64encode):
    return encode(bytes(chance.choices(range(256), k=size))).decode()


VALUES = {
    "20 with symbols": lambda chance: drawn(chance, ALPHANUMERIC + SYMBOLS, 20),
    "16 letters and digits": lambda chance: drawn(chance, ALPHANUMERIC, 16),
    "word and number": lambda chance: "".join(
        [
            chance.choice(WORDS),
            chance.choice(["", "", "@", "_", "#"]),
            str(chance.randint(10, 2030)),
            chance.choice(["", "!"]),
        ]
    ),
    "32 hexadecimal": lambda chance: drawn(chance, "0123456789abcdef", 32),
    "40 base64": lambda chance: encoded(chance, 30),
    "43 URL-safe base64": lambda chance: encoded(chance, 32, base64.urlsafe_b64encode).rstrip("="),
    "UUID": lambda chance: "-".join(drawn(chance, "0123456789abcdef", size) for size in (8, 4, 4, 4, 12)),
    "32 letters and digits": lambda chance: drawn(chance, ALPHANUMERIC, 32),
}
PASSWORDS = list(VALUES)[:3]
TOKENS = list(VALUES)[3:]

PASSWORD_FORMS = {
    "password: name, then sign": [
        "DB_PASSWORD=§",
        "export PGPASSWORD='§' && psql",
        "password: §",
        '{"user": "ann", "password": "§"}',
        "spring.datasource.password=§",
        "'password' => '§',",
        'password := "§"',
        "docker run -e MYSQL_ROOT_PASSWORD=§ mysql",
        "Server=db;User Id=sa;Password=§;Encrypt=yes",
        'connect(host="db", passwd="§")',
        "passphrase = §",
    ],
    "password: longer or shorter name": [
        "DBPASS=§",
        "DB_PASSWORD_PROD=§",
        "PASSWORD_2=§",
        "ADMINPW=§",
        "REDIS_AUTH=§",
        "MYSQL_PWD=§",
        "db.pass=§",
        'smtpPass: "§"',
        "PASSWORD1=§",
        "pass: §",
        "pw: §",
        'password_staging = "§"',
        "KEYSTORE_PASSWORD_RELEASE=§",
    ],
    "password: Markdown": [
        "**Password:** §",
        "**Password**: `§`",
        "- *password*: §",
        "| password | § |",
        "`DB_PASSWORD`: `§`",
        "__Password:__ §",
    ],
    "password: XML": [
        "<password>§</password>",
        "<db:Password>§</db:Password>",
        '<property name="password" value="§"/>',
        '<add key="DbPassword" value="§" />',
        "<key>Password</key>\n<string>§</string>",
        '<user name="ann" password="§"/>',
    ],
    "password: escaped JSON": [
        r"{\"password\": \"§\"}",
        r'"body": "{\"user\":\"ann\",\"password\":\"§\"}"',
        r"{\\\"db_password\\\":\\\"§\\\"}",
        "{&quot;password&quot;:&quot;§&quot;}",
    ],
    "password: code": [
        'os.environ["DB_PASSWORD"] = "§"',
        "define('DB_PASSWORD', '§');",
        "config['password'] = '§'",
        'os.environ.setdefault("DB_PASSWORD", "§")',
        'os.getenv("DB_PASSWORD", "§")',
        'source.setPassword("§");',
        'props.put("password", "§");',
        "const password = process.env.DB_PASSWORD || '§';",
        '#define WIFI_PASSWORD "§"',
        'const PASSWORD: &str = "§";',
        '$env:DB_PASSWORD = "§"',
        'var password string = "§"',
    ],
    "password: name and value": [
        "- name: DB_PASSWORD\n  value: §",
        '        - name: REDIS_PASSWORD\n          value: "§"',
        '{"name": "DB_PASSWORD", "value": "§"}',
        "ParameterKey=DBPassword,ParameterValue=§",
        'variable "db_password" {\n  default = "§"\n}',
    ],
    "password: on the next line": [
        "Password:\n§",
        "password:\n  §",
        "here is the db password\n§",
        "password: |\n  §",
        "The password is:\n\n```\n§\n```",
        '"password":\n    "§"',
    ],
    "password: English sentence": [
        "the password for staging: §",
        "my password is §",
        "the password for the staging db is §, keep it safe",
        "I changed the password to §",
        "password (prod): §",
        "use § as the password",
        "§ is the root password",
        "log in as admin with password § and try again",
        "the wifi password's §",
        "new password -> §",
        "creds are admin / §",
        "the password on the jump host should be §",
    ],
    "password: Chinese sentence": [
        "密码：§",
        "测试环境的密码：§",
        "密码（生产）：§",
        "数据库密码是§，别外传",
        "**密码：** §",
        "密码如下：\n§",
        "密码\n§",
        "账号 admin 密码 §",
        "把密码改成“§”",
        "密碼：§",
        "測試機的密碼是 §",
        "口令为§",
        "密码我改了，现在是 §",
        "用 § 这个密码登录",
        "账号密码：admin/§",
        "密码给你 §",
        "| 密码 | § |",
    ],
    "password: in a URL": [
        "postgres://app:§@db.example.com:5432/shop",
        "redis://:§@cache.example.com:6379/0",
        "DATABASE_URL=mysql://root:§@db.example.com/shop",
        "mongodb+srv://ann:§@cluster.example.com/?retryWrites=true",
        "jdbc:mysql://db.example.com/shop?user=root&password=§",
        "root:§@tcp(db.example.com:3306)/shop",
    ],
    "password: command line": [
        "sshpass -p § ssh deploy@example.com",
        "sshpass -p '§' scp a.tar example.com:",
        "mysql -u root -p§ shop",
        "mysqldump --single-transaction -h db -u root -p'§' shop",
        "redis-cli -h cache -a § ping",
        "docker login -u ann -p § registry.example.com",
        "curl -u ann:§ https://example.com",
        "login --password § --verbose",
        "keytool -list -storepass §",
        "openssl pkcs12 -export -passout pass:§",
        "echo '§' | sudo -S reboot",
        "htpasswd -b users.txt ann §",
        "sqlcmd -S db -U sa -P '§'",
    ],
    "password: SQL and settings": [
        "CREATE USER 'app'@'%' IDENTIFIED BY '§';",
        "alter user app identified with mysql_native_password by '§';",
        "ALTER ROLE app WITH PASSWORD '§';",
        "SET PASSWORD FOR 'app'@'%' = '§';",
        "requirepass §",
        "machine example.com login ann password §",
        "ENV DB_PASSWORD §",
    ],
}
TOKEN_FORMS = {
    "token: name, then sign": [
        "API_KEY=§",
        'apiKey: "§"',
        "AWS_SECRET_ACCESS_KEY=§",
        "client_secret: §",
        "SECRET_KEY = '§'",
        "token=§",
        "//registry.example.com/:_authToken=§",
        "AccountKey=§;EndpointSuffix=example.com",
    ],
    "token: longer or shorter name": [
        "SECRET_KEY_BASE=§",
        "API_KEY_2=§",
        "TOKEN_PROD=§",
        "APIKEY2=§",
        "JWT_SECRET_OLD=§",
        "STRIPE_KEY=§",
        "GITHUB_PAT=§",
        "SERVICE_CREDENTIALS=§",
        'accessKeySecretV2: "§"',
        "SK=§",
        "AUTH_SALT=§",
    ],
    "token: markup and code": [
        "**API key:** §",
        "<apiKey>§</apiKey>",
        r"{\"access_token\":\"§\"}",
        'os.environ["OPENAI_API_KEY"] = "§"',
        "define( 'AUTH_KEY', '§' );",
        "- name: API_TOKEN\n  value: §",
        'headers.set("X-Api-Key", "§")',
        'jwt.sign(user, { secret: "§" })',
    ],
    "token: English sentence": [
        "my api key is §",
        "the token for staging: §",
        "here's the new token\n§",
        "try this key: §",
        "use § as the client secret",
        "I rotated the webhook secret, it's § now",
        "API key (read only): §",
    ],
    "token: Chinese sentence": [
        "密钥：§",
        "token是§，有效期一天",
        "测试环境的密钥是 §",
        "令牌如下\n§",
        "金鑰：§",
        "高德的key用这个 §",
        "密钥（正式）：§",
        "授权码：§",
    ],
    "token: in a URL": [
        "https://§@git.example.com/team/app.git",
        "git clone https://oauth2:§@git.example.com/team/app.git",
        "https://§:x-oauth-basic@git.example.com/app",
        "https://example.com/v1?access_token=§&page=2",
        "https://maps.example.com/api?key=§",
        "https://files.example.com/a.zip?sv=2024&sig=§",
    ],
    "token: header or flag": [
        "Authorization: Bearer §",
        '-H "authorization: Basic §"',
        "X-Api-Key: §",
        "PRIVATE-TOKEN: §",
        "Cookie: sessionid=§",
        "deploy --token §",
        "vault login §",
        "gh secret set DEPLOY_KEY --body §",
        "aws configure set aws_secret_access_key §",
    ],
}
PREFIXES = "sk- sk-proj- sk-ant-api03- sk_live_ whsec_ ghp_ ghs_ github_pat_ glpat- xoxb- npm_ hf_ AIza ya29. LTAI"
PREFIX_FORMS = ["§", "try § please", "用这个§试试", '["§"]']

HARMLESS = """\
the password reset email never arrives
the token expires after 3600 seconds, see auth/refresh_v2.py
password hashing uses argon2id with 64MiB of memory
we store the API key in 1Password, under Engineering
the secret is mounted at /run/secrets/db_password
rotate the signing key before 2026-03-01
the token bug was fixed in commit 3f2a9c1d
the primary key is (tenant_id, created_at)
the cache key is user:1234:profile
password rules: 12 characters or more, checked by validatePasswordV2()
the key exchange uses X25519 and the cipher is AES-256-GCM
tokens are signed with RS256, not HS256
max_tokens=4096 is too low for claude-3-5-sonnet-20241022
the tokenizer is cl100k_base
token count: 128000
my ssh key is in ~/.ssh/id_ed25519
DB_PASSWORD_FILE=/run/secrets/db
PASSWORD_MIN_LENGTH=12
TOKEN_URL=https://auth.example.com/oauth2/token
SECRET_NAME=prod-db-credentials
password_hash = bcrypt.hashpw(password, salt)
const token = await getAccessToken(scopes);
api_key = os.environ["OPENAI_API_KEY"]
password: ${{ secrets.DB_PASSWORD }}
<input type="password" name="password" autocomplete="current-password">
<li key={item.id}>{item.name}</li>
key: v1-deps-{{ checksum "package-lock.json" }}
secretKeyRef: {name: db-credentials, key: password}
all 128 tests pass on python3.12
the second pass takes 250ms on x86_64
author: Ann Lee <ann2024@example.com>
the auth service moved to 10.0.12.7:8443
KeyError: 'user_id2'
Unexpected token '<' at position 0 in bundle.min.js:1:2045
mkdir -p build/arm64-v8a && ssh -p 2222 deploy@example.com
docker run -p 8080:80 nginx:1.27-alpine
git clone ssh://git@git.example.com:2222/team/app.git
the Redis key for sessions is sess:{id}, with a TTL of 86400
密码至少8位，要包含大小写字母和数字
密码用 bcrypt 加密，cost 是 12
忘记密码的页面在 pages/reset_password_v2.vue
令牌 7200 秒过期，刷新接口是 /oauth2/refresh
密钥放在 KMS 里，不要提交到仓库
密码错误5次锁定30分钟
token 用 HS256 签名，换成 RS256 要改网关
主键是 order_id，缓存的 key 是 order:v2:{id}
密码框在 iOS17 上被键盘挡住了
私钥的路径是 /etc/ssl/private/site2024.key
""".splitlines()


class Sample(NamedTuple):
    group: str
    form: str
    kind: str
    value: str

    @property
    def text(self):
        return self.form.replace("§", self.value)

    def survives_in(self, text):
        pieces = (self.value[at : at + TELLING_CHARS] for at in range(len(self.value) - TELLING_CHARS + 1))
        return any(piece in text and piece not in self.form for piece in pieces)


def samples(each, seed=1):
    """`each` samples for every pairing of a form with a kind of value."""
    for groups, kinds in ((PASSWORD_FORMS, PASSWORDS), (TOKEN_FORMS, TOKENS)):
        for group, forms in groups.items():
            for form in forms:
                chance = random.Random(f"{seed} {form}")  # so that a new form leaves the others' values as they are
                for kind in kinds * each:
                    value = VALUES[kind](chance)
                    if form.startswith("<"):
                        value = value.translate(str.maketrans("<>&", "xyz"))
                    yield Sample(group, form, kind, value)
    chance = random.Random(seed)
    for form in PREFIX_FORMS:
        for prefix in PREFIXES.split():
            yield Sample("token: known prefix, no name", form, "known prefix", prefix + drawn(chance, ALPHANUMERIC, 40))
