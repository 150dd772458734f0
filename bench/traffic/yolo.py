"""A detector in the style of YOLO: CSP blocks, SPPF, a neck that goes up and down, and a decoding head.

As with the originals, an image's sides must be multiples of 32, or the neck's concatenations do not fit.
"""

import torch
from torch import nn

STRIDES = [8, 16, 32]
CLASSES = 80
BINS = 16  # the distance to each side of a box is a distribution over this many cells


def conv(before: int, after: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.SiLU())


class CrossStage(nn.Module):  # type: ignore[misc]
    """Half of the channels go through a chain of blocks, and every stage of it reaches the output."""

    def __init__(self, before: int, after: int, depth: int = 1, is_residual: bool = False) -> None:
        super().__init__()
        half = after // 2
        self.is_residual = is_residual
        self.enter = conv(before, after)
        self.blocks = nn.ModuleList(
            nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(depth)
        )
        self.leave = conv((2 + depth) * half, after)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.is_residual else block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class PoolingPyramid(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.leave = conv(width, width // 2), conv(2 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


def branch(before: int, middle: int, after: int) -> nn.Module:
    return nn.Sequential(conv(before, middle, 3), conv(middle, middle, 3), nn.Conv2d(middle, after, 1))


def anchors(level: torch.Tensor, stride: int) -> torch.Tensor:
    """Three rows, with a column for each cell: its centre's x and y, and the stride."""
    height, width = level.shape[2:]
    rows, columns = (torch.arange(n, dtype=level.dtype) + 0.5 for n in (height, width))
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y, torch.full((height, width), float(stride))]).view(3, -1)


class Head(nn.Module):  # type: ignore[misc]
    """Gives each cell's box, as centre and size in pixels, and its scores: [batch, 4 + CLASSES, cells]."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.boxes = nn.ModuleList(branch(width, 4 * BINS, 4 * BINS) for width in widths)
        self.scores = nn.ModuleList(branch(width, CLASSES, CLASSES) for width in widths)
        self.register_buffer("bins", torch.arange(BINS, dtype=torch.float32).view(1, BINS, 1, 1))

    def forward(self, levels: list[torch.Tensor]) -> torch.Tensor:
        batch = levels[0].shape[0]
        cells = [
            torch.cat([boxes(level), scores(level)], 1).view(batch, 4 * BINS + CLASSES, -1)
            for level, boxes, scores in zip(levels, self.boxes, self.scores, strict=True)
        ]
        sides, scores = torch.cat(cells, 2).split([4 * BINS, CLASSES], 1)

        shares = sides.view(batch, 4, BINS, -1).transpose(1, 2).softmax(1)
        before, after = nn.functional.conv2d(shares, self.bins).view(batch, 4, -1).chunk(2, 1)
        centres, strides = torch.cat(list(map(anchors, levels, STRIDES)), 1).unsqueeze(0).split([2, 1], 1)
        low, high = centres - before, centres + after
        return torch.cat([torch.cat([(low + high) / 2, high - low], 1) * strides, scores.sigmoid()], 1)


class Yolo(nn.Module):  # type: ignore[misc]
    """Of the smallest usual size, with three million weights."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(3, 16, 3, 2), self.stage(16, 1), self.stage(32, 2))
        self.middle = self.stage(64, 2)
        self.coarse = nn.Sequential(self.stage(128, 1), PoolingPyramid(256))
        self.upsample = nn.Upsample(scale_factor=2)
        self.up = nn.ModuleList([CrossStage(384, 128), CrossStage(192, 64)])
        self.shrink = nn.ModuleList([conv(64, 64, 3, 2), conv(128, 128, 3, 2)])
        self.down = nn.ModuleList([CrossStage(192, 128), CrossStage(384, 256)])
        self.head = Head([64, 128, 256])

    @staticmethod
    def stage(width: int, depth: int) -> nn.Module:
        return nn.Sequential(conv(width, 2 * width, 3, 2), CrossStage(2 * width, 2 * width, depth, True))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.fine(x)
        middle = self.middle(fine)
        coarse = self.coarse(middle)

        middle = self.up[0](torch.cat([self.upsample(coarse), middle], 1))
        fine = self.up[1](torch.cat([self.upsample(middle), fine], 1))
        middle = self.down[0](torch.cat([self.shrink[0](fine), middle], 1))
        coarse = self.down[1](torch.cat([self.shrink[1](middle), coarse], 1))
        return self.head([fine, middle, coarse])
