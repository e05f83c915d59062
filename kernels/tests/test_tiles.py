import pytest
import torch

from fa_kernels import forward, tiles
from fa_kernels.problem import value_dims
from fa_kernels.tiles import Gpu

KERNELS = ("forward", "dq", "dkdv")
H100, MI250 = Gpu("cuda", "sm_90", 132), Gpu("rocm", "gfx90a", 110)


@pytest.mark.parametrize("arch", ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", ""])
def test_amd_gets_one_stage(arch):
    gpu = Gpu("rocm", arch, 100)
    assert {tiles.choose(gpu, kernel, dim).stages for kernel in KERNELS for dim in range(1, 257)} == {1}


def test_a_gpu_with_the_capability_of_an_h100_does_not_get_its_tiles():
    assert tiles.choose(MI250, "forward", 128) != tiles.choose(H100, "forward", 128)


def test_keys_are_shared_out_among_as_many_programs_as_run_at_once():
    tile = tiles.choose_decode(H100, 128, rows=4, is_paged=True)
    assert 8 * tiles.choose_shares(H100, tile, programs=8, batch=1, keys=32768) == 2 * 132
    assert tiles.choose_shares(H100, tile, programs=8, batch=1, keys=1024) == 8
    assert tiles.choose_shares(H100, tile, programs=8, batch=9, keys=100) == 0


@pytest.mark.parametrize(
    ("dim", "v_dim", "width"), [(40, 24, 64), (24, 8, 32), (200, 24, 64), (192, 128, 128), (24, 24, 32), (24, 72, 128)]
)
def test_narrow_values_get_tiles_as_wide_as_the_keys_up_to_64(dim, v_dim, width):
    """Narrower ones are compiled wrongly for sm_90, which only a GPU can show."""
    assert value_dims(torch.empty(dim), torch.empty(v_dim)) == {"DIM_V": v_dim, "BLOCK_V": width}


@pytest.mark.parametrize(("dim", "queries", "is_paired"), [(64, 16, True), (64, 64, False), (80, 64, True)])
def test_pairs_of_fp8_values_make_no_such_narrow_tile(dim, queries, is_paired):
    values = torch.empty(2, dim, dtype=torch.uint8)
    assert forward._can_pair(values, tiles.Tile(queries, 64, 4, 3)) == is_paired
