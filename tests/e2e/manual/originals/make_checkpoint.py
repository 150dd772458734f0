"""Writes checkpoint.pt, and network.py with its class, with an input and PyTorch's result for it."""

import runpy
from pathlib import Path

import numpy as np
import torch

Path("network.py").write_text("""from torch import nn

class Network(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(3, 4, 3, stride=8), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
""")
torch.manual_seed(0)
net, image = runpy.run_path("network.py")["Network"](), torch.randn(1, 3, 224, 224)
torch.save(net.state_dict(), "checkpoint.pt")
np.savez("inputs", x=image.numpy())
np.savez("expected", y=net(image).detach().numpy())
