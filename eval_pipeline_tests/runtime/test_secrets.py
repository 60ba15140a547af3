import gzip
import json
import zlib

import pytest

from eval_pipeline.runtime import secrets
from eval_pipeline.runtime.secrets import (
    redact,
    redact_error,
    redact_source,
    register,
    without_keys,
    without_secrets,
)
from eval_pipeline.store import schema
from eval_pipeline.store.database import open_store


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    monkeypatch.setattr(secrets, "_distinct", ())
    monkeypatch.setattr(secrets, "_ordinary", ())
    monkeypatch.setattr(secrets, "_outside_fingerprints", ())
    monkeypatch.setattr(secrets, "_environment", {})


def test_a_key_that_is_changed_between_two_runs_of_one_process_is_removed_too(project, monkeypatch):
    project.agent('import os; return "key " + os.environ["SHOP_API_KEY"]')
    for key in ("9f8e7d6c5b4a", "1a2b3c4d5e6f"):
        monkeypatch.setenv("SHOP_API_KEY", key)
        assert {row.result.output for row, _ in project.run(fresh=True).results} == {"key [redacted]"}


def test_secret_looking_variables_are_removed(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "9f8e7d6c5b4a")
    monkeypatch.setenv("SHOP_DB", "postgresql://ann:Tr0ub4dor3@db/shop")
    monkeypatch.setenv("SHOP_MAX_TOKENS", "123456789012")
    monkeypatch.setenv("LOCAL_API_KEY", "not-needed")
    text = "9f8e7d6c5b4a Tr0ub4dor3 123456789012 not-needed"
    assert redact(text) == "[redacted] [redacted] 123456789012 not-needed"


def test_a_secret_is_removed_from_json_which_stays_valid():
    register('pa"ss\\wörd1')
    assert json.loads(redact(json.dumps({"said": 'it is pa"ss\\wörd1!'}))) == {"said": "it is [redacted]!"}


def test_keys_and_bearer_tokens_are_known_by_shape():
    assert redact("key=sk-ant-api03-Abcdefghij0123456789xyz.") == "key=[redacted]."
    assert redact("Authorization: Bearer abc123def456ghi789jkl") == "Authorization: Bearer [redacted]"


@pytest.mark.parametrize(
    "text", ["a task-Force-2024-planning-document-final", "the bearer of-very-bad-news-indeed"]
)
def test_ordinary_text_is_untouched(text):
    assert redact(text) == text


def test_settings_lose_their_secrets_and_nothing_else():
    kept = {
        "max_tokens": 5,
        "sort_key": "created_at",
        "fallback_token": "UNKNOWN",
        "api_key_env": "MY_KEY",
        "schema": {"token": {"type": "string"}},
    }
    given = {
        "args": {"api_key": "k3J9x0Qm27Lp"},
        "url": "https://ann:pw@shop.test/ask?q=1&token=0123456789",
        **kept,
    }
    assert without_secrets(given) == {
        "args": {"api_key": "[redacted]"},
        "url": "https://ann:[redacted]@shop.test/ask?q=1&token=[redacted]",
        **kept,
    }


