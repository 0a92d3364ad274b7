/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "overview/incident_store.h"
#include "sonded/control/journal_io.h"
#include "sonded/services/overview/overview.h"

/*
 * This node's store of incidents, on a worker. The reference writes them, and trades records with
 * the keepers, which are the two most preferred other members that are active. A node that was a
 * keeper once hands what it has to each new reference.
 */
struct incident_keeper;

#define KEEPERS 2

struct incident_keeper *incident_keeper_start(struct services *services, struct remote *remote,
					      struct journal_io *journal);

/* Members' numbers, the more preferred first. Returns how many there are. */
size_t keeper_choose(struct incident_keeper *keeper, uint32_t chosen[KEEPERS]);

/* Stores a record as this node's, and journals it too if it is news. */
void keeper_write(struct incident_keeper *keeper, const struct incident *incident, bool is_news);

/* Sends what has been written to the disk and the keepers, without waiting for the next tick. */
void keeper_flush(struct incident_keeper *keeper);

/* Gets each record that a reference must take up, whenever more have come; then NULL. */
typedef void recall_sink(void *context, const struct incident *stored);

void keeper_recall_to(struct incident_keeper *keeper, recall_sink *sink, void *context);

/* Whether this is the reference, and the sink has had all that the keepers know. */
bool keeper_has_recalled_all(const struct incident_keeper *keeper);

typedef json_t *store_work(struct incident_store *store, const json_t *request);

/* Takes over the request. The sink is called once, perhaps at once with an error. */
void keeper_submit(struct incident_keeper *keeper, store_work *work, json_t *request,
		   answer_sink *sink, void *context);

/* Those that have yet to end. */
unsigned int keeper_jobs(const struct incident_keeper *keeper);
