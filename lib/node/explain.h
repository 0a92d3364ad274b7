/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

struct node;

/* Why the node has no reference or is kept out, and the remedy; or NULL. Free it with g_free(). */
char *node_explain(const struct node *node);

/* Why the source of members has given no list yet, for node_explain(); or NULL. It is copied. */
void node_set_source_trouble(struct node *node, const char *trouble);
