"""Makes PyTorch keep on the CPU the tensors that a program asks to have on "cuda"."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

#: Programs size their persistent grids by this. A few blocks show that they share the work, and run sooner than many.
MULTIPROCESSORS = 8
_NAME = "ptx-inspect"


class _OnTheCpu(TorchFunctionMode):
    """Sees every call of a function of PyTorch's, on this thread."""

    def __torch_function__(
        self, function: Any, _types: object, args: tuple[Any, ...] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        named = dict(kwargs or {})
        if function == torch.Tensor.is_cuda.__get__:
            return True
        # A move between the host and a GPU is a copy, and programs compare a kernel's output with the original.
        if function in (torch.Tensor.cuda, torch.Tensor.cpu):
            return args[0].to(copy=True, memory_format=named.get("memory_format", torch.preserve_format))
        if function in (torch.Tensor.to, torch._C._nn._parse_to):
            is_a_move = any(map(_is_device, (*args[:2], named.get("device"))))
            args = (*map(_on_the_cpu, args[:2]), *args[2:])
            if is_a_move and function is torch.Tensor.to and len(args) < 5:
                named["copy"] = True
        if "device" in named and function is not torch.device:
            named["device"] = _on_the_cpu(named["device"])
        return function(*args, **named)


@contextmanager
def cuda_on_the_cpu(sm: int, shared_bytes: int) -> Iterator[None]:
    """Meanwhile `torch.cuda` says that there is one GPU, of this compute capability."""
    major, minor = divmod(sm, 10)
    properties = SimpleNamespace(
        name=_NAME,
        major=major,
        minor=minor,
        multi_processor_count=MULTIPROCESSORS,
        warp_size=32,
        shared_memory_per_block_optin=shared_bytes,
    )
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": _NAME,
        "get_device_capability": (major, minor),
        "get_device_properties": properties,
        "set_device": None,
        "synchronize": None,
    }
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch.object(torch.cuda, name, _answering(answer)))
        stack.enter_context(patch.object(torch.cuda, "device", nullcontext))
        set_default = torch.set_default_device
        stack.enter_context(patch.object(torch, "set_default_device", lambda device: set_default(_on_the_cpu(device))))
        # A mode is off within a call that it has seen, and a program's own `backward` runs within one.
        for name in {"apply", "apply_boxed"} & vars(BackwardCFunction).keys():
            stack.enter_context(patch.object(BackwardCFunction, name, _in_the_mode(getattr(BackwardCFunction, name))))
        stack.enter_context(_OnTheCpu())
        yield


def _answering(answer: object) -> Callable[..., object]:
    return lambda *_args, **_kwargs: answer


def _in_the_mode(function: Callable[..., object]) -> Callable[..., object]:
    def wrapped(*args: object) -> object:
        with _OnTheCpu():
            return function(*args)

    return wrapped


def _is_device(value: object) -> bool:
    return isinstance(value, str | torch.device) or type(value) is int


def _on_the_cpu(value: object) -> object:
    is_cuda = type(value) is int or (_is_device(value) and str(value).startswith("cuda"))
    return "cpu" if is_cuda else value
