SONDE-PKTGEN(1)

; SPDX-License-Identifier: BSD-3-Clause

# NAME

sonde-pktgen - send probes, cross traffic or malformed frames through DPDK

# SYNOPSIS

*sonde-pktgen* *--port* dpdk:_DEVICE_ (*--target* _NODE_ | *--to* _IP_) [_OPTION_]...

# DESCRIPTION

*sonde-pktgen* loads a link or a *sonded*(8) at a set rate, and reports what it
sent and what came back. To probe a daemon it must have the cluster's key.

# OPTIONS

Defaults stand in brackets. A duration D is written 800us, 1.5ms or 4s.

@OPTIONS@

# EXIT STATUS

0 if all is well, 1 if the work failed, 2 for wrong usage.

# SEE ALSO

*sonde*(1), *sonded*(8)
