/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/option.h"

/* One option's value, between JSON and its field. Private to option.c. */

int option_value_read(const struct field *def, json_t *value, void *field, struct error *err);

/* NULL if the field is unset. */
json_t *option_value_write(const struct field *def, const void *field);
