"""Seeded weights in blocks, in the forms that files give them, with the values that they stand for."""

import numpy as np
from onnx import TensorProto

from graphs import node, weight

SMALL_TYPES = {(4, False): 21, (4, True): 22, (2, False): 25, (2, True): 26}  # newer than Debian's onnx


def pack(integers, bits):
    """Along the last dimension, the first in the lowest bits."""
    per_byte = 8 // bits
    padding = [(0, 0)] * (integers.ndim - 1) + [(0, -integers.shape[-1] % per_byte)]
    fields = np.pad(integers & (2**bits - 1), padding).reshape(*integers.shape[:-1], -1, per_byte)
    return (fields << bits * np.arange(per_byte)).sum(-1).astype(np.uint8)


def small_integers(name, integers, bits, signed):
    data = pack(integers.reshape(-1), bits).tobytes()
    return TensorProto(name=name, dims=integers.shape, data_type=SMALL_TYPES[bits, signed], raw_data=data)


def rounded(rows, block):
    """To 8 bits, with a scale for each block."""
    length = rows.shape[-1]
    blocks = np.pad(rows, [(0, 0), (0, -length % block)]).reshape(len(rows), -1, block)
    peaks = np.maximum(np.abs(blocks).max(-1, keepdims=True), np.float32(1e-30))
    steps = np.rint(blocks * (np.float32(127) / peaks))
    return (steps * (peaks / 127)).reshape(len(rows), -1)[:, :length].astype(np.float64)


class BlockMatrix:
    """`values` is [columns, terms]."""

    def __init__(self, columns, terms, name="w", bits=4, block=32, has_zeros=False, scale_type=np.float16):
        random = np.random.default_rng([columns, terms, bits])
        blocks = -(-terms // block)
        self.name, self.bits, self.block, self.has_zeros = name, bits, block, has_zeros
        self.integers = random.integers(0, 2**bits, (columns, blocks * block))
        self.scales = random.normal(size=(columns, blocks)).astype(scale_type).astype(np.float32)
        self.zeros = random.integers(0, 2**bits, (columns, blocks))
        if not has_zeros:
            self.zeros[:] = 2 ** (bits - 1)
        steps = self.integers - self.zeros.repeat(block, 1)
        self.values = (steps * self.scales.repeat(block, 1).astype(np.float64))[:, :terms]

    def operands(self):
        return f"{self.name}_scales" + f" {self.name}_zeros" * self.has_zeros

    def packed(self):
        """For `product` and `lookup`."""
        return [
            weight(self.name, pack(self.integers, self.bits), np.uint8),
            weight(f"{self.name}_scales", self.scales),
            weight(f"{self.name}_zeros", pack(self.zeros, self.bits), np.uint8),
        ]

    def product(self, output, rows, **attributes):
        columns, terms = self.values.shape
        line = f"{output} = com.microsoft.MatMulNBits {rows} {self.name} {self.operands()}"
        return node(line, N=columns, K=terms, bits=self.bits, block_size=self.block, **attributes)

    def lookup(self, output, indices):
        line = f"{output} = com.microsoft.GatherBlockQuantized {self.name} {indices} {self.operands()}"
        return node(line, bits=self.bits, block_size=self.block)

    def unpacked(self, signed):
        """As [terms, columns], for `dequantiser`."""
        shift = 2 ** (self.bits - 1) * signed
        integers = self.integers[:, : self.values.shape[1]]
        return [
            small_integers(self.name, integers.T - shift, self.bits, signed),
            weight(f"{self.name}_scales", self.scales.T),
            small_integers(f"{self.name}_zeros", self.zeros.T - shift, self.bits, signed),
        ]

    def dequantiser(self, output):
        return node(
            f"{output} = DequantizeLinear {self.name} {self.operands()}", axis=0, block_size=self.block
        )
