/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

/* The ending of a noun, for a message. */
#define plural(count) ((count) == 1 ? "" : "s")
