"""The setting for headers that go with each outgoing request."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, SecretStr

_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_VALUE = re.compile(r"[ -~]*")


def _checked(headers: Any) -> Any:
    if isinstance(headers, list) and all(isinstance(each, dict) for each in headers):
        headers = {each.get("name", ""): each.get("value") for each in headers}
    if not isinstance(headers, dict):
        return headers
    headers = {str(name): "" if value is None else str(value).strip() for name, value in headers.items()}
    for name, value in headers.items():
        if not (_NAME.fullmatch(name) and _VALUE.fullmatch(value)):
            raise ValueError(f"the header {name!r} must have a plain name, and one line of ASCII as its value")
    return headers


Headers = Annotated[dict[str, SecretStr], BeforeValidator(_checked)]
"""A mapping or, as the Collector also allows, a list of `name` and `value`."""
