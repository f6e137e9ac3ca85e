"""Writes ink.onnx and page.png. It needs onnx, pillow and scikit-learn."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from PIL import Image
from sklearn.datasets import load_digits

FOLDER = Path(__file__).parent
HEIGHT, WIDTH = 144, 256

# A window holds one whole mark if a wider window around it finds no more ink. The maxima of `reach` are the
# distances from the picture's four sides to the far edges of that ink.
INK_FINDER = f"""
<ir_version: 8, opset_import: ["": 17]>
ink (float[batch, 1, {HEIGHT}, {WIDTH}] picture) => (float[batch, {HEIGHT * WIDTH // 16}, 6] output)
<float half = {{0.5}}, float zero = {{0}}, int64[3] as_rows = {{0, 6, -1}}, int64[2] pairs = {{2, 2}},
 float[2, 1, 1] size = {{{WIDTH}, {HEIGHT}}}>
{{
  is_ink = Less(picture, half)
  reach = Where(is_ink, distances, zero)
  inner_rows = MaxPool<kernel_shape = [1, 32], strides = [1, 4], pads = [0, 14, 0, 14]>(reach)
  inner = MaxPool<kernel_shape = [32, 1], strides = [4, 1], pads = [14, 0, 14, 0]>(inner_rows)
  outer_rows = MaxPool<kernel_shape = [1, 44], strides = [1, 4], pads = [0, 20, 0, 20]>(reach)
  outer = MaxPool<kernel_shape = [44, 1], strides = [4, 1], pads = [20, 0, 20, 0]>(outer_rows)
  agrees = Equal(inner, outer)
  has_ink = Sign(inner)
  votes = Where(agrees, has_ink, zero)
  score = ReduceMin<axes = [1]>(votes)
  class = Mul(score, zero)

  from_far_sides, high = Split<axis = 1>(inner, pairs)
  low = Sub(size, from_far_sides)
  sides = Sub(high, low)
  side = ReduceMax<axes = [1]>(sides)
  radius = Mul(side, half)
  centre = Mean(low, high)
  corner = Sub(centre, radius)
  far_corner = Add(centre, radius)
  planes = Concat<axis = 1>(corner, far_corner, score, class)
  rows = Reshape(planes, as_rows)
  output = Transpose<perm = [0, 2, 1]>(rows)
}}
"""


def write_ink_finder() -> None:
    model = onnx.parser.parse_model(INK_FINDER)
    # A sum of a row and a column keeps the file small.
    x, y = np.arange(WIDTH, dtype=np.float32), np.arange(HEIGHT, dtype=np.float32)
    across = np.stack([WIDTH - x, 0 * x, x + 1, 0 * x])[:, None, :]
    down = np.stack([0 * y, HEIGHT - y, 0 * y, y + 1])[:, :, None]
    model.graph.initializer.extend(
        [numpy_helper.from_array(across, "across"), numpy_helper.from_array(down, "down")]
    )
    model.graph.node.insert(0, onnx.helper.make_node("Add", ["across", "down"], ["distances"]))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, FOLDER / "ink.onnx")


def write_page() -> None:
    digits = load_digits()
    page = Image.new("L", (2 * WIDTH, 2 * HEIGHT), 255)
    places = [(30, 50), (150, 70), (280, 40), (410, 64), (70, 190), (220, 200), (380, 180)]
    for value, place in zip((2, 0, 4, 8, 3, 5, 7), places, strict=True):
        levels = 255 - digits.images[digits.target == value][0] * 255 / 16
        page.paste(
            Image.fromarray(levels.astype(np.uint8)).resize((48, 48), Image.Resampling.BILINEAR), place
        )
    page.save(FOLDER / "page.png", optimize=True)


if __name__ == "__main__":
    write_ink_finder()
    write_page()
