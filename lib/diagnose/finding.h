/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/lineup.h"

/* A fault of the fabric while a diagnosis may still join it with others, or find a better one. */

struct finding {
	struct place place; /* as place_site() gives it */
	enum measure measure;
	struct fault fault; /* its kind, directions, paths and counts so far */
	GArray *flows;      /* the bad ones that it explains */
	GArray *rivals;     /* other sites that would explain them as well */
	GArray *members;    /* the ports of a group */
	bool scattered;     /* it stands for paths whose routes are not known */
	bool shared;        /* its rivals are what other rails see of the same switch */
	bool absorbed;      /* by another */
};

struct findings {
	struct flows *flows;
	const struct layout *layout;
	struct finding *all;
	size_t count;
};

/*
 * The same for every way and part of one thing that can be at fault: a port, a cable, a switch. Its
 * direction is that of `place`, as the site sees it.
 */
struct place place_site(const struct layout *layout, struct place place);
int site_compare(const struct place *a, const struct place *b);

/* Pointers to the others are no longer good after it. */
struct finding *finding_add(struct findings *findings, struct place site, enum measure measure,
			    enum fault_kind kind);

/* The graver kind stands, with its own direction and counts. */
void finding_absorb(struct finding *whole, struct finding *part);

/* One cause is one finding: a cable that is bad both ways, or one that is both slow and lossy. */
void findings_join_by_site(struct findings *findings);

/* Gives its fault the names, addresses and 5-tuples that it needs in order to outlive the map. */
void finding_add_details(const struct layout *layout, struct finding *finding);

/* Makes faults of them, the gravest first, and files those. */
void findings_file(struct findings *findings);
void findings_free(struct findings *findings);

/* For an array of uint32_t. */
void numbers_sort_unique(GArray *numbers);
