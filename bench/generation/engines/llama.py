"""llama.cpp, through its C functions alone. The variants are its modes of attention."""

import ctypes
from pathlib import Path

import llama_cpp
import numpy as np

from library import Array

ATTENTION = {
    "flash": llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED,
    "plain": llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED,
}
# It logs a line for each layer whenever it builds a graph. A harmless C function keeps Python out of that.
DISCARD = ctypes.cast(ctypes.CDLL(None).getpid, llama_cpp.llama_log_callback)


class LlamaDecoder:
    def __init__(self, file: Path, threads: int, capacity: int, variant: str) -> None:
        if b"REPACK = 1" not in llama_cpp.llama_print_system_info():
            raise RuntimeError("this llama.cpp does not repack its weights")
        llama_cpp.llama_log_set(DISCARD, None)
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(bytes(file), llama_cpp.llama_model_default_params())
        if not model:
            raise RuntimeError(f"llama.cpp cannot load {file}")
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = settings.n_batch = capacity
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = ATTENTION[variant.removesuffix("_f32")]
        if variant.endswith("_f32"):
            settings.type_k = settings.type_v = llama_cpp.GGML_TYPE_F32
        self.context = llama_cpp.llama_init_from_model(model, settings)
        if not self.context:
            raise RuntimeError("llama.cpp cannot make a context")

    def feed(self, tokens: Array) -> Array:
        narrow = tokens.astype(np.int32)
        batch = llama_cpp.llama_batch_get_one(
            narrow.ctypes.data_as(ctypes.POINTER(ctypes.c_int32)), len(tokens)
        )
        if status := llama_cpp.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode gave {status}")
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self.context, -1), (1, self.vocabulary))

    def truncate(self, length: int) -> None:
        if not llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self.context), 0, length, -1):
            raise RuntimeError("llama.cpp cannot truncate its cache")


load = LlamaDecoder
