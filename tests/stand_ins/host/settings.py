"""App settings: the environment, over local.settings.json when that is asked for."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from .errors import IndexingError


@dataclass(frozen=True)
class Settings:
    values: dict[str, str]

    @classmethod
    def load(cls, app: Path, *, local: bool) -> "Settings":
        defaults = json.loads((app / "local.settings.json").read_text())["Values"] if local else {}
        return cls({**defaults, **os.environ})

    def get(self, name: str) -> str | None:
        """Looks a setting up as .NET does, ignoring case."""
        return {key.lower(): value for key, value in self.values.items()}.get(name.lower())

    def resolve(self, text: str) -> str:
        """Replaces each `%NAME%` with that setting."""

        def setting(placeholder: re.Match[str]) -> str:
            value = self.get(placeholder[1])
            if value is None:
                raise IndexingError(f"{placeholder[0]} does not resolve to a setting")
            return value

        return re.sub(r"%([^%]+)%", setting, text)

    def disables(self, function: str) -> bool:
        names = (f"AzureWebJobs.{function}.Disabled", f"AzureWebJobs_{function}_Disabled")
        return any((self.get(name) or "").lower() in ("1", "true") for name in names)
