"""A YAML file with its variables filled in, which can say on what line each thing stands."""

import difflib
import os
import re
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean

from ..errors import UserError

Location = Sequence[str | int]
_REFERENCE = re.compile(r"\$\$|\$\{([^{}]*)\}")
_VARIABLE = re.compile(r"(?:env:)?([A-Za-z_]\w*)(?::-(.*)|:\?(.*))?", re.ASCII | re.DOTALL)


class Source:
    """Variables are filled in as text, and each setting then reads that text as its own type."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.errors: list[str] = []
        self.notes: list[str] = []
        self._unset: dict[tuple[str | int, ...], str] = {}
        try:
            self._tree = YAML().load(path.read_bytes())
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}") from error
        except MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            # The rest of the message would quote the file, which may hold a password.
            raise UserError(f"{path}:{line}: not valid YAML: {str(error.problem).split(' with value')[0]}") from None
        except YAMLError:
            raise UserError(f"{path}: not valid YAML: it is not UTF-8 or UTF-16 text") from None
        self.data = self._resolve(self._tree, ())

    def error(self, location: Location, message: str) -> None:
        unset = self._unset.get(tuple(location))
        self.errors.append(self._describe(location, f"{message} ({unset} is not set)" if unset else message))

    def note(self, location: Location, message: str) -> None:
        self.notes.append(self._describe(location, message))

    def raise_errors(self) -> None:
        if self.errors:
            raise UserError("\n".join(dict.fromkeys(self.errors)))

    def _describe(self, location: Location, message: str) -> str:
        node: Any = self._tree
        line = 0
        for step in location:
            try:
                line = node.lc.data[step][0]
                node = node[step]
            except (AttributeError, LookupError, TypeError):
                break
        where = ".".join(map(str, location))
        return f"{self.path}:{line + 1}: {where + ': ' if where else ''}{message}"

    def _resolve(self, node: Any, location: tuple[str | int, ...]) -> Any:
        match node:
            case dict():
                return {str(key): self._resolve(value, (*location, key)) for key, value in node.items()}
            case list():
                return [self._resolve(value, (*location, index)) for index, value in enumerate(node)]
            case str():
                whole = _REFERENCE.fullmatch(node)
                if whole and whole[1] is not None:
                    return self._look_up(whole[1], location)
                return _REFERENCE.sub(lambda m: "$" if m[1] is None else self._look_up(m[1], location) or "", str(node))
            case ScalarBoolean():  # What an anchored `true` is read as.
                return bool(node)
            case float():
                return float(node)
            case date():
                return node.isoformat()
        return node

    def _look_up(self, reference: str, location: Location) -> str | None:
        if reference.startswith("file:"):
            try:
                return Path(reference.removeprefix("file:")).read_text("utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                self.error(location, f"cannot read ${{{reference}}}: {getattr(error, 'strerror', 'it is not UTF-8')}")
                return None
        if not (variable := _VARIABLE.fullmatch(reference)):
            self.error(location, f"${{{reference}}} is not ${{env:NAME}}, ${{env:NAME:-default}} or ${{file:PATH}}")
            return None
        value = os.environ.get(variable[1], variable[2])
        if not value and variable[1].startswith("SPANMILL_"):
            value = variable[2]  # Compose passes an unset variable on as an empty one. Others are the Collector's way.
        if not value and variable[3] is not None:
            self.error(location, f"set {variable[1]}: {variable[3]}")
        elif value is None:
            self._unset[tuple(location)] = variable[1]
            self.note(location, f"{variable[1]} is not set, so this is empty")
        return value


def suggestion(name: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(valid)
    if nearest := difflib.get_close_matches(name, names, 1, 0.5):
        return f"did you mean {nearest[0]!r}?"
    return f"valid names are {', '.join(names)}" if names else "there are none to choose from"
