/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

/* DPDK's headers. They have an NS_PER_S too, but of a type too narrow for products. */

#include "base/nanotime.h"

#pragma push_macro("NS_PER_S")
#undef NS_PER_S
#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <rte_kvargs.h>
#include <rte_mbuf_dyn.h>
#include <rte_random.h>
#pragma pop_macro("NS_PER_S")
