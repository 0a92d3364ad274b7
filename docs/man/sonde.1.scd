SONDE(1)

; SPDX-License-Identifier: BSD-3-Clause

# NAME

sonde - ask Sonde's daemons, and work with what they record

# SYNOPSIS

*sonde* _COMMAND_ [_OPTION_]... [_OPERAND_]...

# DESCRIPTION

Commands that report print a table, or JSON with *--json*. Those that ask a
daemon reach this host's *sonded*(8), and through it the others. To see Sonde
work on one machine, run *sonde demo* or *sonde demo --fabric*. To check a real
NIC, cable two ports of one host together and run *sonde check-card*.

# COMMANDS

Defaults stand in brackets. A duration D is written 800us, 1.5ms or 4s.

@COMMANDS@

# ENVIRONMENT

*SONDE_DIR*
	The daemon's run folder, if not _/run/sonde_.

*SONDE_LATE_NS*
	Set by *at* for its command: how late the wait ended.

*SONDE_STEER*
	If 0, *alloc --env* prints no NIC settings.

*NCCL_CONF_FILE*
	Read for NCCL_TOPO_FILE, and for the variables that *alloc --env* leaves alone.

*TMPDIR*
	Where *demo* and *check-card* keep their daemons' files while they run.

*NO_COLOR*
	Turns colour off.

# EXIT STATUS

0 if all is well, 1 if the answer is "no" or the work failed, 2 for wrong usage
or bad input. Once *at* has started its command, the status is the command's.

# SEE ALSO

*sonded*(8), *sonde-pktgen*(1)
