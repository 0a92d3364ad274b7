SONDED(8)

; SPDX-License-Identifier: BSD-3-Clause

# NAME

sonded - probe a cluster's fabric, keep cluster time and answer queries

# SYNOPSIS

*sonded* [_OPTION_]...

# DESCRIPTION

One *sonded* runs on each node, in the foreground. It exchanges timestamped
probes with a few other nodes, through DPDK, verbs or UDP sockets. From them it
keeps cluster time with an interval that holds the truth, and judges its ports'
health. It never sets a clock.

By default the edges of ports that sleep share *--probe-budget*, so a host with
more edges probes each less often.

Every option but *--check-config* is also a key of the JSON file that *--config*
names, with \_ for -. One file serves a fleet: its "overrides", keyed by
hostlist, describe the hosts that differ. Flags win over the file.

# OPTIONS

Defaults stand in brackets. A duration D is written 800us, 1.5ms or 4s.

@OPTIONS@

# DISCOVERY

With *--discover* the daemon follows a source of members, and needs no reload
when hosts come or go. If the source fails, the last good list stays.

*file:*_PATH_
	What *--nodes* takes, on lines, with # for comments. MPI's hostfiles work too.

*dns:*_NAME_
	Every address of the name, at *--control-port*.

*slurm*, *slurm:*_PARTITION_
	The nodes that *sinfo*(1) lists, unless they are powered down.

# SIGNALS

*SIGHUP*
	Read the member list, the graph and the key files anew, and ask the source
	of *--discover*. If a key cannot be read, the old keys stay. The log names
	other settings that have changed, which need a restart.

*SIGTERM*, *SIGINT*
	Finish the journal and exit. A stop that hangs is cut short, with status 1.

# CAPABILITIES

Started by root, *sonded* becomes *--user*. Before it starts a thread, it gives
up every capability that it holds but these:

[[ *For*
:[ *It keeps*
|  udp
:  NET_ADMIN, NET_RAW
|  verbs
:  IPC_LOCK
|  memif
:  nothing
|  af_packet
:  NET_ADMIN, NET_RAW, IPC_LOCK
|  af_xdp
:  those three, BPF, SYS_ADMIN
|  a PCI device
:  those three, DAC_READ_SEARCH, SYS_ADMIN, SYS_RAWIO
|  --fifo-priority
:  SYS_NICE
|  --socket-group
:  CHOWN, unless it has changed its user
|  staying root
:  DAC_OVERRIDE
|  a port number under 1024
:  NET_BIND_SERVICE

The systemd unit grants NET_ADMIN, NET_RAW and IPC_LOCK. To add to them, run
*systemctl edit sonded* and set both CapabilityBoundingSet= and
AmbientCapabilities=. af_xdp also needs SystemCallFilter=bpf.

# FILES

_/etc/sonde/sonded.json_
	The config file of the systemd unit.

_/run/sonde/sonde.sock_, _/run/sonde/clock.shm_
	The query socket, and the shared memory that libsonde reads.

_/var/lib/sonde/journal.jsonl_
	The node's records.

_/var/lib/sonde/flaps.json_
	The ports' recent drops, which *sonde clear* forgets.

# EXIT STATUS

0 after a signal or *--duration*, 1 if the work failed, 2 for wrong settings.

# EXAMPLE

```
sonded --name a --nodes a=10.0.0.1,b=10.0.0.2 --port udp:eth0 \\
       --key-file key --dir run
```

# SEE ALSO

*sonde*(1), *sonde-pktgen*(1)
