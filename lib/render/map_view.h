/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* A `map` reply: for people, for Graphviz, as Slurm's topology.conf, and as labels of nodes. */
void map_print(FILE *out, const json_t *reply);
void map_print_dot(FILE *out, const json_t *reply);

/* These two warn of the hosts that they cannot place. */
void map_print_slurm(FILE *out, const json_t *reply);
void map_print_labels(FILE *out, const json_t *reply);

/* {NODE: "sonde/leaf=a sonde/spine=b"}, as the last prints them. Only `groups` is read. */
json_t *map_labels_by_node(const json_t *reply);
