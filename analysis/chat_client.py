"""Calls a model at an endpoint that the user named, and nowhere else: no default address, proxy or redirect."""

import os
import re
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec
import urllib3

from ..pipeline.errors import UserError

Api = Literal["openai", "anthropic"]
KEY_VARIABLES: dict[Api, str] = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}

_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F]*:[0-9a-fA-F:]+\])(:\d{1,5})?([/?]\S*)?")
_BUSY = (408, 429, 500, 502, 503, 504, 529)
_LONGEST_QUOTE = 300


class ChatError(UserError):
    """The endpoint gave no answer. The message never holds the key."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status


class ChatClient:
    """Blocking, and safe to share between threads."""

    def __init__(
        self,
        endpoint: str,
        key_variable: str | None = None,
        api: Api = "openai",
        timeout: float = 300,
        retries: int = 2,
    ) -> None:
        """`endpoint` is a base URL, as the provider's own client takes it. The key is in the named variable, if any."""
        if not _ENDPOINT.fullmatch(endpoint):
            raise UserError("The endpoint must be a URL without credentials, such as http://127.0.0.1:8000/v1.")
        url = urlsplit(endpoint)
        path = url.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/messages")
        path = path.removesuffix("/v1") + "/v1" if api == "anthropic" or not path else path
        self.base_url, self._query = f"{url.scheme}://{url.netloc}{path}", f"?{url.query}" * bool(url.query)
        self._variable = key_variable or KEY_VARIABLES[api]
        self._key = os.environ.get(self._variable, "").strip()
        # Neither message names the variable, in case the key itself was passed for its name.
        if key_variable and not self._key:
            raise UserError("The environment variable that was named for the API key is not set.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError("The API key holds a line break or another character that a header cannot carry.")
        headers = {"Content-Type": "application/json"}
        if api == "anthropic":
            headers |= {"anthropic-version": "2023-06-01"} | ({"x-api-key": self._key} if self._key else {})
        elif self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        retry = urllib3.Retry(
            retries,
            read=0,
            allowed_methods=None,
            status_forcelist=_BUSY,
            backoff_factor=0.5,
            raise_on_status=False,
            retry_after_max=60,
        )
        patience = urllib3.Timeout(connect=min(timeout, 10), read=timeout)
        self._pool = urllib3.PoolManager(headers=headers, retries=retry, timeout=patience, maxsize=8)

    def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        url = self.base_url + path
        try:
            response = self._pool.request("POST", url + self._query, body=msgspec.json.encode(body), redirect=False)
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            raise ChatError(
                f"{url} gave no answer: {self._quoted(str(cause.__cause__ or type(cause).__name__))}."
            ) from None
        if response.status in (401, 403):
            # Providers quote part of the key here.
            remedy = f"Check the key in {self._variable}." if self._key else f"Set {self._variable}."
            raise ChatError(f"{url} refused access (HTTP {response.status}). {remedy}", response.status)
        if response.status != 200:
            said = self._quoted(response.data.decode(errors="replace"))
            raise ChatError(f"{url} answered HTTP {response.status}: {said}", max(response.status, 400))
        try:
            return msgspec.json.decode(response.data, type=dict[str, Any])
        except (ValueError, RecursionError):
            raise ChatError(f"{url} answered with something other than a JSON object.") from None

    def _quoted(self, text: str) -> str:
        for secret in filter(None, (self._key, self._query[1:])):
            text = text.replace(secret, "…")
        return "".join(filter(str.isprintable, " ".join(text[:_LONGEST_QUOTE].split())))
