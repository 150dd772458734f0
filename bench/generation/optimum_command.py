"""Optimum's command line, for a PyTorch that hides the TorchScript tracer which OpenVINO calls."""

import torch
from optimum.commands.optimum_cli import main

if __name__ == "__main__":
    torch.jit.trace = torch.jit._trace.trace
    torch.jit.script = torch.jit._script.script
    torch.jit.freeze = torch.jit._freeze.freeze
    main()
