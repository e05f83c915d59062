"""Prints what torch and Triton say of the GPU. `tests/outputs/h100-properties.json` is its output on a real H100."""

import json

import torch
import triton

of_torch = torch.cuda.get_device_properties(0)
names = [name for name in dir(of_torch) if not name.startswith("_")]
of_this_card = ("uuid", "pci_bus_id", "pci_device_id", "pci_domain_id")
answers = {
    "torch": {name: None if name in of_this_card else getattr(of_torch, name) for name in names},
    "triton": triton.runtime.driver.active.utils.get_device_properties(0),
    "capability": torch.cuda.get_device_capability(0),
}
print(json.dumps(answers, indent=1, sort_keys=True))
