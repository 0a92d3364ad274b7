# SPDX-License-Identifier: BSD-3-Clause
"""One rank of a small data-parallel job over gloo. It runs in PyTorch's own Python."""

import argparse
import time

import torch
import torch.distributed as dist
from torch.profiler import ProfilerActivity, profile

parser = argparse.ArgumentParser()
parser.add_argument("trace")
parser.add_argument("--steps", type=int, required=True)
parser.add_argument("--sleep-s", type=float, default=0, help="in each step")
arguments = parser.parse_args()

torch.set_num_threads(1)
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 512))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def step():
    time.sleep(arguments.sleep_s)
    loss = model(torch.randn(16, 512)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    dist.all_reduce(loss.detach())


# The profiler takes seconds to start for the first time, and not as long on each rank.
with profile(activities=[ProfilerActivity.CPU]):
    step()
    step()
with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as profiler:
    for _ in range(arguments.steps):
        step()
profiler.export_chrome_trace(arguments.trace)
dist.destroy_process_group()
