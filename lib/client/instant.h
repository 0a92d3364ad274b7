/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "client/segment.h"

/* From an instant of cluster time to the other clocks. Raw times are the initial namespace's. */

/* `newest` is the model in force, which has a time. Fills `raw` only if the result has one too. */
enum sonde_state instant_to_raw(const struct segment *segment, const struct model *newest,
				int64_t cluster_ns, struct sonde_stamp *raw);

/* UTC at a raw time that lies in this interval. False if it is unknown. */
bool instant_to_utc(const struct segment *segment, const struct sonde_stamp *raw,
		    struct sonde_utc *utc);
