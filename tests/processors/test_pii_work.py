"""The shortcuts of `pii_hash` change no result, and keep its work within bounds."""

import cProfile
import json
import random
import re

import phonenumbers
import pytest

from spanmill.processors.pii_hash.config import PiiConfig
from spanmill.processors.pii_hash.numbering import parse
from spanmill.processors.pii_hash.redactor import Redactor

EMAIL, CARD, PHONE = "ana.lima@example.com", "4111 1111 1111 1111", "+1 415 555 0132"
VALUES = [EMAIL, CARD, PHONE, "(415) 555-0132", "+999 1234567", "4111 1111 1111 1112", "555 0132", "2026-01-05"]
VALUES += ["1758639069.5", "13800138000@qq.com", "order@x.io", "git@github.com", "8.8.8.8", "10.0.0.1", "u-1", "Zoë"]
GLUE = [*" \n\"'()<>,.:/-@é\0", " ", ", ", ". ", " or ", " call me at ", " card ", " x12", " mobile", "...", "%40"]
GLUE += ["://u:", " password=", "<Role.USER: ", '"user_id": "u-1", ', "\u00a0", " " * 130, ", " * 70, " word" * 30]
KEYS = ["user", "user_id", "customer", "name", "id", "password", "phone", "tier", "value"]


def redactor(**config):
    return Redactor(PiiConfig(**config), b"test key")


def sentence(rng):
    return "".join(rng.choice(GLUE) + rng.choice(VALUES) for _ in range(rng.randint(1, 3))) + rng.choice(GLUE)


def document(rng, depth):
    if depth:
        members = {rng.choice(KEYS): document(rng, rng.randrange(depth)) for _ in range(rng.randint(1, 3))}
        return json.dumps(members, ensure_ascii=False) if rng.random() < 0.3 else members
    return rng.choice([sentence(rng), rng.choice(VALUES), rng.choice(KEYS), None, 7])


@pytest.mark.parametrize(
    "config",
    [{}, {"types": {"phone": "drop", "email": "mask"}, "keys": {"customer.tier": "hash"}, "phone_regions": ["DE"]}],
)
def test_splicing_values_in_gives_what_reading_the_whole_text_does(config):
    rng, chosen = random.Random(1), redactor(**config)
    for _ in range(3000):
        for text in (sentence(rng), json.dumps(document(rng, 3), ensure_ascii=False)):
            assert chosen.redact(text) == chosen._read(text.encode()).decode()


def test_a_value_is_read_once_whatever_it_is_wrapped_in(monkeypatch):
    read, original = [], Redactor._read
    monkeypatch.setattr(Redactor, "_read", lambda self, text: read.append(text.decode()) or original(self, text))
    chosen = redactor()
    for n in range(20):
        said = f"It’s order {n} of 2026-01-05. Write to {EMAIL}, or {PHONE}."
        message = {"size": 123456789, "pad": "-" + "a" * 200, "user_id": "u-1", "customer": {"to": EMAIL}, "said": said}
        redacted = chosen.redact(json.dumps(message, ensure_ascii=False))
        assert re.findall(r"<(\w+):", redacted) == ["user", "email", "email", "phone"]
    assert read == ['"user_id": "u-1"', EMAIL, PHONE]


@pytest.mark.parametrize("per_text", [1, 20])
@pytest.mark.parametrize(
    "shape",
    ["+#######,", "+1 ### ### ### ### #,", "+49 0### ## # # # # #,", "###-###-####,", "tel ### ####,", "1##########,"],
)
def test_near_misses_for_phones_take_few_calls_a_byte_however_they_are_spread(shape, per_text):
    rng, redact = random.Random(1), redactor().redact
    texts = [re.sub("#", lambda _: str(rng.randrange(10)), shape * per_text) for _ in range(400 // per_text)]
    for code in phonenumbers.COUNTRY_CODE_TO_REGION_CODE:
        redact(f"+{code} 2345678")  # Each numbering plan is compiled once.
    with cProfile.Profile() as profile:
        list(map(redact, texts))
    calls = sum(entry.callcount for entry in profile.getstats())
    assert calls / sum(map(len, texts)) < (25 if per_text == 1 else 16)


def spellings(region, rng):
    """Each kind of the region's numbers as dialled from home and abroad, and with a digit changed, lost or added."""
    for kind in phonenumbers.supported_types_for_region(region):
        example = phonenumbers.example_number_for_type(region, kind)
        code, national = example.country_code, phonenumbers.national_significant_number(example)
        at_home = phonenumbers.format_number(example, phonenumbers.PhoneNumberFormat.NATIONAL)
        for written in (at_home, national, f"{code}{national}", f"{code}{at_home}", f"00{code}{national}"):
            digits = re.sub(r"\D", "", written)
            place = rng.randrange(len(digits))
            yield digits
            yield digits[:place] + rng.choice(["", *"0123456789"]) + digits[place + rng.randrange(2) :]


def as_the_library_reads(written, region):
    try:
        number = phonenumbers.parse(written, region)
    except phonenumbers.NumberParseException:
        return None
    valid, formats = phonenumbers.is_valid_number(number), phonenumbers.PhoneNumberFormat
    return (
        phonenumbers.format_number(number, formats.E164),
        phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE,
        valid and re.sub(r"\D", "", phonenumbers.format_number(number, formats.NATIONAL)),
    )


def test_numbers_of_every_region_are_read_as_the_library_reads_them():
    rng = random.Random(1)
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        for digits in (digits for digits in spellings(region, rng) if len(digits) >= 7):
            for written, place in ((digits, region), (f"+{digits}", None)):
                number = parse(digits.encode(), place)
                at_home = number and number.is_valid and number.as_written_at_home.decode()
                ours = number and (number.e164.decode(), number.is_possible, at_home)
                assert ours == as_the_library_reads(written, place), (written, place)
