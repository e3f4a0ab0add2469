"""What the spool and the exporters of one data folder share. The engine leaves it in `shared["safeguards"]`."""

from pathlib import Path
from typing import NamedTuple, Self

from ..config.service import ServiceSettings
from .cipher import Cipher
from .settings import RetentionSettings
from .tombstones import Tombstones


class Safeguards(NamedTuple):
    retention: RetentionSettings
    cipher: Cipher
    tombstones: Tombstones

    @classmethod
    def of(cls, service: ServiceSettings, data_dir: Path, pii_key: bytes) -> Self:
        return cls(service.retention, Cipher(service.encryption), Tombstones(data_dir, pii_key))
