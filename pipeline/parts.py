"""One config's components, built."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from .components import Context, Submit
from .config.declared import ROLES, Role, type_of
from .config.load import Config
from .counters import Counters
from .privacy.safeguards import Safeguards
from .stage import Stage
from .tls import ServerTls


class Parts:
    """Building these disturbs nothing that runs, so a config that fails here leaves the former parts as they were.

    Of the `former` parts, unchanged receivers carry over, to keep their connections, and unchanged trace processors,
    to keep what they have learnt. The rest is built anew, and so reads its keys and certificates again.
    """

    def __init__(self, config: Config, data_dir: Path, counters: Counters, former: "Parts | None" = None) -> None:
        self.config, self._data_dir, self._counters = config, data_dir, counters
        self.shared: dict[str, Any] = {"endpoints": former.shared["endpoints"] if former else {}}
        self.stages: dict[Role, dict[str, Stage]] = {role: {} for role in ROLES}
        self._recipes: dict[tuple[Role, str], tuple[Any, ...]] = {
            (role, id): (declared.cls, declared.settings, list(_file_versions(declared.settings)))
            for role in ROLES
            for id, declared in config.components[role].items()
            if role == "receivers" or declared.takes_traces
        }
        if former:
            self._carry_over(former)
        try:
            self._build_missing("processors")
            self.shared["safeguards"] = self._safeguards(former)
            self._build_missing("exporters")
        except BaseException:
            self.close(sparing=former)
            raise

    def _carry_over(self, former: "Parts") -> None:
        for (role, id), recipe in self._recipes.items():
            if former._recipes.get((role, id)) == recipe and id in former.stages[role]:
                self.stages[role][id] = former.stages[role][id]
                continue
            # A receiver cannot start until the one on its port has stopped. By then it must be known to work.
            for setting in _nested(recipe[1]):
                if isinstance(setting, ServerTls):
                    setting.ssl_context()

    def _safeguards(self, former: "Parts | None") -> Safeguards:
        secret = self.shared.get("pii_secret", b"")
        safeguards = Safeguards.of(self.config.service, self._data_dir, secret)
        if former and former.shared.get("pii_secret", b"") == secret:
            # The former pipelines may add tombstones until they stop.
            return safeguards._replace(tombstones=former.shared["safeguards"].tombstones)
        return safeguards

    def start_receivers(self, submit_for: Callable[[str], Submit]) -> None:
        """Those that do not run yet."""
        for stage in self._build_missing("receivers"):
            stage.component.start(submit_for(stage.id))

    def stop_receivers(self, sparing: "Parts | None" = None) -> None:
        for stage in self._own("receivers", sparing):
            stage.component.stop()
            stage.close()
            del self.stages["receivers"][stage.id]
            for name in [name for name in self.shared["endpoints"] if name.startswith(f"{stage.id} ")]:
                del self.shared["endpoints"][name]

    def close(self, sparing: "Parts | None" = None) -> None:
        for stage in self._own("processors", sparing) + self._own("exporters", sparing):
            # An export that hangs holds its lock, and must not have its connection closed under it.
            if not stage.lock.locked():
                stage.close()

    def _own(self, role: Role, other: "Parts | None") -> list[Stage]:
        return [
            stage for id, stage in self.stages[role].items() if not other or other.stages[role].get(id) is not stage
        ]

    def _build_missing(self, role: Role) -> list[Stage]:
        built = []
        for id, declared in self.config.components[role].items():
            if id not in self.stages[role]:
                pipelines = [p for p in self.config.service.pipelines.values() if id in getattr(p, role)]
                neighbours = frozenset(type_of(name) for p in pipelines for each in ROLES for name in getattr(p, each))
                context = Context(id, self._data_dir, self._counters, neighbours, self.shared)
                self.stages[role][id] = Stage(id, declared.cls(declared.settings, context), self._counters)
                built.append(self.stages[role][id])
        return built


def _nested(setting: Any) -> Iterator[Any]:
    yield setting
    for _, inner in setting if isinstance(setting, BaseModel) else ():
        yield from _nested(inner)


def _file_versions(settings: Any) -> Iterator[tuple[int, int] | None]:
    for path in (setting.expanduser() for setting in _nested(settings) if isinstance(setting, Path)):
        yield (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None
