"""What is found in a text, in which spellings, and what is left alone."""

import json
import re
from urllib.parse import quote, quote_plus

import pii_accuracy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanmill.processors.memo import Memo
from spanmill.processors.pii_hash.config import PiiConfig
from spanmill.processors.pii_hash.redactor import Redactor
from support.shared import needs_shared

EMAIL, CARD, PHONE = "ana.lima@example.com", "4111 1111 1111 1111", "+1 415 555 0132"
# Put together here, so that no secret scanner takes them for real ones.
API_KEY = "sk-" + "proj-Zx81kQ0aLm4Tb7Yc2Vd9Re5W"
JWT = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.dBjftJeZ4CVP-mB92K27uhbUJU1p1r"
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEowIBAAKCAQEA7x/1+\nZm9vYmFy==\n-----END RSA PRIVATE KEY-----"


def redactor(**config):
    return Redactor(PiiConfig(**config), b"test key")


redact = redactor().redact


def types_only(text):
    return re.sub(r":[0-9a-f]{16}>", ">", text)


def nested(value, depth, **options):
    for _ in range(depth):
        value = json.dumps({"content": value}, **options)
    return value


def innermost(text, depth):
    for _ in range(depth):
        text = json.loads(text)["content"]
    return text


FOUND = {
    f"Write to {EMAIL}.": "Write to <email>.",
    "<o'neil+shop@mail.example.co.uk>, jörg.müller@bücher.example": "<<email>>, <email>",
    "13800138000@qq.com": "<email>",
    "cut: ana.lima@example.c...": "cut: <email>...",
    "cut: ana.lima@exa… and more": "cut: <email>… and more",
    "cut: ana.lima@exam": "cut: <email>",
    "cut: ana.lima@example.c [truncated]": "cut: <email> [truncated]",
    "cut: 4111 1111 1111 11...": "cut: <card>...",
    "cut: +1 415 555 01...": "cut: <phone>...",
    f"WHERE a LIKE '%ada@example.com%' OR b LIKE '%{CARD}%'": "WHERE a LIKE '%<email>%' OR b LIKE '%<card>%'",
    f"{PHONE} 24 hours a day": "<phone> 24 hours a day",
    "+46 (0)8 123 456 78, (+49) 30 901820": "<phone>, <phone>",
    "Try (415) 555-0132 or 415.555.0133.": "Try <phone> or <phone>.",
    "2026-01-05 415-555-0132": "2026-01-05 <phone>",
    "Tel.030/901820": "Tel.<phone>",
    "Phone:\n467 3395 ext. 12": "Phone:\n<phone>",
    "Call me on 01.84.17.61.18 or 06 12 34 56 78, 06 12 34 56 79": "Call me on <phone> or <phone>, <phone>",
    f"Reach me at {EMAIL} or 020 7946 0958": "Reach me at <email> or <phone>",
    "Fax: (08).9466.1112, phone (0-612) 34567": "Fax: <phone>, phone <phone>",
    "blocked 538d:6eb4:3ea9:d542:d4d8:e276:df24:b879": "blocked <ip>",
    "416 60 039 (mobile)": "<phone> (mobile)",
    "手机号是13800138000请联系，身份证11010519491231002X已实名": "手机号是<phone>请联系，身份证<resident_id>已实名",
    "座机：010-62345678": "座机：<phone>",
    "13800138000 13900139000": "<phone> <phone>",
    f"order 88231 {CARD} 12/29": "order 88231 <card> 12/29",
    "3782 822463 10005 and 6011111111111117": "<card> and <card>",
    "my card 675984103431": "my card <card>",
    "DE89 3704 0044 0532 0130 00 is it, or nl91abna0417164300": "<iban> is it, or <iban>",
    "BE68 5390 0754 7034 was used": "<iban> was used",
    "536-90-4399, SSN 536904399": "<ssn>, SSN <ssn>",
    "from 93.184.216.34:443 and [2606:4700::6810:85e5]:80.": "from <ip>:443 and [<ip>]:80.",
    f"key {API_KEY}, AKIA{'IOSFODNN7EXAMPLE'}, {JWT}.": "key <secret>, <secret>, <secret>.",
    f"private_key: {PEM}\nnext": "private_key: <secret>\nnext",
    "curl -H 'Authorization: Bearer abc123def456' x": "curl -H 'Authorization: Bearer <secret>' x",
    "Authorization: Basic dXNlcjpwYXNz": "Authorization: Basic <secret>",
    "Cookie: sid=1a; theme=dark\nHost: a": "Cookie: <secret>\nHost: a",
    "postgres://app:p@ss@db.example.com:5432/shop": "postgres://app:<secret>@db.example.com:5432/shop",
    f"smtp://{EMAIL}:hunter2@mail.example.com": "smtp://<email>:<secret>@mail.example.com",
    "/login?user_id=42&password=hunter2&next=1": "/login?user_id=<user>&password=<secret>&next=1",
    "DB_PASSWORD=$tr0ng;x\nMODE=fast": "DB_PASSWORD=<secret>\nMODE=fast",
    "my password is hunter2.": "my password is <secret>.",
    '5" disk, password: "a b"': '5" disk, password: "<secret>"',
    "密码：hunter2": "密码：<secret>",
    "{'api_key': 'a\\'b', 'n': 1}": "{'api_key': '<secret>', 'n': 1}",
    "Form(password=Secret('x y'), full_name='Ana Lima')": "Form(password=Secret('<secret>'), full_name='<name>')",
    '{"password": "cut sho': '{"password": "<secret>',
    'Result: {"card": 4111111111111111}': 'Result: {"card": "<card>"}',
    '[{"name": "DB_PASSWORD", "value": "a b"}]': '[{"name": "DB_PASSWORD", "value": "<secret>"}]',
    '{\n "Key": "user.id",\n "Value": {"int": 7}\n}': '{\n "Key": "user.id",\n "Value": {"int": "<user>"}\n}',
    '[["authorization", "Basic dXNlcg"], ["a", "b1"]]': '[["authorization", "Basic <secret>"], ["a", "b1"]]',
    "[(b'cookie', b'sid=a; b=c')]": "[(b'cookie', b'<secret>')]",
    'env["API_KEY"] = "abc"\npassword   = "abc"': 'env["API_KEY"] = "<secret>"\npassword   = "<secret>"',
    "PGPASSWORD=abc psql --api-key abc123 db": "PGPASSWORD=<secret> psql --api-key <secret> db",
    '["login", "--password", "hunter2", "-v"]': '["login", "--password", "<secret>", "-v"]',
    "curl -s -u ana:hunter2 example.com": "curl -s -u ana:<secret> example.com",
    "/a?X-Amz-Signature=9f2c41d07ab3e6559f2c41d0&b=1": "/a?X-Amz-Signature=<secret>&b=1",
    "<a:Password>abc</a:Password><ssn>536904399</ssn>": "<a:Password><secret></a:Password><ssn><ssn></ssn>",
    "**Password:** hunter2, **API key**: `abc123`": "**Password:** <secret>, **API key**: `<secret>`",
    "my API key is abc123": "my API key is <secret>",
    '[{"value": "a b", "name": "password"}, {"value": "c", "name": "d"}]': (
        '[{"value": "<secret>", "name": "password"}, {"value": "c", "name": "d"}]'
    ),
    '{\n "value": "a}b",\n "n": 1,\n "key": "secret"\n}': '{\n "value": "<secret>",\n "n": 1,\n "key": "secret"\n}',
    "{'name': 'api_key', 'type': 'text', 'value': 'a'}": "{'name': 'api_key', 'type': 'text', 'value': '<secret>'}",
    "The password for Ana Lima is hunter2.": "The password for Ana Lima is <secret>.",
    "I changed my password to 'Tr0ub4dor'!": "I changed my password to '<secret>'!",
    "Password for user postgres: s3cret": "Password for user postgres: <secret>",
    "ALTER USER a PASSWORD 'abc'; identified by 'def'": "ALTER USER a PASSWORD '<secret>'; identified by '<secret>'",
    "mysql -u root -phunter2 shop": "mysql -u root -p<secret> shop",
    "/geocode?key=a8f3k2j4h5g6f7d8s9a0&q=1": "/geocode?key=<secret>&q=1",
    "OPENAI_KEY=a8f3k2j4h5g6f7d8s9a0 SMTP_PASS=abc": "OPENAI_KEY=<secret> SMTP_PASS=<secret>",
    "mysecret=abc myapikey=abc csrftoken=abc": "mysecret=<secret> myapikey=<secret> csrftoken=<secret>",
    '{"password_confirmation": "a", "api_keys": ["abc123"]}': (
        '{"password_confirmation": "<secret>", "api_keys": ["<secret>"]}'
    ),
    "Password=x;y;Encrypt=true;Initial Catalog=a": "Password=<secret>;Encrypt=true;Initial Catalog=a",
    "密码为hunter2": "密码为<secret>",
    "我的密码是hunter2，请登录": "我的密码是<secret>，请登录",
    "姓名：张伟，住址：北京市建国路88号。谢谢": "姓名：<name>，住址：<address>。谢谢",
    f"home_address: 1 Elm St. {'and so on ' * 40}": f"home_address: <address>. {'and so on ' * 40}",
}

