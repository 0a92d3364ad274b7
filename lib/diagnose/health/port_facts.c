/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/port_facts.h"

#define FIELD(key, kind, member) FIELD_OF(key, kind, struct port_facts, member)

const struct field port_facts_fields[] = {
	{FIELD("port", TEXT, name), .required = true},
	{FIELD("rail", TEXT, rail)},
	{FIELD("state", CHOICE, link),
	 .choices = (const char *const[]){"down", "no_link", "up", NULL}},
	{FIELD("kernel_has_address", FLAG, kernel_has_address), .unset = UNSET_OMITTED},
	{FIELD("drops_own_packets", FLAG, drops_own_packets), .unset = UNSET_OMITTED},
	{FIELD("note", TEXT, trouble.text), .unset = UNSET_OMITTED},
	{FIELD("health", CHOICE, health), .choices = port_state_names},
	{FIELD("flapping", TEXT, flapping), .unset = UNSET_OMITTED},
	{FIELD("flaps_by_probes", FLAG, flaps_by_probes), .unset = UNSET_OMITTED},
	{FIELD("probe_bytes_max", INTEGER, probe_bytes_max), .unset = UNSET_OMITTED},
	{0},
};
