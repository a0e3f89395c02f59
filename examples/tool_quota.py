from rerail.detectors.base import Finding
from rerail.detectors.plugins import CustomDetector


class ToolQuota(CustomDetector):
    """A run calls one costly tool too often."""

    name = "tool_quota"

    def inspect(self, step, memory, options):
        if step.type != "tool_call" or step.tool != options.get("tool", "search"):
            return None
        memory["calls"] = memory.get("calls", 0) + 1
        if memory["calls"] <= options.get("limit", 20):
            return None
        return Finding(f"You have called {step.tool} {memory['calls']} times.", [step.step], dict(memory))
