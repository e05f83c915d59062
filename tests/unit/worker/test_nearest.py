from fa_ci.worker.compilers.triton import nearest


def test_fewer_stages_are_tried_before_smaller_tiles_and_the_head_dim_never():
    changes = list(
        nearest.changes({"num_stages": 3, "BLOCK_M": 128, "BLOCK_N": 32, "BLOCK_DMODEL": 256, "CAUSAL": True})
    )
    assert changes[:3] == [{"num_stages": 2}, {"num_stages": 1}, {"num_stages": 1, "BLOCK_M": 64}]
    assert not any("BLOCK_DMODEL" in change for change in changes)
