/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"

/*
 * Keeps one exchange of an edge for each step of a slower cadence. The choice goes by its time and
 * path, never by its fate, and the paths take turns as they would at that cadence.
 */
struct thinning;

typedef void exchange_visitor(void *context, const struct exchange *exchange);

struct thinning *thinning_create(int64_t cadence_ns, exchange_visitor *keep, void *context);
void thinning_destroy(struct thinning *thinning);

/* Takes reports in the order of a recording. Those that are kept come out a little later. */
void thinning_add(struct thinning *thinning, const struct exchange *exchange);

/* At the end. Returns how many exchanges were left out. */
uint64_t thinning_finish(struct thinning *thinning);
