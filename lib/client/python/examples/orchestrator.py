#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""A toy orchestrator: it takes NICs for a job, runs its steps as Sonde advises, and tidies up."""

import os
import time

import sonde

STEPS = ["attention_qkv_proj", "layer_norm", "attention_compute", "expert_ffn"]
FULL_BATCH = 32


def run_step(client: sonde.Client, operation: str) -> None:
    decision = client.work_packet(operation)
    batch = FULL_BATCH if decision["action"] == "NONE" else FULL_BATCH // 2
    time.sleep(decision["delay_ms"] / 1000)
    with client.heavy(operation):
        print(f"{operation}: a batch of {batch} on the {decision['device_used']}")


def main() -> None:
    with sonde.Client() as client:
        print("best hosts:", *(host["node"] for host in client.fleet()[:4]))
        allocation = client.allocate(channels=4, owner=f"example-{os.getpid()}", ttl=60)
        try:
            os.environ.update(allocation.env)
            print("NICs:", *(nic["nic"] for nic in allocation.nics))
            for operation in STEPS:
                run_step(client, operation)
                client.renew(allocation.lease)
        finally:
            client.release(allocation.lease)


if __name__ == "__main__":
    main()
