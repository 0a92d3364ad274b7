/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/diagnosis.h"

/*
 * The links and switches that let nothing through for a part of the span, however short. A live
 * diagnosis passes over those, since they are mended by the time that they could be proven.
 *
 * Each is a fault as in the reply to `diagnose`. It has `outage_ns` unless it may still be out.
 * The evidence's figures are cut down to the span, and are of no further use.
 */
json_t *link_outages(struct evidence *evidence, const struct health_limits *limits, enum span span);
