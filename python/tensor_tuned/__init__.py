"""Tunes and compiles models with tuned's programs, and runs the libraries on NumPy arrays."""

from ._inference import InferenceSession
from ._library import Error, TensorInfo
from ._programs import compile, tune
from ._session import Session

__all__ = ["Error", "InferenceSession", "Session", "TensorInfo", "compile", "tune"]
