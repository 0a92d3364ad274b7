# SPDX-License-Identifier: BSD-3-Clause
"""An invented job whose ranks work and communicate as told, and the journal of its hosts."""

import json

from lab.programs import sonde
from lab.traces import EPOCH_NS, MS, S, Host, dump, event, write_lines


class Job:
    """Rank i runs on host n<i>, unless `hosts` says otherwise. No two wall clocks agree."""

    def __init__(self, folder, ranks=3, style="nccl", hosts=None, doubt_ns=300, origin_ns=EPOCH_NS):
        self.folder, self.style, self.ranks = folder, style, range(ranks)
        self.hosts = [Host(f"n{i}", (i - 1) * 40 * MS, 10 * i, -5 * i, origin_ns=origin_ns, doubt_ns=doubt_ns)
                      for i in hosts or self.ranks]
        self.now_ns = [origin_ns + S] * ranks
        self.events = [[] for _ in self.ranks]
        self.info = {"world_size": ranks}
        self.counts, self.records = {}, []

    def work(self, ns, extra_ns={}):
        for rank in self.ranks:
            self.now_ns[rank] += ns + extra_ns.get(rank, 0)

    def add(self, rank, end_ns, name, members, size):
        fields = {"cat": "user_annotation", "name": f"gloo:{name}",
                  "args": {"Input Dims": [[size]], "Input type": ["float"]} if size else {}}
        if self.style != "gloo":
            fields = {"cat": "kernel", "name": f"ncclDevKernel_{name}(ncclDevComm*)", "args": {}}
        if self.style in ("nccl", "seq"):
            fields["args"] = {"Collective name": name, "Process Group Name": str(members),
                              "Group size": len(members), "In msg nelems": size}
        if self.style == "seq":
            fields["args"]["Seq"] = self.counts[members]
        wall = self.hosts[rank].wall
        self.events[rank].append(event(wall(self.now_ns[rank]), wall(end_ns), **fields))
        self.now_ns[rank] = end_ns

    def all_reduce(self, ns, extra_ns={}, members=None, size=1000):
        """It takes so long from the last rank's entry."""
        members = tuple(members or self.ranks)
        self.counts[members] = self.counts.get(members, 0) + 1
        last_ns = max(self.now_ns[rank] for rank in members)
        for rank in members:
            self.add(rank, last_ns + ns + extra_ns.get(rank, 0), "all_reduce", members, size)

    def broadcast(self, ns):
        """From rank 0, which waits for nobody."""
        root_ns = self.now_ns[0]
        for rank in self.ranks:
            self.add(rank, max(root_ns, self.now_ns[rank]) + ns, "broadcast", tuple(self.ranks), 5)

    def probe(self, lossy=None, during_s=(0, 0), nodes=4):
        """Edge records among the first nodes. Packets towards `lossy` are lost for a while."""
        hosts = {f"n{i}": Host(f"n{i}") for i in range(nodes)} | {host.name: host for host in self.hosts}
        for second in range(0, 40, 4):
            start_ns = EPOCH_NS + second * S
            for src, dst in [(a, b) for a in hosts for b in hosts if a < b]:
                lost = [200 * (end == lossy and during_s[0] <= second < during_s[1]) for end in (dst, src)]
                self.records.append({
                    "type": "edge", "v": 1, "src": src, "dst": dst, "src_port": "udp:eth0",
                    "dst_port": "udp:eth0", "start_ns": hosts[src].local(start_ns),
                    "t_ns": hosts[src].local(start_ns + 2 * S), "end_ns": hosts[src].local(start_ns + 4 * S),
                    "sent": 1000, "completed": 1000 - sum(lost), "lost_forward": lost[0],
                    "lost_backward": lost[1], "rtt_ns": dict.fromkeys(("min", "p50", "p99", "max"), 5000),
                    "logged_ns": start_ns + 4 * S})

    def probe_fabric(self, fabric, losses):
        """The records of a MadeFabric, which has these losses from 16 s to 24 s."""
        self.records = [json.loads(text) for text in fabric.journal(
            *[{}] * 4, losses, losses, *[{}] * 4).splitlines()]

    def write(self, ranks=None, name="job"):
        for rank in ranks or self.ranks:
            dump(self.folder / f"traces/{self.hosts[rank].name}.{name}{rank}.json",
                 {"distributedInfo": {"rank": rank, **self.info}, "traceEvents": self.events[rank]})
        hosts = {host.name: host for host in self.hosts}.values()
        write_lines(self.folder / "journal.jsonl",
                    [record for host in hosts for record in host.records(-2, 42)] + self.records)
        return self

    def run(self, *words, **options):
        return sonde(*words, "--journal", self.folder / "journal.jsonl", self.folder / "traces", **options)

    def stragglers(self):
        return json.loads(self.run("stragglers", "--json").stdout)

    def check(self):
        return json.loads(self.run("align", "--check", "--json").stdout)["check"]
