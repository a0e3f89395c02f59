import json
import random

import pytest

from rerail.masking import mask, mask_step, mask_text
from rerail.models.step import Step

KEY = "Zx81kQp0" * 5  # built here, so that no scanner takes this file for a leak

SECRETS = [
    ("password=hunter2", "hunter2"),
    ("password: swordfish", "swordfish"),
    ("**Password:** swordfish", "swordfish"),
    ("my password is hunter2, thanks", "hunter2"),
    ("password = 'correct horse battery'", "horse"),
    ('password: str = "hunter2"', "hunter2"),
    ('config["password"] = "hunter2"', "hunter2"),
    ('{"password": "a\\"b tail"}', "tail"),
    ('{"password": ") tail"}', "tail"),
    ('{"newPassword":"pässwörd✓"}', "wörd"),
    ('{"password": "cut off in the midd', "midd"),
    ("<password>swordfish</password>", "swordfish"),
    ("POSTGRES_PASSWORD=mysecretpassword", "mysecretpassword"),
    ("PGPASSWORD=a;b,c&tail psql", "tail"),
    ("POSTGRES_PASSWORD: my_secret_password\n", "my_secret"),
    ('{"password": "$wordfish"}', "wordfish"),
    (f"https://discord.com/api/webhooks/123/{KEY}", KEY),
    (f"https://hooks.slack.com/services/T0/B0/{KEY}", KEY),
    ("DB_PASS=swordfish", "swordfish"),
    ("Server=db;Uid=sa;Pwd=swordfish;Database=shop", "swordfish"),
    (f"export GITHUB_TOKEN={KEY}", KEY),
    (f"aws_secret_access_key = {KEY}/x+y", KEY),
    (f"spring.datasource.password={KEY}", KEY),
    (f"X-Api-Key: {KEY}", KEY),
    (f"curl -H 'Authorization: Bearer {KEY}' https://example.com", KEY),
    ("Authorization: Basic dXNlcjpwYXNz", "dXNlcjpwYXNz"),
    (f"Cookie: theme=dark; sid={KEY}", KEY),
    (f"https://example.com/?q=1&access_token={KEY}&page=2", KEY),
    (f"https://example.com/maps?key={KEY}", KEY),
    (f"https://example.com/f?X-Amz-Signature={KEY}", KEY),
    ("postgres://app:p@ssw0rd@db:5432/shop", "ssw0rd"),
    ("redis://:swordfish@cache", "swordfish"),
    ("deploy --password swordfish --verbose", "swordfish"),
    (f"deploy --token={KEY}", KEY),
    ("curl -s -u admin:swordfish https://example.com", "swordfish"),
    ("mysql -u root -pswordfish shop", "swordfish"),
    ("sshpass -p 'sword fish' ssh host", "fish"),
    ("docker login -u me -p swordfish", "swordfish"),
    ("redis-cli -h cache -a swordfish ping", "swordfish"),
    *((f"found\n{prefix}{KEY} here", KEY) for prefix in ("sk-", "sk-ant-api03-", "ghp_", "xoxb-", "hf_", "AIza")),
    ("id AKIA" + "Q7" * 8, "Q7Q7"),
    (f"eyJ{KEY}.eyJ{KEY}.{KEY}", KEY),
    (f"-----BEGIN RSA PRIVATE KEY-----\n{KEY}\n{KEY}==\n-----END RSA PRIVATE KEY-----", KEY),
    (f"-----BEGIN PRIVATE KEY-----\n{KEY}\n{KEY}", KEY),
]

CLEAN = [
    f"page_token={KEY}&nextPageToken={KEY}",
    '{"max_tokens": 4096, "input_tokens": 12345678, "token": "the", "eos_token": "</s>"}',
    "commit 3f786850e387550fdab836ed7e6dc881de23001b",
    "id 123e4567-e89b-12d3-a456-426614174000",
    "def login(user: str, password: str, api_key: str | None = None):",
    "connect(user=user, password=password, token=self.token)",
    'password = request.form["password"]',
    'api_key = os.environ.get("API_KEY")',
    "self._password = password",
    "login({ user: user, password: hashedPassword })",
    'password = input("Password: ")',
    "if password == other: pass",
    "token = tokens[0]; key = sorted(keys, key=len)",
    "PASSWORD=$DB_PASSWORD TOKEN=${TOKEN} SECRET=$(cat file) API_KEY=<your-key>",
    "PWD=/home/me OLDPWD=/tmp",
    "cat: /etc/passwd: No such file",
    "The password is incorrect. Authorization: pending review. Bearer bonds are rare.",
    "--- PASS: TestLogin (0.00s), passed: 12, author: Smith2020abc",
    "pip install sk-learn-extra-tools-for-everyone; task-1234567890123456789012345",
    "https://example.com:8080/a@b and git@example.com:me/repo",
    '{"primary_key": "order_12345678", "has_password": true, "password": null, "credentials": "include"}',
    "mysql -u root -p shop; mkdir -p build; docker login --password-stdin",
    "-----BEGIN PUBLIC KEY-----\nabc\n-----END PUBLIC KEY-----",
    "密码策略 \ud800 \x00",
]


