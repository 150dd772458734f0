"""Our execution provider for ONNX Runtime 1.24 or later."""

import threading
from pathlib import Path

from ._inference import PROVIDER
from ._library import Error
from ._programs import WHEEL_FOLDER, find_program

__all__ = ["PROVIDER", "library_path", "register"]

_LIBRARY = "libtuned_onnxruntime.so"
_registering = threading.Lock()


def library_path() -> Path:
    """Of the plugin, which programs in any language can register."""
    programs = find_program("apply-best").parent
    for folder in programs, programs.parent / "lib/tensor-tuned", programs.parent / WHEEL_FOLDER:
        if (folder / _LIBRARY).exists():
            return folder / _LIBRARY
    raise Error(
        f"the programs in {programs} were built without the provider: install the wheel, "
        "or build them with -Donnxruntime_headers"
    )


def register() -> None:
    """Lets sessions name "TunedExecutionProvider" among their `providers`. A second call does nothing."""
    import onnxruntime

    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise Error(f"{PROVIDER} needs ONNX Runtime 1.24 or later, and this is {onnxruntime.__version__}")
    with _registering:
        if all(device.ep_name != PROVIDER for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(PROVIDER, str(library_path()))
