"""An output depends on its own window alone, whether or not Winograd's method computes it."""

import shutil

import numpy as np
import pytest

from accuracy import F32, build, compute, convolve, noise, run
from programs import Programs

X, W, B = noise(1, 48, 30, 30), noise(48, 48, 3, 3, seed=1) / 20, noise(48, seed=2)
CONV = [("y = Conv x w b", {"pads": [1] * 4})]
BIAS = B[:, None, None]


def changed(value, *index):
    x = X.copy()
    x[index] = value
    return x


@pytest.fixture(scope="module", params=[1, 2], ids=["one thread", "two threads"])
def built(build, tmp_path_factory, request):
    return make_library(Programs(build, tmp_path_factory.mktemp("winograd")), request.param)


def make_library(cli, threads):
    report = build(cli, CONV, {"x": X}, {"w": W, "b": B}, "--threads", threads)
    assert report["weight_bytes"] > 2.5 * W.nbytes, "it should hold transformed weights and direct ones"
    return cli.folder


@pytest.fixture
def library(cli, built):
    shutil.copytree(built, cli.folder, dirs_exist_ok=True)


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize(
    "x",
    [X, X + 1000, changed(1e7, 0, 5, 13, 14), changed(1e37, 0, 0, 29, 0), changed(np.nan, 0, 47, 8, 8),
     changed(-np.inf, 0, 3, 0, 17), X * np.exp2(-3 * np.arange(30, dtype=F32))],
    ids=["noise", "offset", "outlier", "huge", "nan", "infinity", "decay"],
)  # fmt: skip
def test_the_error_goes_by_the_window(cli, x):
    y, expected = run(cli, {"x": x}), convolve(x, W) + BIAS
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(y[~is_finite], expected[~is_finite])
    size = convolve(np.abs(x), np.abs(W)) + np.abs(BIAS)
    assert (np.abs(y[is_finite] - expected[is_finite]) <= 2e-5 * size[is_finite]).all()


@pytest.mark.usefixtures("library")
def test_a_window_of_zeros_gives_the_bias(cli):
    y = run(cli, {"x": changed(0, 0, slice(None), slice(9, 12), slice(14, 17))})
    np.testing.assert_array_equal(y[0, :, 10, 15], B)


@pytest.mark.usefixtures("library")
def test_ordinary_data_takes_winograds_method(cli):
    """An outlier in one corner changes the last bits in the other only by changing the method."""
    corners = [
        run(cli, {"x": x})[..., 20:, 20:] for x in (X, changed(1, 0, 0, 0, 0), changed(1e7, 0, 0, 0, 0))
    ]
    np.testing.assert_array_equal(corners[0], corners[1])
    assert (corners[0] != corners[2]).any()


SOBEL = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]], F32)


@pytest.mark.parametrize("w", [np.ones_like(W), np.sign(W[..., :1, :1]) * SOBEL], ids=["count", "edges"])
def test_designed_filters_stay_exact(cli, w):
    x = np.floor(np.abs(X) * 40)
    report = build(cli, CONV, {"x": x}, {"w": w, "b": np.zeros_like(B)})
    assert report["tasks"][0]["avoids_winograd"]
    np.testing.assert_array_equal(run(cli, {"x": x}), convolve(x, w))


def test_a_masked_filter_does_not_see_the_future(cli):
    w = W * np.array([1, 1, 0], F32)
    y = compute(cli, CONV, {"x": X}, {"w": w, "b": B})
    np.testing.assert_array_equal(run(cli, {"x": changed(2.5, ..., 16)})[..., :16], y[..., :16])


def test_a_tuned_filter_keeps_its_records_for_other_weights(cli):
    build(cli, CONV, {"x": X}, {"w": W, "b": B})
    cli.tune("m.onnx", 12)
    assert cli.failures() == []
    ones, mask = np.ones_like(W), (X > 0).astype(F32)
    report = build(cli, CONV, {"x": X}, {"w": ones, "b": np.zeros_like(B)}, "--require-tuned")
    assert report["exact"] == len(report["tasks"])
    np.testing.assert_array_equal(run(cli, {"x": mask}), convolve(mask, ones))


def test_padding_meets_an_infinite_weight(cli):
    x, w = X[:, :2, :6, :6], W[:3, :2].copy()
    w[1, 0, 0, 0] = np.inf
    y = compute(cli, CONV, {"x": x}, {"w": w, "b": np.zeros(3, F32)})
    np.testing.assert_allclose(y, convolve(x, w), atol=1e-6)
    assert np.isnan(y[0, 1, 0]).all()


@pytest.mark.parametrize("is_constant", [True, False])
def test_a_transposed_convolution_has_no_padding_to_meet(cli, is_constant):
    x, w = X[:, :1, :5, :5], W[:1, :1].copy()
    w[0, 0, 0, 0] = np.inf
    inputs, weights = ({"x": x}, {"w": w}) if is_constant else ({"x": x, "w": w}, {})
    y = compute(cli, [("y = ConvTranspose x w", {"strides": [2, 2]})], inputs, weights)
    expected = np.zeros((11, 11))
    for row, column in np.ndindex(3, 3):
        expected[row : row + 9 : 2, column : column + 9 : 2] += x[0, 0] * w[0, 0, row, column]
    np.testing.assert_allclose(y[0, 0], expected, atol=1e-6)
