"""One error, again and again, under varied arguments or tools.

Errors are compared without the words of the call, which they often echo. A few failures in a row are how work
normally goes, so at `run_length` the learned scorer must agree; two more of the same error are certain.
"""

from __future__ import annotations

from rerail.detectors import wording
from rerail.detectors.base import Detector, Finding, View


class ErrorLoop(Detector):
    name = "error_loop"
    types = frozenset({"tool_call", "error"})
    climbs = True

    def check(self, view: View) -> Finding | None:
        kin, run_length = view.kin, view.settings.error_loop.run_length
        assert kin
        if not kin.attempt.failed or kin.attempt.excused or kin.is_patient(run_length):
            return None
        unchanged = kin.since_change()
        echoing = {other.index for other in kin.echoes + kin.same}
        same = [other for other in unchanged if other.failed and not other.excused and other.index in echoing]
        in_a_row = next((at for at, (a, b) in enumerate(zip(same, unchanged, strict=False)) if a is not b), len(same))
        certain = in_a_row >= run_length + 1 or len(kin.same) >= run_length - 1 <= in_a_row
        if not certain and not (view.suspect and not kin.seeking and len(same) >= run_length - 1):
            return None
        loop = [*reversed(same), kin.attempt]
        one_call = view.step.type == "tool_call" and all(other.key == kin.attempt.key for other in loop)
        if one_call and view.settings.query_loop.action != "off":
            return None  # nothing varies: that is a query_loop
        source = f" from {wording.tools(loop)}" if kin.attempt.tool else ""
        message = (
            f"You have had the same failure{source} {len(loop)} times. "
            "Small variations are not fixing it: work out its cause, or take another route."
        )
        calls = loop if view.step.type == "tool_call" else []
        finding = Finding(message, [attempt.step for attempt in loop], {"failures": len(loop)}, calls)
        if kin.seeking:
            finding.action = "hint"  # guessing at paths and checking a list of names look alike, so neither is stopped
        return finding