LEFT_ALONE = [
    "npm i @types/node@20.1.0 left-pad@1.0.0-beta.rc && npx zod@latest",
    "uses: actions/checkout@v4\nimage: app@sha256:2f74ed5b icon@2x.png git@github.com:a/b.git",
    "x = 1\n@app.route('/')\n+@pytest.fixture\ny = weights@inputs.transpose()",
    "2026-03-22T06:29:37.783Z 2026-03-22 06:29:37 +0000 22.03.2026 20260322-062937",
    '{"ts": 1758639069423600, "order_id": 4111111111111111, "size": 17179869184}',
    "41111111-1111-1111-8111-111111111111 00000000-0000-4000-8000-013800138000",
    "[0.4111111111111111, -0.13800138000, +1.4155550132]",
    "order 816-7510556-4513178, read 4155550132 bytes",
    "tool call 1234567 took 2345678 ms. The call returned 3456789",
    "I lost my phone. My order number is 55501234",
    "127.0.0.1 10.1.2.3 192.168.0.1 ::1 fe80::1 Chrome/120.0.0.0 version 1.2.3.4 pkg==4.3.2.1 1.3.6.1.4.1",
    "task-management-system-overview sk-learn-is-a-library the bearer of news",
    "def login(password: str, user_id: int): connect(password=password, api_key=os.environ['KEY'])",
    "password: must be long. The password is wrong. PWD=/srv/app password=${PASSWORD}",
    "def f(password: SecretStr | None):\n    secret = read_from\n    auth_token = base64.b64encode(x)",
    '{"tokens": {"user": 120, "system": 33}, "id": 788313194207311150}',
    "User: hello\nAddress: 12 Main Street",
    '{"max_tokens": 4096, "token": "Hello", "next_page_token": "CiAKGjBpNDd2Nmp2Zml2", "secret": false}',
    '{"name": "support", "server.address": "api.example.com", "user": "What is the time?", "full_name": "a/b"}',
    '{"password": {"description": "Yours", "type": "string"}, "user_id": {"anyOf": [{"type": "integer"}]}}',
    '{"customer": {"type": "object", "properties": {"full_name": {"type": "string"}}}, "required": ["password"]}',
    '{"prompt": "Enter your password:", "a": "say \'password\':", "b": "password: [", "c": "x"}',
    '{"required": ["password", "email"], "both": ["password", "password2"], "all": ["api_key", "base64", "x"]}',
    '[{"name": "password", "type": "string"}, {"name": "user", "value": "hi"}, {"hint": "password", "value": 1}]',
    "getenv('API_KEY', 'default'), use the --password flag, --password PASSWORD, docker run -u 1000:1000",
    '[{"value": "a"}, {"name": "password"}, {"value": "b"}, {"name": "secret", "in": {"value": 1}}]',
    "The password for the site is wrong. Set the password to 12 characters. Secrets: never reveal them.",
    "/items?key=created_at&b=1 CACHE_KEY=v2 mysql -u root -p shop --port 3306, input('password ') + 'a'",
    "<user>hello</user> <password></password> 密码是必填项",
]


