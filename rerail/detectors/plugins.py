"""Detectors of the user's own, found through the `rerail.detectors` entry point group."""

from __future__ import annotations

from importlib.metadata import entry_points
from typing import Any

import msgspec

from rerail.detectors.base import Detector, Finding, View
from rerail.errors import BadSettings
from rerail.masking import mask
from rerail.models.settings import Plugin, Settings, Strongest
from rerail.models.step import Step

MEMORY_BYTES = 2048
_DEFAULT = Plugin()


class CustomDetector(Detector):
    """Subclass this, set `name`, and write `inspect`. Its settings are the table `[plugins.NAME]`."""

    def inspect(self, step: Step, memory: dict[str, Any], options: dict[str, Any]) -> Finding | None:
        """Look at one step. `memory` is this run's, holds JSON values, and is saved with the run's state."""
        raise NotImplementedError

    def action(self, settings: Settings) -> Strongest:
        return settings.plugins.get(self.name, _DEFAULT).action

    def check(self, view: View) -> Finding | None:
        state = view.state
        memory = msgspec.json.decode(state.plugins.get(self.name, b"{}"))
        step = msgspec.structs.replace(view.step, step=state.step)
        finding = self.inspect(step, memory, view.settings.plugins.get(self.name, _DEFAULT).options)
        saved = msgspec.json.encode(mask(memory))
        if len(saved) > MEMORY_BYTES:
            raise ValueError(f"its memory has {len(saved)} bytes; the limit is {MEMORY_BYTES}")
        state.plugins[self.name] = saved
        if finding:
            finding.values = mask(msgspec.to_builtins(finding.values))
            finding.steps = [int(number) for number in finding.steps] or [state.step]
            finding.message = str(finding.message)
        return finding


def installed_detectors() -> list[Detector]:
    found: list[Detector] = []
    for point in sorted(entry_points(group="rerail.detectors"), key=lambda point: point.name):
        try:
            detector = point.load()()
            if not isinstance(detector, CustomDetector) or not detector.name:
                raise TypeError("it is not a CustomDetector with a name")
        except Exception as error:
            raise BadSettings(f"cannot load the detector {point.value}: {error}") from error
        found.append(detector)
    return found
