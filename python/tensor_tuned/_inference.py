"""A stand-in for ONNX Runtime's InferenceSession, which compiles the model or finds it in the cache."""

import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._binding import IOBinding
from ._library import TensorInfo
from ._model_file import Dimension, ModelMetadata, read_model_file
from ._models import Model, model_file
from ._outputs import Array
from ._programs import Option, open_cached_library
from ._session import Session

PROVIDER = "TunedExecutionProvider"


@dataclass(frozen=True)
class NodeArg:
    """As in ONNX Runtime: an open size is its name in the model, or None."""

    name: str
    type: str
    shape: list[Dimension]


class InferenceSession:
    """Takes an ONNX model, as a path or as bytes. A keyword is the option of `apply-best` with that name.

    It also takes PyTorch's models, as `compile` does.
    Of `sess_options`, only `intra_op_num_threads` counts. `providers` and `provider_options` have no effect.
    """

    def __init__(
        self,
        path_or_bytes: "Model | bytes",
        sess_options: Any = None,  # noqa: ANN401
        providers: object = None,
        provider_options: object = None,
        *,
        threads: int = 0,
        example_inputs: object = None,
        dynamic_shapes: object = None,
        **options: Option,
    ) -> None:
        threads = threads or getattr(sess_options, "intra_op_num_threads", 0)
        self._sess_options = sess_options
        with model_file(path_or_bytes, example_inputs, dynamic_shapes) as model:
            self._library = open_cached_library(model, threads=threads or None, **options)
            weakref.finalize(self, self._library.close)
            self._metadata, self._declared_shapes = read_model_file(model)
        self._first = self._load()
        # NumPy has no bfloat16, and would take numbers for its bits.
        self._types = {
            own.name: own.dtype for own in self._first.get_inputs() if own.type != "tensor(bfloat16)"
        }
        self._seed = 0
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None

        # Runs go at once while there are cores for them. A state lives in one session.
        cores = len(os.sched_getaffinity(0))
        self._max_sessions = 1 if self._first.has_state else max(cores // (threads or cores), 1)
        self._sessions = [self._first]
        self._growing = threading.Lock()

    def _load(self) -> Session:
        """By its descriptor, since the cache may have dropped the file by now."""
        return Session(f"/proc/self/fd/{self._library.fileno()}")

    def choose_session(self) -> Session:
        """If all are busy, the run waits for one that depends on its thread."""
        idle = next((session for session in self._sessions if not session.is_busy), None)
        if not idle and len(self._sessions) < self._max_sessions and self._growing.acquire(blocking=False):
            try:
                idle = self._load()
                idle.seed(self._seed + len(self._sessions))
                self._sessions.append(idle)
            finally:
                self._growing.release()
        return idle or self._sessions[threading.get_native_id() % len(self._sessions)]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Array]:
        """Returns the named outputs, or all. A list or a number takes its input's type."""
        feed = {
            name: np.asarray(value, self._types.get(name)) if isinstance(value, list | int | float) else value
            for name, value in input_feed.items()
        }
        return self.choose_session().run(output_names, feed)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], None],
        user_data: object,
        run_options: object = None,
    ) -> None:
        """Calls back on another thread, with the outputs, `user_data`, and the message of an error or ""."""

        def work(feed: Mapping[str, Any]) -> None:
            try:
                outputs, message = self.run(output_names, feed), ""
            except (RuntimeError, TypeError, ValueError) as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work, args=(dict(input_feed),)).start()

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        if not iobinding.outputs:
            raise ValueError("no output is bound")
        iobinding.take_results(self.run(list(iobinding.outputs), iobinding.inputs))

    def _describe(self, infos: list[TensorInfo]) -> list[NodeArg]:
        described = []
        for info in infos:
            declared = self._declared_shapes.get(info.name, [])
            labels = declared if len(declared) == len(info.shape) else [None] * len(info.shape)
            names = [label if isinstance(label, str) else None for label in labels]
            shape = [name if size < 0 else size for size, name in zip(info.shape, names, strict=True)]
            described.append(NodeArg(info.name, info.type, shape))
        return described

    def get_inputs(self) -> list[NodeArg]:
        return self._describe(self._first.get_inputs())

    def get_outputs(self) -> list[NodeArg]:
        return self._describe(self._first.get_outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none, since all are compiled in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> Any:  # noqa: ANN401
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        """It has no effect, as there is only one."""

    def disable_fallback(self) -> None:
        """It has no effect, as there is no provider to fall back on."""

    enable_fallback = disable_fallback

    def seed(self, seed: int) -> None:
        self._seed = seed
        for number, session in enumerate(self._sessions):
            session.seed(seed + number)

    def reset_state(self) -> None:
        self._first.reset_state()

    def truncate_state(self, length: int) -> None:
        self._first.truncate_state(length)
