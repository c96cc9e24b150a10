"""Device selection."""

import torch

from scenelogic.errors import InputError, quote_text


def choose_device(name: str | None) -> torch.device:
    """Return the device `name`, or the best available device if `name` is None or "auto"."""
    best = torch.accelerator.current_accelerator(check_available=True)
    if name in (None, "auto"):
        return best or torch.device("cpu")
    available = ["cpu"]
    if best:
        available += [best.type, *(f"{best.type}:{index}" for index in range(torch.accelerator.device_count()))]
    if name.lower() not in available:
        raise InputError(f"there is no device {quote_text(name)} here; choose from {', '.join(available)}")
    return torch.device(name.lower())