@pytest.mark.parametrize(("text", "expected"), FOUND.items())
def test_found_the_same_at_any_depth_of_json(text, expected):
    redacted = redact(text)
    assert types_only(redacted) == expected
    assert redact(redacted) == redacted
    for depth in (1, 2, 3):
        for ensure_ascii in (True, False):
            inner = innermost(redact(nested(f"a\n{text}", depth, ensure_ascii=ensure_ascii)), depth)
            assert inner == f"a\n{redacted}"


@pytest.mark.parametrize("text", LEFT_ALONE)
def test_look_alikes_are_left_alone(text):
    for spelling in (text, nested(text, 1), nested(text, 2)):
        assert redact(spelling) == spelling


def full_width(text):
    return "".join("\u3000" if character == " " else chr(ord(character) + 0xFEE0) for character in text)


@pytest.mark.parametrize("value", [EMAIL, CARD, PHONE, "13800138000"])
def test_encodings_give_the_same_token(value):
    escaped = "".join(f"\\u{ord(character):04x}" for character in value)
    spellings = [quote(value), quote_plus(value), quote(quote(value)), full_width(value), escaped]
    spellings += [json.dumps(full_width(value))[1:-1], value.replace("@", "&#64;"), value.replace(" ", "\u2011")]
    assert {redact(spelling) for spelling in spellings} == {redact(value)} != {value}


