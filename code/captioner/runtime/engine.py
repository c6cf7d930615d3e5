"""OpenVINO, imported quickly and without its telemetry."""

import sys
from functools import cache

from captioner.runtime.startup import without

# `import openvino` reports to an analytics service unless its telemetry package cannot be imported.
# Its converter is slow to import and seldom needed, so `conversion` imports that by itself.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
with without("openvino.tools.ovc"):
    import openvino as ov
    import openvino.opset13 as ops
    import openvino.passes

__all__ = ["core", "ops", "ov"]


@cache
def core() -> ov.Core:
    return ov.Core()
