/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "base/vector.h"
#include "diagnose/diagnosis.h"
#include "sim_fabric.h"

#define CASES 200

struct trial {
	struct fabric fabric;
	struct evidence evidence;
	struct diagnosis diagnosis;
};

static uint32_t
host_number(const struct trial *trial, uint32_t host)
{
	return strtoul(trial->evidence.hosts[host].name, NULL, 10);
}

static uint32_t
host_at(const struct trial *trial, uint32_t port)
{
	return host_number(trial, trial->evidence.ports[port].host);
}

static uint32_t
rail_at(const struct trial *trial, uint32_t port)
{
	return strtoul(trial->evidence.ports[port].name, NULL, 10);
}

/* A path that is dead one way says nothing of the other way, so it may name either or both. */
static bool
directions_agree(const struct planted *planted, unsigned int named)
{
	unsigned int real = (planted->in ? FAULT_IN : 0) | (planted->out ? FAULT_OUT : 0);

	if (planted->in && planted->out)
		return planted->effect == LOSES ? named == real : true;
	return named == real;
}

static uint32_t
paths_across(const struct trial *trial, const struct planted *planted, const struct fault *fault)
{
	uint32_t a = host_at(trial, fault->port), b = host_at(trial, fault->peer_port), paths = 0;
	uint32_t rail = rail_at(trial, fault->port);

	for (unsigned int path = 0; path < FABRIC_PATHS; path++)
		paths |= (fabric_crosses(&trial->fabric, planted, rail, a, b, path) ||
			  fabric_crosses(&trial->fabric, planted, rail, b, a, path))
			 << path;
	return paths;
}

/* A group must be on the uplink's rail, and have a host of its leaf. */
static bool
holds_uplink(const struct trial *trial, const struct planted *planted, const struct fault *fault)
{
	for (size_t i = 0; i < fault->details->member_count; i++)
		if (rail_at(trial, fault->details->members[i]) == planted->rail &&
		    host_at(trial, fault->details->members[i]) / FABRIC_HOSTS_PER_LEAF ==
			    planted->host / FABRIC_HOSTS_PER_LEAF)
			return true;
	return false;
}

/*
 * These fabrics have no routes. Where few paths are bad, it must list exactly the edge's paths that
 * cross an uplink with this effect, and none with a worse one.
 */
static bool
names_uplink(const struct trial *trial, const struct planted *planted, const struct fault *fault)
{
	const struct fabric *fabric = &trial->fabric;
	uint32_t alike = 0, worse = 0;

	if (fault->peer_port == EVIDENCE_NONE || paths_across(trial, planted, fault) == 0)
		return false;
	FOR_EACH(any, fabric->faults, fabric->fault_count) {
		uint32_t paths = any->place == AT_UPLINK ? paths_across(trial, any, fault) : 0;

		alike |= any->effect == planted->effect ? paths : 0;
		worse |= any->effect < planted->effect ? paths : 0;
	}
	return (alike & ~worse) ==
	       (fault->scope == SCOPE_PATH ? fault->paths : (1U << FABRIC_PATHS) - 1);
}

static bool
names(const struct trial *trial, const struct planted *planted, const struct fault *fault)
{
	static const enum fault_kind kinds[] = {FAULT_DEAD, FAULT_LOSSY, FAULT_SLOW, FAULT_STALLED,
						FAULT_OVERLOADED};
	bool here;

	if (fault->kind != kinds[planted->effect])
		return false;
	if (fault->scope == SCOPE_GROUP)
		return planted->place == AT_UPLINK && holds_uplink(trial, planted, fault);
	here = host_number(trial, fault->host) == planted->host;
	if (planted->place == AT_HOST)
		return fault->scope == SCOPE_HOST && here;
	if (fault->port == EVIDENCE_NONE || rail_at(trial, fault->port) != planted->rail)
		return false;
	if (planted->place == AT_UPLINK)
		return names_uplink(trial, planted, fault);
	if (planted->place == AT_PORT)
		return fault->scope == SCOPE_PORT && here &&
		       directions_agree(planted, fault->directions);
	if (fault->scope != SCOPE_PAIR)
		return false;
	if (here)
		return host_at(trial, fault->peer_port) == planted->peer &&
		       directions_agree(planted, fault->directions);
	return host_at(trial, fault->port) == planted->peer &&
	       host_at(trial, fault->peer_port) == planted->host &&
	       directions_agree(planted, (fault->directions << 1 | fault->directions >> 1) & 3);
}

/* Every finding must name a planted fault, and each of those must have one; an uplink, three at
 * most. */
static bool
is_named_rightly(const struct trial *trial)
{
	size_t findings[FABRIC_FAULTS_MAX] = {0};

	for (size_t i = 0; i < trial->diagnosis.fault_count; i++) {
		bool founded = false;

		for (size_t j = 0; j < trial->fabric.fault_count; j++)
			if (names(trial, &trial->fabric.faults[j], &trial->diagnosis.faults[i])) {
				founded = true;
				findings[j]++;
			}
		if (!founded)
			return false;
	}
	for (size_t j = 0; j < trial->fabric.fault_count; j++)
		if (findings[j] == 0 ||
		    findings[j] > (trial->fabric.faults[j].place == AT_UPLINK ? 3 : 1))
			return false;
	return true;
}

static void
explain_miss(const struct trial *trial)
{
	FOR_EACH(fault, trial->fabric.faults, trial->fabric.fault_count)
		printf("  planted: place %d effect %d host %u rail %u in %d out %d loss %.3f\n",
		       fault->place, fault->effect, fault->host, fault->rail, fault->in, fault->out,
		       fault->loss_ratio);
	for (size_t i = 0; i < trial->diagnosis.fault_count; i++) {
		struct fault_record record =
			fault_record_of(&trial->evidence, &trial->diagnosis.faults[i]);

		printf("  found: %s: %s: %s\n", record.kind, record.summary, record.evidence);
	}
}

static int
count_named_rightly(const char *name, size_t fault_count)
{
	static const uint32_t shapes[][2] = {{16, 1}, {32, 1}, {16, 4}, {24, 2}, {16, 8}};
	const struct health_limits limits = {.max_loss = MAX_LOSS_DEFAULT};
	struct seeded random = seeded_start(name, 5 + fault_count);
	static struct trial trial;
	int right = 0;

	for (size_t i = 0; i < CASES; i++) {
		const uint32_t *shape = shapes[i % ARRAY_SIZE(shapes)];

		trial.fabric =
			(struct fabric){shape[0], shape[1], .hash_seed = seeded_next(&random)};
		while (trial.fabric.fault_count < fault_count)
			fabric_plant(&trial.fabric, &random);
		fabric_probe(&trial.fabric, &random, &trial.evidence);
		cr_assert_eq(diagnose(&trial.evidence, &limits, &trial.diagnosis), 0);
		if (is_named_rightly(&trial)) {
			right++;
		} else {
			printf("%s: case %zu is missed\n", name, i);
			explain_miss(&trial);
		}
		evidence_free(&trial.evidence);
	}
	printf("%s: %d of %d named rightly\n", name, right, CASES);
	return right;
}

Test(fault_naming, healthy_fabrics_raise_no_alarm)
{
	cr_assert_eq(count_named_rightly("no fault", 0), CASES);
}

Test(fault_naming, nineteen_in_twenty_cases_are_named_rightly)
{
	int right = count_named_rightly("one fault", 1) + count_named_rightly("two faults", 2);

	cr_assert_geq(right, 2 * CASES * 95 / 100);
}