@pytest.mark.parametrize(("text", "secret"), SECRETS)
def test_a_credential_is_masked_also_inside_json_strings(text, secret):
    for _ in range(3):
        masked = mask_text(text)
        assert secret not in masked
        assert "[masked" in masked
        assert mask_text(masked) == masked
        text = json.dumps({"body": text}, ensure_ascii=False)


@pytest.mark.parametrize("text", CLEAN)
def test_what_is_no_credential_stays(text):
    assert mask_text(text) == text


def test_the_text_around_a_credential_stays():
    assert mask_text("a?password=x1&page=2 b") == "a?password=[masked]&page=2 b"
    assert json.loads(mask_text('{"password": "a\\"b", "n": 1}')) == {"password": "[masked]", "n": 1}


def test_values_are_masked_by_their_key():
    value = {
        "Password": "two words",
        "passcode": 1234,
        "headers": {"Authorization": "Bearer abc", "Accept": "text/html"},
        "env": [{"name": "DB_PASSWORD", "value": "x"}, {"name": "HOME", "value": "/root"}],
        "argv": ["deploy", "--password", "x", "prod"],
        "schema": {"password": {"type": "string"}},
        "page_token": KEY,
        "max_tokens": 5,
    }
    before = json.dumps(value)
    assert mask(value) == value | {
        "Password": "[masked]",
        "passcode": "[masked]",
        "headers": {"Authorization": "Bearer [masked]", "Accept": "text/html"},
        "env": [{"name": "DB_PASSWORD", "value": "[masked]"}, {"name": "HOME", "value": "/root"}],
        "argv": ["deploy", "--password", "[masked]", "prod"],
    }
    assert json.dumps(value) == before


def test_different_keys_stay_different_but_passwords_leave_no_trace():
    assert mask({"api_key": KEY + "a"}) != mask({"api_key": KEY + "b"})
    assert mask({"password": KEY + "a"}) == mask({"password": KEY + "b"})


def test_every_text_of_a_step_is_masked():
    text = "password=hunter2"
    step = Step("r", "tool_call", goal=text, content=text, args={"a": [text]}, result=text)
    assert "hunter2" not in repr(mask_step(step))


def test_masking_twice_changes_nothing():
    rng = random.Random(1)
    texts = [text for text, _ in SECRETS] + CLEAN
    for _ in range(3000):
        text = rng.choice([" ", "\n", ", "]).join(rng.sample(texts, 3))
        once = mask({"text": text, rng.choice(["token", "cookie", "auth", "secret"]): text})
        assert mask(once) == once, text


@pytest.mark.parametrize(
    "unit",
    [
        "token=",
        "password=a.",
        'secret="',
        "eyJ-",
        "sk-",
        "://a:",
        "curl ",
        "key",
        "cookie:",
        "auth=\\",
        "PWD=/",
        "bearer ",
    ],
)
def test_a_megabyte_of_near_misses_is_handled(unit):
    masked = mask_text(unit * (1_000_000 // len(unit)) + "\npassword=hunter2")  # quadratic time would never end
    assert masked.endswith("\npassword=[masked]")


def test_a_password_typed_into_a_page_and_a_header_given_as_a_pair():
    assert mask({"selector": "#password", "text": "hunter2Zq"}) == {"selector": "#password", "text": "[masked]"}
    assert mask({"selector": "#search", "text": "token ring"}) == {"selector": "#search", "text": "token ring"}
    assert mask([["Authorization", "Basic hunter2Zq"]]) == [["Authorization", "Basic [masked]"]]
    assert mask(["password", "secret"]) == ["password", "secret"]


@pytest.mark.parametrize(
    ("shape", "secret"),
    [
        ("CREATE USER ann WITH PASSWORD '{}';", "hunter 2"),
        ("alter role ann password '{}'", "hunter2"),
        ("CREATE USER ann IDENTIFIED BY '{}'", "hunter2"),
        ("ALTER USER ann IDENTIFIED WITH caching_sha2_password BY '{}';", "hunter2"),
        ("create user ann identified by '{}';", "hunter2"),
        ("git clone https://{}@example.com/shop.git", "0a1b2c3d" * 5),
    ],
)
def test_passwords_in_sql_and_a_token_as_the_user_of_a_url(shape, secret):
    masked = shape.format("[masked]")
    assert mask_text(shape.format(secret)) == mask_text(masked) == masked


@pytest.mark.parametrize(
    "text", ["Each row is identified by 'user_id'.", "ssh://git@example.com/shop", "input('Your password ')"]
)
def test_their_look_alikes_stay(text):
    assert mask_text(text) == text
