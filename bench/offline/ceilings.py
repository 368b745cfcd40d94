"""Prints the card's bf16 rate and memory bandwidth as JSON, measured through PyTorch on random data."""

import argparse
import json
import statistics
import time

import torch


def seconds_of(work, device):
    """The median of several bursts, after one to warm up. Short bursts keep the card at its highest clock."""
    times = []
    for _ in range(6):
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        for _ in range(10):
            work()
        torch.get_device_module(device).synchronize()
        times.append((time.perf_counter() - start) / 10)
    return statistics.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", type=int, default=8192)
    args = parser.parse_args()
    size, device = args.size, args.device
    left, right, product = torch.randn(3, size, size, dtype=torch.bfloat16, device=device)
    source, target = torch.randn(2, 8 * size * size, dtype=torch.bfloat16, device=device)
    ceilings = {
        "flops": 2 * size**3 / seconds_of(lambda: torch.mm(left, right.T, out=product), device),
        # A copy reads each byte and writes it.
        "bandwidth": 2 * source.nbytes / seconds_of(lambda: target.copy_(source), device),
    }
    print(json.dumps(ceilings))


if __name__ == "__main__":
    main()
