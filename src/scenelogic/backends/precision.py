"""Selects the dtype and the kernels that networks run with."""

import torch


def supports_onednn(device: torch.device) -> bool:
    """Return whether `device` is an x86 processor for which torch has oneDNN's float and int8 kernels."""
    is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return is_x86 and torch.backends.mkldnn.is_available()


def select_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, and otherwise float32, since emulation is slower."""
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        is_native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    else:
        is_native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if is_native else torch.float32


def enable_autocast(device: torch.device) -> torch.autocast:
    """Return an autocast context for a network whose weights stay in float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=select_dtype(device) == torch.bfloat16)
