/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Keeps the few collectives that cost most in `kept`, the worst first. Takes over `collective`. */
void stragglers_keep_costliest(json_t *kept, json_t *collective);

void stragglers_print(FILE *out, const json_t *summary, const json_t *costliest);
