/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/stamp_trial.h"

#define TRIAL_PACKETS 8
#define TRIAL_NS (100 * NS_PER_MS)
#define PATIENCE_NS NS_PER_S

bool
stamp_trial_saw(struct stamp_trial *trial, enum stamp_source source)
{
	enum stamp_source chosen = trial->chosen;

	trial->best_seen = MAX(trial->best_seen, source);
	if (source > chosen && (chosen != STAMP_NONE || source >= trial->claimed))
		trial->chosen = chosen = source;
	if (source == chosen)
		trial->packets = 0;
	return source == chosen;
}

void
stamp_trial_missed(struct stamp_trial *trial, int64_t now_ns)
{
	bool on_trial = trial->chosen == STAMP_NONE;

	if (trial->packets++ == 0)
		trial->since_ns = now_ns;
	if (trial->packets < TRIAL_PACKETS ||
	    now_ns - trial->since_ns < (on_trial ? TRIAL_NS : PATIENCE_NS))
		return;
	trial->chosen = on_trial ? MAX(trial->best_seen, STAMP_USER) : STAMP_NONE;
	trial->best_seen = STAMP_NONE;
	trial->packets = 0;
}

int
stamp_trial_report(const struct stamp_trial *tx, const struct stamp_trial *rx,
		   const struct port_spec *spec, const char *reason, struct port_status *status,
		   struct error *err)
{
	status->tx_stamps = tx->chosen;
	status->rx_stamps = rx->chosen;

	bool tx_short = status->tx_stamps != STAMP_NONE && status->tx_stamps < spec->stamps;
	bool rx_short = status->rx_stamps != STAMP_NONE && status->rx_stamps < spec->stamps;
	const char *got = stamp_source_names[tx_short ? status->tx_stamps : status->rx_stamps];

	if (!tx_short && !rx_short)
		return 0;
	return error_set(err, ENOTSUP,
			 "%s stamps are demanded, but real packets got only %s stamps on %s: %s; "
			 "or accept them with --stamps %s",
			 stamp_source_names[spec->stamps], got, tx_short ? "transmit" : "receive",
			 reason, got);
}
