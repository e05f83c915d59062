"""A known answer for each patch of torch that leans on its insides. A new release can undo one without an error."""

from concurrent.futures import ThreadPoolExecutor

import torch


def _is_the_gpu_there() -> bool:
    return bool(torch.ones(1, device="cuda").is_cuda and not torch.ones(1).is_cuda)


def _in_a_thread() -> bool:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_is_the_gpu_there).result()


def _in_a_backward_pass() -> bool:
    class Asking(torch.autograd.Function):
        forward = staticmethod(lambda context, values: values.clone())
        backward = staticmethod(lambda context, gradient: gradient * _is_the_gpu_there())

    values = torch.ones(1, device="cuda", requires_grad=True)
    return bool(torch.autograd.grad(Asking.apply(values).sum(), values)[0])


def _is_torch_told_the_truth() -> bool:
    return bool((torch._utils._get_available_device_type() == "cuda") == torch.cuda.is_available.__wrapped__())


def _under_autocast() -> bool:
    values = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        return bool((values @ values).dtype == torch.bfloat16)


_QUESTIONS = {
    "a tensor's device": _is_the_gpu_there,
    "a tensor's device in another thread": _in_a_thread,
    "a tensor's device in a backward pass": _in_a_backward_pass,
    "what the package hears from torch.cuda": lambda: torch.cuda.is_available() and torch.cuda.device_count() == 1,
    "what torch itself hears from torch.cuda": _is_torch_told_the_truth,
    "a generator of the GPU": lambda: torch.rand(1, device="cuda", generator=torch.Generator("cuda")).is_cuda,
    "autocast": _under_autocast,
}


def first_fault() -> str | None:
    for what, is_right in _QUESTIONS.items():
        try:
            fault = None if is_right() else "is wrong"
        except Exception as error:
            fault = f"raises {error!r}"
        if fault:
            return f"fa-ci cannot emulate a GPU on torch {torch.__version__}: {what} {fault}. Use another release."
    return None
