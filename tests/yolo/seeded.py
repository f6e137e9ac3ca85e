"""YOLO models built from their YAML, with seeded weights that find boxes, and pictures for them."""

import os
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from ultralytics import YOLO
from ultralytics.data.augment import LetterBox
from ultralytics.utils import ASSETS

PROGRAM = Path(os.environ.get("CAMSHAFT", Path(__file__).parents[2] / "build/bin/camshaft")).absolute()
# The first is cut square, since a box in a letterbox's bars would be clipped to nothing.
PHOTOGRAPHS = [cv2.imread(str(ASSETS / "bus.jpg"))[135:945], cv2.imread(str(ASSETS / "zidane.jpg"))]
CONFIDENCE = 0.25
CANDIDATES_PER_LEVEL = 40


def tensor_of(pictures, size):
    fitted = np.stack([LetterBox(size)(image=picture) for picture in pictures])
    return torch.from_numpy(np.ascontiguousarray(fitted[..., ::-1].transpose(0, 3, 1, 2))).float() / 255


def seeded(name, size):
    """Saves NAME.pt. As the YAML leaves a model, its signal dies out and every score is its bias."""
    torch.manual_seed(0)
    yolo = YOLO(f"{name}.yaml")
    network = yolo.model
    pictures = tensor_of(PHOTOGRAPHS, size)
    with torch.no_grad():
        _seed_norms(network, pictures)
        _seed_head(network, pictures)
    yolo.save(f"{name}.pt")
    return YOLO(f"{name}.pt")


def _seed_norms(network, pictures):
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            # Wider inputs to SiLU make a random network chaotic, as a trained one is not.
            norm.weight.uniform_(0.4, 0.6)
            norm.bias.uniform_(0.5, 1)
            norm.momentum = 1
    network.train()(pictures)
    network.eval()


def _seed_head(network, pictures):
    """Gives each level's logits a spread, and a bias that lets some anchors of the first picture through."""
    head = network.model[-1]

    def spread(convolution, inputs):
        logits = nn.functional.conv2d(inputs[0], convolution.weight)
        scale = 1 / logits.std((0, 2, 3))
        convolution.weight *= scale[:, None, None, None]
        convolution.bias.copy_(-logits.mean((0, 2, 3)) * scale)

    def threshold(convolution, inputs):
        best = nn.functional.conv2d(inputs[0][:1], convolution.weight, convolution.bias).amax(1).flatten()
        passing = min(CANDIDATES_PER_LEVEL, len(best) // 2)
        convolution.bias += torch.tensor(CONFIDENCE).logit() - best.topk(passing + 1)[0][-2:].mean()

    hooks = [branch[-1].register_forward_pre_hook(spread) for branch in (*head.cv2, *head.cv3)]
    hooks += [branch[-1].register_forward_pre_hook(threshold) for branch in head.cv3]
    network(pictures)
    for hook in hooks:
        hook.remove()
    for branch in head.cv2:  # Smaller boxes, so that more of them survive suppression.
        branch[-1].bias -= 0.5 * torch.arange(head.reg_max).repeat(4)


def calibration_data(classes):
    """Saves a data set of mirrored and cropped photographs, and gives its YAML."""
    folder = Path("data").absolute()
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True)
    variants = [
        view for photo in PHOTOGRAPHS for view in (photo[:, ::-1], photo[::-1], photo[40:], photo[:, 40:])
    ]
    for number, picture in enumerate(variants):
        cv2.imwrite(str(folder / f"images/{number}.png"), picture)
        (folder / f"labels/{number}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (folder / "data.yaml").write_text(f"path: {folder}\ntrain: images\nval: images\nnc: {classes}\n")
    return str(folder / "data.yaml")


def relative_error(got, expected):
    got, expected = np.asarray(got, np.float64), np.asarray(expected, np.float64)
    assert got.shape == expected.shape
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))


def errors_by_part(outputs, expected, classes):
    """Coordinates would drown out everything else in one norm."""
    parts = {"boxes": slice(4), "scores": slice(4, 4 + classes), "extras": slice(4 + classes, None)}
    errors = {
        name: relative_error(outputs[0][:, rows], expected[0][:, rows])
        for name, rows in parts.items()
        if expected[0][:, rows].shape[1] > 0
    }
    for got, wanted in zip(outputs[1:], expected[1:], strict=True):
        errors["prototypes"] = relative_error(got, wanted)
    return errors
