/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/fabric_file.h"

/* How the readers of the three formats fill in a fabric file. An error names no place. */

struct fabric_file *file_create(void);

/* Gives the index of the switch of this name, adding it if need be. */
int file_add_switch(struct fabric_file *file, const char *name, uint32_t *index, struct error *err);

/* "10.0.0.1" or "fd00::/64". Returns 0 for a text that does not look like one, and else 1. */
int file_add_address(struct fabric_file *file, const char *text, uint32_t owner, struct error *err);

/* Copies the texts. */
int file_add_port(struct fabric_file *file, const struct file_port *port, struct error *err);
int file_add_link(struct fabric_file *file, const struct file_link *link, struct error *err);

int file_read_list(struct fabric_file *file, struct input *input, struct error *err);
int file_read_ibnetdiscover(struct fabric_file *file, struct input *input, struct error *err);
int file_read_map(struct fabric_file *file, const json_t *map, struct error *err);

/* Calls `visit` with each line, and puts the file and line before an error's text. */
int file_read_lines(struct input *input, int (*visit)(char *line, void *context, struct error *err),
		    void *context, struct error *err);