@pytest.mark.parametrize(
    "spellings",
    [
        [EMAIL, EMAIL.upper(), f'"user_id": "{EMAIL}"'],
        [PHONE, "+14155550132", "(415) 555-0132", "call me at 415 555 0132", "fax 14155550132", '{"phone":4155550132}'],
        ["+86 138 0013 8000", "13800138000", "138-0013-8000", "tel 008613800138000", '"userId": "13800138000"'],
        ["+44 20 7946 0958", "+44 (0)20 7946 0958", "phone: 0044 20 7946 0958", "whatsapp 442079460958"],
        [CARD, "4111-1111-1111-1111", "[4111111111111111]", '{"card_number": 4111111111111111.0}'],
        ["2606:4700::1", "2606:4700:0:0:0:0:0:0001"],
        [API_KEY, f"Bearer {API_KEY}", f"api_key={API_KEY}", f'{{"Authorization": "Bearer {API_KEY}"}}'],
        [PEM, PEM.replace("\n", "\r\n"), json.dumps({"private_key": PEM + "\n"}).replace("/", "\\/")],
        ["password=p%40ss", "https://a:p%40ss@example.com", '{"password": "p\\u0040ss"}', "passwd='p@ss'"],
        ['{"full_name": "Ana Lima"}', "{'customer': {'name': 'ANA  LIMA'}}"],
        ['{"user_id": 42}', '{"user": {"id": "42"}}', "userId=42"],
    ],
)
def test_one_value_has_one_token(spellings):
    tokens = [pii_accuracy.TOKEN.findall(redact(spelling)) for spelling in spellings]
    assert tokens == [tokens[0][:1]] * len(spellings) and tokens[0]


