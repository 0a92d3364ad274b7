/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "overview/snapshot.h"

/*
 * The reply to `fleet`, from a settled snapshot with STATUS_HOST: the hosts, best first. They are
 * attached as text (base/json_writer.h). With `brief`, healthy ports are left out.
 */
json_t *rank_hosts(const struct snapshot *snapshot, bool brief);
