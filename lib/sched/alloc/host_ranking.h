/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdint.h>

/*
 * The reply to `fleet`, from each node's reply to `host` under its name: the hosts, best first.
 * Ages grow by `waited_ms`, the longest that a reply may have lain.
 */
json_t *rank_hosts(json_t *replies, int64_t waited_ms);
