"""An adapter for sageattention 1.0, which multiplies q and k as int8."""

from sageattention import sageattn
from torch import Tensor

UNSUPPORTED = ["backward", "inner-stride", "value-dim"]


def dense(q: Tensor, k: Tensor, v: Tensor, causal: bool, softmax_scale: float) -> Tensor:
    if q.shape[-1] not in (64, 96, 128):
        raise NotImplementedError("it has three head dims")
    if causal and q.shape[1] != k.shape[1]:
        raise NotImplementedError("its causal mask needs as many queries as keys")
    # It subtracts the mean from k in place, which the suite would report in every case.
    return sageattn(q, k.clone(), v, tensor_layout="NHD", is_causal=causal, sm_scale=softmax_scale)
