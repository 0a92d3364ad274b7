/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/feature.h"

#include <assert.h>

/* Services that take clients come last, so that their clients go before what they use. */
#define FEATURES(X)                                                                                \
	X(remote)                                                                                  \
	X(reload)                                                                                  \
	X(port_watch)                                                                              \
	X(fabric_queries)                                                                          \
	X(matrix_prober)                                                                           \
	X(matrix_service)                                                                          \
	X(telemetry)                                                                               \
	X(journal_service)                                                                         \
	X(scheduler)                                                                               \
	X(supervisor)                                                                              \
	X(load_journal)                                                                            \
	X(metrics)                                                                                 \
	X(chrony_feed)                                                                             \
	X(query_socket)                                                                            \
	X(zmq_service)

#define DECLARE(name) extern const struct feature name##_feature;
#define ADDRESS(name) &name##_feature,
FEATURES(DECLARE)
static const struct feature *const features[] = {FEATURES(ADDRESS)};

static_assert(ARRAY_SIZE(features) <= FEATURES_MAX, "each feature has a place for its state");

int
features_start(struct daemon *daemon, struct error *err)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(features); i++) {
		int rc = features[i]->start(daemon, &daemon->feature_states[i], err);

		if (rc < 0)
			return rc;
		daemon->feature_count++;
	}
	return 0;
}

void
features_stop(struct daemon *daemon)
{
	while (daemon->feature_count > 0) {
		unsigned int i = --daemon->feature_count;

		if (features[i]->stop != NULL)
			features[i]->stop(daemon->feature_states[i]);
	}
}

void
features_tick(struct daemon *daemon, int64_t now_ns)
{
	for (unsigned int i = 0; i < daemon->feature_count; i++)
		if (features[i]->tick != NULL)
			features[i]->tick(daemon->feature_states[i], now_ns);
}

void
features_ports_changed(struct daemon *daemon)
{
	for (unsigned int i = 0; i < daemon->feature_count; i++)
		if (features[i]->ports_changed != NULL)
			features[i]->ports_changed(daemon->feature_states[i]);
}

void
features_on_record(struct daemon *daemon, json_t *record)
{
	for (unsigned int i = 0; i < daemon->feature_count; i++)
		if (features[i]->on_record != NULL)
			features[i]->on_record(daemon->feature_states[i], record);
}

enum message_outcome
features_on_message(struct daemon *daemon, const json_t *message)
{
	enum message_outcome outcome = MESSAGE_UNKNOWN_TYPE;

	for (unsigned int i = 0; i < daemon->feature_count && outcome == MESSAGE_UNKNOWN_TYPE; i++)
		if (features[i]->on_message != NULL)
			outcome = features[i]->on_message(daemon->feature_states[i], message);
	return outcome;
}

void
features_describe(struct daemon *daemon, json_t *telemetry)
{
	for (unsigned int i = 0; i < daemon->feature_count; i++)
		if (features[i]->describe != NULL)
			features[i]->describe(daemon->feature_states[i], telemetry);
}
