"""Bearer tokens, which receivers demand and exporters send."""

import hmac
from hashlib import sha256
from pathlib import Path
from typing import Self

from pydantic import PrivateAttr, SecretStr, ValidationInfo, model_validator

from .errors import UserError
from .settings import Settings


def same_secret(given: str, right: str) -> bool:
    """Digests are of one length, so the time taken does not even tell how long a secret is."""
    return hmac.compare_digest(*(sha256(text.encode(errors="surrogatepass")).digest() for text in (given, right)))


class BearerTokens(Settings):
    """Tokens for the receivers and exporters that name this extension under `auth`."""

    token: SecretStr | None = None
    """The token."""
    tokens: list[SecretStr] = []
    """Several tokens. A receiver accepts any of them, and an exporter sends the first."""
    filename: Path | None = None
    """A file of tokens, one a line, used instead of the above. A change takes effect at once."""
    scheme: str = "Bearer"
    """What stands before the token. May be empty."""
    header: str = "Authorization"
    """The header that carries it."""

    @model_validator(mode="after")
    def _has_a_token(self) -> Self:
        if self.token and self.tokens:
            raise ValueError("set `token` or `tokens`, not both")
        if not (
            self.filename or all(token and token.get_secret_value().strip() for token in self.tokens or [self.token])
        ):
            raise ValueError("set `token`, `tokens` or `filename`; a token cannot be empty")
        return self

    def values(self) -> list[str]:
        """The header values that are right. Raises `UserError` if the file gives none."""
        try:
            text = self.filename.expanduser().read_text("utf-8-sig") if self.filename else None
        except (OSError, UnicodeError) as error:
            raise UserError(f"Cannot read {self.filename}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
        if text is None:
            tokens = [token.get_secret_value() for token in self.tokens or [self.token] if token]
        elif not (tokens := [line.split()[0] for line in text.splitlines() if line.strip()]):
            raise UserError(f"{self.filename} holds no token.")
        return [f"{self.scheme} {token.strip()}".strip() for token in tokens]

    def accepts(self, value: str) -> bool:
        return any(same_secret(value, right) for right in self.values())


class Auth(Settings):
    authenticator: str
    """The id of a `bearertokenauth` extension."""
    _bearer: BearerTokens = PrivateAttr()

    @model_validator(mode="after")
    def _find_the_extension(self, info: ValidationInfo) -> Self:
        """The validation context holds the extensions that are on, by id; None for one with mistakes of its own."""
        extensions = info.context or {}
        if not isinstance(extensions.get(self.authenticator, False), BearerTokens | None):
            raise ValueError(f"{self.authenticator!r} is not a `bearertokenauth` listed in `service.extensions`")
        self._bearer = extensions[self.authenticator]
        return self

    @property
    def bearer(self) -> BearerTokens:
        return self._bearer