def test_tokens_differ_by_value_and_by_key():
    assert redact("+44 20 7946 0958") != redact("+44 20 7946 0959")
    assert redact(EMAIL) != Redactor(PiiConfig(), b"another key").redact(EMAIL)


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("indent", [None, 2])
def test_json_changes_only_where_it_must(depth, indent):
    order = {
        "cards": [4111111111111111, 7],
        "note": "cards: 4111111111111111, thanks",
        "password": 'a"b\\',
        "customer": {"id": "c-1", "name": "Ana Lima", "mobile": 5550132, "tier": "gold"},
        "shipping_address": {"lines": ["1 Elm St"], "zip": 94110, "verified": True},
        "user": {"id": 7, "bio": "password=abc1", "plan": "pro"},
    }
    redacted = innermost(redact(nested(json.dumps(order, indent=indent), depth)), depth)
    assert types_only(redacted) == json.dumps(
        {
            "cards": ["<card>", 7],
            "note": "cards: <card>, thanks",
            "password": "<secret>",
            "customer": {"id": "c-1", "name": "<name>", "mobile": "<phone>", "tier": "gold"},
            "shipping_address": {"lines": ["<address>"], "zip": "<address>", "verified": True},
            "user": {"id": "<user>", "bio": "password=<secret>", "plan": "pro"},
        },
        indent=indent,
    )


def test_actions_by_type_and_by_key():
    chosen = redactor(
        types={"email": "mask", "card": "drop", "ip": "allow"}, keys={"sender": "allow", "badge.no": "hash"}
    )
    text = json.dumps({"a": f"{EMAIL} {CARD} 93.184.216.34", "mailSender": EMAIL, "badge_no": 12})
    assert json.loads(types_only(chosen.redact(text))) == {
        "a": "<email>  93.184.216.34",
        "mailSender": EMAIL,
        "badge_no": "<value>",
    }
    assert chosen.redact(EMAIL) == "<email>"


def test_own_patterns_and_words():
    own = redactor(patterns={"badge": r"badge (\d+)", "rest": r"^PIN.*"}, words={"project": ["Blue Heron", "青鸟"]})
    text = "badge 1234, BLUE  heron, 青鸟项目, Blue Herons\nPIN 12"
    expected = "badge <badge>, <project>, <project>项目, Blue Herons\n<rest>"
    assert types_only(own.redact(text)) == expected
    assert innermost(own.redact(nested(text, 2)), 2) == own.redact(text)
    assert own.redact("blue heron") == own.redact("Blue Heron")


def test_a_region_needs_no_context_and_joins_with_the_international_form():
    assert redact("020 7946 0958") == "020 7946 0958"
    assert redactor(phone_regions=["gb"]).redact("020 7946 0958") == redact("+44 20 7946 0958")


def test_a_region_does_not_make_every_number_a_phone():
    text = "1758639069 2026-01-05, order 30901820"
    assert redactor(phone_regions=["DE"]).redact(text) == text


def test_plain_values_lead_to_their_tokens():
    plain = redactor()
    assert plain.value_tokens(f" {EMAIL.upper()} ") == [redact(EMAIL)]
    assert redact('"full_name": "Ana Lima"')[14:-1] in plain.value_tokens("ana lima")
    assert redact("tel 467 3395")[4:] in plain.value_tokens("4673395")
    assert plain.user_token("u-1") == redact("user_id=u-1")[8:] == plain.user_token(plain.user_token("u-1"))


