"""Detectors with their suppression inside. Their weights are seeded, and scaled so that they find things."""

from collections.abc import Callable

import numpy as np
import torch
import torchvision
from torch import nn

from bench.shared.export import randomise
from bench.traffic import mixes
from bench.traffic.yolo import Yolo

SCORE_SPREAD, BOX_SPREAD, BACKGROUND_LEAD = 2.0, 0.5, 6.0
YOLO_SCORE_SPREAD, YOLO_SCORE_BIAS = 1.0, -5.2
YOLO_MIN_SCORE, YOLO_MAX_OVERLAP, YOLO_MAX_BOXES = 0.25, 0.45, 300
YOLO_CLASS_OFFSET = 4096  # pixels, which keep the boxes of different classes apart


def like_requests(count: int, side: int) -> torch.Tensor:
    """On pictures of another kind than it was scaled for, scores would saturate, and tie."""
    requests = mixes.pictures(np.random.default_rng(0), count, side, side)
    return torch.from_numpy(np.concatenate([request.inputs["x"] for request in requests]))


def set_spreads(run: Callable[[], object], spreads: dict[nn.Module, float]) -> None:
    """Scales each layer so that its results have this standard deviation, the first time that it runs."""

    def rescale(layer: nn.Module, _inputs: object, result: torch.Tensor) -> torch.Tensor:
        factor = spreads.pop(layer) / result.std() if layer in spreads else 1
        for values in layer.parameters():
            values *= factor
        return result * factor

    hooks = [layer.register_forward_hook(rescale) for layer in spreads]
    run()
    for hook in hooks:
        hook.remove()


def calibrate_norms(network: nn.Module, run: Callable[[], object]) -> None:
    randomise(network)
    network.eval()
    for layer in network.modules():
        layer.training = isinstance(layer, nn.BatchNorm2d)
    run()
    network.eval()


def ssdlite() -> nn.Module:
    network = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    pictures = torch.rand(4, 3, 320, 320)
    calibrate_norms(network, lambda: network(pictures))
    scores, boxes = (
        [level[-1] for level in head.module_list]
        for head in (network.head.classification_head, network.head.regression_head)
    )
    set_spreads(
        lambda: network(pictures), dict.fromkeys(scores, SCORE_SPREAD) | dict.fromkeys(boxes, BOX_SPREAD)
    )
    for layer in scores:
        layer.bias.view(-1, network.head.classification_head.num_columns)[:, 0] += 2 * BACKGROUND_LEAD
    return network


def region_cnn(make: Callable[..., nn.Module]) -> nn.Module:
    network = make(weights_backbone=None)
    pictures = torch.rand(1, 3, 400, 400)
    calibrate_norms(network.backbone, lambda: network.backbone(pictures))
    for head in network.rpn, network.roi_heads:
        randomise(head)

    proposer, predictor = network.rpn.head, network.roi_heads.box_predictor
    spreads = {proposer.cls_logits: SCORE_SPREAD, proposer.bbox_pred: BOX_SPREAD}
    spreads |= {predictor.cls_score: SCORE_SPREAD, predictor.bbox_pred: BOX_SPREAD}
    if network.roi_heads.mask_predictor:
        spreads[network.roi_heads.mask_predictor.mask_fcn_logits] = SCORE_SPREAD
    set_spreads(lambda: network.eval()(pictures), spreads)
    predictor.cls_score.bias[0] += BACKGROUND_LEAD
    return network


class SuppressingYolo(nn.Module):  # type: ignore[misc]
    """Gives the boxes, scores and classes of one picture."""

    def __init__(self) -> None:
        super().__init__()
        self.network = Yolo()
        pictures = like_requests(2, 1024)
        calibrate_norms(self.network, lambda: self.network(pictures))
        last_layers = [level[-1] for level in self.network.head.scores]
        set_spreads(lambda: self.network(pictures), dict.fromkeys(last_layers, YOLO_SCORE_SPREAD))
        for layer in last_layers:
            layer.bias += YOLO_SCORE_BIAS

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cells = self.network(x)[0].T
        scores, classes = cells[:, 4:].max(1)
        is_likely = scores > YOLO_MIN_SCORE
        centres, sides = cells[is_likely, :2], cells[is_likely, 2:4]
        boxes = torch.cat([centres - sides / 2, centres + sides / 2], 1)
        scores, classes = scores[is_likely], classes[is_likely]

        apart = boxes + classes[:, None] * YOLO_CLASS_OFFSET
        kept = torchvision.ops.nms(apart, scores, YOLO_MAX_OVERLAP)[:YOLO_MAX_BOXES]
        return boxes[kept], scores[kept], classes[kept]
