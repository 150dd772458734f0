"""PyTorch. Nothing here is imported until a model of PyTorch's is given.

export.py turns a user's model into ONNX, with the translation in attention.py. A graph from torch.compile
goes through these:

    torch_backend.py   Dynamo's graph -> a functional graph of ATen operators, or PyTorch if it is training
    fused_layers.py    spells out the operators that hide whole transformer layers
    gradients.py       around that, a backward pass for callers that have gradients enabled
    partition.py       cuts it into parts, between the nodes that operators.py leaves to PyTorch
    part.py            runs a part in a library, or else in PyTorch
    instances.py       finds the library for the current weights, which weights.py watches
    memory.py          notices writes to their memory
    lowering.py        a part -> ONNX without weights, which is cached -> ONNX with weights
    runner.py          calls a library on tensors
    comparison.py      checks a library's first results against PyTorch's
    culprits.py        if a part cannot be built, finds the operators to cut it at
"""
