/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/diagnosis.h"

/*
 * A matrix has a few dozen packets and two large probes on each path, and repeats some ports' pairs
 * but not others'. This takes back what a diagnosis says that so little cannot prove.
 */
void matrix_doubt_faults(const struct evidence *evidence, struct diagnosis *diagnosis);
