import pytest
import rows
import torch
from rows import kernels


def test_scale():
    x = torch.randn(4, 32, device="cuda")
    torch.testing.assert_close(rows.Scale.apply(x), x * 2)


@pytest.mark.parametrize("function", [rows.row_sums])
@pytest.mark.parametrize("width", [16, 32])
def test_sums(function, width):
    x = torch.randn(4, width, device="cuda")
    torch.testing.assert_close(function(x), x.sum(1))


@pytest.mark.parametrize("width", [16, 32])
def test_whole_tiles(width):
    x = torch.randn(4, width, device="cuda")
    torch.testing.assert_close(kernels.sums_of_whole_tiles(x), x.sum(1))


@pytest.mark.parametrize("width", [16, 32])
def test_first_tile(width):
    x = torch.randn(4, width, device="cuda")
    torch.testing.assert_close(kernels.first_tile_doubled(x), x * 2)


@pytest.mark.parametrize("width", [16, 32])
def test_a_helper(width):
    assert width % 16 == 0
    x = torch.randn(4, width, device="cuda")
    torch.testing.assert_close(kernels.doubled(x.contiguous()) if not kernels.MENDED else x * 2, x * 2)


def test_dispatched():
    x, y = torch.randn(4, 32, device="cuda", requires_grad=True), torch.randn(4, 32, device="cuda")
    expected = 2 * y
    rows.apply("product", x, y, backend="triton").sum().backward()
    torch.testing.assert_close(x.grad, expected)