FRAGMENTS = [
    EMAIL,
    CARD,
    PHONE,
    API_KEY,
    "4111111111111111",
    "13800138000",
    "555 0132",
    "nl91abna0417164300",
    "8.8.8.8",
]
FRAGMENTS += [
    "password",
    "user",
    "user_id",
    "full_name",
    "phone",
    "address",
    "Bearer ",
    "://",
    "%22",
    "%40",
    "é",
    "号",
    "a",
]
FRAGMENTS += [*"\"'\\:= ,[]{}()@<>.\n/1", "\\u0022", "\\n", "＂", '":', "': '"]
FRAGMENTS += ["name", "value", "--password", " x1y2", "</password>", "', '", "`", "密码", "是"]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join)
documents = st.recursive(
    texts | st.sampled_from([4111111111111111, -13800138000, 1.5, None]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(FRAGMENTS), inner, max_size=3)
        | inner.map(json.dumps)
        | inner.map(repr)
    ),
    max_leaves=8,
)
REDACTORS = [
    redactor(),
    redactor(types={"secret": "drop", "card": "mask", "phone": "drop"}, keys={"a": "hash", "address": "allow"}),
    redactor(patterns={"digits": r"\d{3}", "tail": r"ss.+"}, words={"word": ["é", "a"]}),
]


def structure(text):
    """Everything but the scalars."""
    return json.loads(text, object_pairs_hook=lambda pairs: [value for _, value in pairs])


def outline(value):
    return [outline(item) for item in value] if isinstance(value, list) else None


@settings(max_examples=200, derandomize=True, deadline=None)
@given(documents, st.booleans(), st.sampled_from(REDACTORS))
def test_json_keeps_its_structure_and_a_second_pass_changes_nothing(document, ensure_ascii, chosen):
    text = json.dumps([document], ensure_ascii=ensure_ascii)
    redacted = chosen.redact(text)
    assert outline(structure(redacted)) == outline(structure(text))
    assert chosen.redact(redacted) == redacted


def test_what_is_remembered_changes_no_result():
    """The same small value, where it ends as it seems to and where it does not."""
    texts = [
        '"user": {"id": "a}", "name": "b"}',
        '"user": {"id": "a}b"}',
        '"password": {"a": "b"}',
        '"street": {"a": "b"}',
        '"password": {"a": "b"}: 1',
    ]
    seasoned = redactor()
    assert [seasoned.redact(text) for text in texts] == [redactor().redact(text) for text in texts]
    assert types_only(seasoned.redact(texts[0])) == '"user": {"id": "<user>", "name": "<user>"}'


def test_numbers_past_the_limit_are_masked_unread(monkeypatch):
    monkeypatch.setattr("spanmill.processors.pii_hash.numbers.MOST_CHECKED_BYTES", 40)
    rest = ["+1 947 684 528 188 9", PHONE, -4111111111111111, "2026-03-22 06:29", EMAIL, 12]
    redacted = redactor().redact(json.dumps(["+999 4389175", PHONE, *rest]))
    expected = ["+999 4389175", "<phone>", "+<number>", "+<number>", "<number>", "2026-03-22 06:29", "<email>", 12]
    assert json.loads(types_only(redacted)) == expected
    assert redactor().redact(redacted) == redacted


def test_a_long_list_of_contacts_is_within_the_limit():
    contacts = f"Ana,{PHONE},+44 20 7946 0958,{CARD}\n" * 10_000
    assert redact(contacts) == redact(contacts.partition("\n")[0] + "\n") * 10_000


def test_a_memo_keeps_to_its_size():
    memo = Memo(bytes.upper, lambda text, upper: len(text) + len(upper), kilobytes=10)
    for text in (b"a" * size for size in range(0, 8000, 100)):
        assert memo[text] == text.upper()
        assert 2 * sum(map(len, memo)) <= 10_000


@needs_shared
def test_accuracy_on_the_labelled_set():
    plain = redactor()
    records = pii_accuracy.read(pii_accuracy.DATA / "presidio-synth-even.jsonl")
    labelled, found, tokens, _, false_alarms = pii_accuracy.score(plain, records)
    look_alikes = pii_accuracy.read(pii_accuracy.DATA / "not-pii.jsonl")
    assert found.total() / labelled.total() >= 0.92
    assert len(false_alarms) / tokens <= 0.02
    assert len(pii_accuracy.changed_lines(plain, look_alikes)) / len(look_alikes) < 0.01