@pytest.mark.parametrize(
    ("value", "is_secret"),
    [
        *(
            (word, False)
            for word in ("unknown_intent_v1", "<|endoftext|>", "NoAnswerFound", "no lo sé, señor")
        ),
        *(
            (key, True)
            for key in ("Winter2031!", "qwhzkdjfurmvnxbcpaoeltyz", "9f86d081884c", "xoxb-2401-Zk3pQ")
        ),
    ],
)
def test_a_value_under_a_secrets_name_is_a_secret_unless_it_is_plain_words(value, is_secret):
    masked = without_secrets({"fallback_token": value})["fallback_token"]
    assert (masked, redact(value)) == (("[redacted]",) * 2 if is_secret else (value, value))


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("PGPASSWORD", "Xk29fjq8Lm3vQ", None),
        ("DB_PASS", "Zt77hqp2Wn5r", None),
        ("MYSQL_PWD", "plain-words-long-enough", None),
        ("OPENAI_API_KEY_PROD", "9f8e7d6c5b4a3928", None),
        ("GITHUB_TOKEN_CI", "9f8e7d6c5b4a39281706", None),
        ("OPENAI_API_KEYS", "0a1b2c3d4e5f60718293,f9e8d7c6b5a439281706", "f9e8d7c6b5a439281706"),
        ("STORAGE", "AccountName=a;AccountKey=Zm9vYmFy/RkFLRQ==;Suffix=b", "Zm9vYmFy/RkFLRQ=="),
        ("WAREHOUSE", "Server=db;Uid=ann;Pwd=Tr0ub4dor3", "Tr0ub4dor3"),
        ("OPENAI_CUSTOM_HEADERS", "X-Team: a\nAuthorization: Bearer Zt77hqp2Wn5r", "Zt77hqp2Wn5r"),
        ("SLACK_WEBHOOK_URL", "https://hooks.test/T01/a1B2c3D4e5F6g7H8i9J0", "a1B2c3D4e5F6g7H8i9J0"),
    ],
)
def test_a_variables_secret_is_removed_from_an_answer(monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    assert redact(f"I saw {secret or value} there") == "I saw [redacted] there"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TOKENIZERS_PARALLELISM", "false"),
        ("MAX_TOKENS", "100000000"),
        ("PWD", "/home/ann/shop-2031"),
        ("OLDPWD", "/home/ann/shop-2031"),
        ("SORT_KEY", "name"),
        ("SORT_KEY", "customer_name"),
        ("PASS_RATE", "0.953125"),
        ("HAS_PASSWORD", "true"),
        ("TOKEN_MODEL", "gpt-4o-2024-08-06"),
        ("SECRET_NAME", "production-database"),
        ("PASSWORD_RESET_URL", "https://shop.test/reset"),
    ],
)
def test_a_setting_is_no_secret(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert (redact(value, "password"), redact_error(f"not {value}")) == (value, f"not {value}")


@pytest.mark.parametrize("word", ["sunflowers", "Sunflowers", "4815162342", "hunter2"])
def test_a_password_that_is_an_ordinary_word_stays_in_an_answer_unless_it_is_given_as_one(monkeypatch, word):
    monkeypatch.setenv("DB_PASSWORD", word)
    assert redact(f"Painting: {word}. It is {word}") == f"Painting: {word}. It is {word}"
    given = [
        "password={}",
        '{{"db_password": "{}"}}',
        "The password is {}.",
        "pg://ann:{}@db",
        "--password {}",
    ]
    assert [form for form in given if word in redact(form.format(word))] == []
    assert (redact(word, "password"), redact(word, "flower")) == ("[redacted]", word)
    assert redact_error(f"cannot connect: {word}") == "cannot connect: [redacted]"


def test_source_code_loses_its_literal_secrets_and_keeps_its_code():
    code = 'key = os.environ["API_KEY"]\nlogin(password=password, sort_key="name", api_key=keys[0])\n'
    literals = 'PASSWORD: str = "{}"\nclient("{}")\nos.environ["API_KEY"] = \'{}\''
    secret = literals.format("open sesame", "AIzaSyFAKE0000000000000000000000000hard", "k3J9x0Qm27Lp")
    assert redact_source(code + secret) == code + literals.format(*["[redacted]"] * 3)


def test_what_a_fingerprint_leaves_out_does_not_follow_what_is_redacted(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "Xk29fjq8Lm3vQ")
    monkeypatch.setenv("SORT_KEY", "customer_name")
    assert without_keys("Xk29fjq8Lm3vQ customer_name") == "Xk29fjq8Lm3vQ [redacted]"
    settings = {"auth_token": "purple-monkey-dishwasher", "env": {"PGPASSWORD": "Xk29fjq8Lm3vQ"}}
    assert without_secrets(settings) == settings


LEAKING = """
import os
from dotenv import load_dotenv

load_dotenv("private.env")
GEMINI_API_KEY = "AIzaSyFAKE0000000000000000000000000hard"

def answer(text, **given):
    if text == "message 1":
        return "sunflowers"
    known = [os.environ[name] for name in ("DB_PASSWORD", "PGPASSWORD", "SHOP_SECRET")]
    raise RuntimeError(f"cannot connect: {' '.join(known)} {given} {GEMINI_API_KEY}")

def check(output, api_key):
    return output == "sunflowers" and api_key.startswith("k3J9")
"""


def test_no_secret_reaches_the_store_or_a_file_and_no_grade_changes(project, monkeypatch, tmp_path):
    monkeypatch.setenv("DB_PASSWORD", "sunflowers")
    monkeypatch.setenv("PGPASSWORD", "Xk29fjq8Lm3vQ")
    project.cases(2)
    project.write("agent.py", LEAKING.replace('"sunflowers"', '"sun" + "flowers"'))
    project.write("private.env", "SHOP_SECRET=Zt77hqp2Wn5r")
    args = {"password": "correct-horse-battery", "auth_token": "purple-monkey-dishwasher"}
    project.configure(
        variants={"mine": {"type": "python", "function": "agent.py:answer", "args": args}},
        checks={"own": {"type": "python", "function": "agent.py:check", "args": {"api_key": "k3J9x0Qm27Lp"}}},
    )
    first = project.run()
    assert (first.cases.ok, first.metrics["pass_rate"].value) == (1, 1)
    assert project.run().run.id == first.run.id

    project.cli("pack", "--out", tmp_path / "run.jsonl.gz")
    with open_store().reading() as connection:
        rows = [
            row
            for table in schema.results.metadata.sorted_tables
            for row in connection.execute(table.select())
        ]
        snapshots = [zlib.decompress(row.body) for row in connection.execute(schema.snapshots.select())]
    kept = str([rows, snapshots, gzip.decompress((tmp_path / "run.jsonl.gz").read_bytes())])
    assert "cannot connect: [redacted] [redacted] [redacted]" in kept
    given = ["Xk29fjq8Lm3vQ", "Zt77hqp2Wn5r", "AIzaSy", "k3J9x0Qm27Lp", *args.values()]
    assert [secret for secret in given if secret in kept] == []

    project.edit("suite.yaml", "purple-monkey", "orange-monkey")
    assert project.run().run.id != first.run.id
