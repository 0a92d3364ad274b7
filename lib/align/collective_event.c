/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/collective_event.h"

#include <fnmatch.h>

#include "base/map.h"

#define NAME_KEY "Collective name"
/* In the "v" form of all-to-all, two ranks may have nothing for each other. gloo hides the form. */
#define ALL_WAIT_FOR_ALL                                                                           \
	"@(*all?(_)@(reduce|gather)*|*reduce?(_)scatter*|*barrier*|all?(_)to?(_)all)"

static uint64_t
size_digest_of(struct token args, const char *count_key, const char *type_key)
{
	struct token count = token_member(args, count_key), type = token_member(args, type_key);

	if (!count.start)
		return 0;
	return (keyed_digest(count.start, count.bytes) +
		(type.start ? 3 * keyed_digest(type.start, type.bytes) : 0)) |
	       1;
}

bool
collective_event_read(const struct trace_event *event, struct collective_event *found)
{
	struct token args = event->fields[EVENT_ARGS], category = event->fields[EVENT_CAT];
	struct token name = token_unquoted(event->fields[EVENT_NAME]), label = {0}, seq;

	/* That category repeats a CPU's annotation on the GPU's track. */
	if (!event->has_end || token_is(category, "\"gpu_user_annotation\""))
		return false;
	if (token_starts_with(name, "gloo:")) {
		*found = (struct collective_event){
			BACKEND_GLOO, name, .seq = -1,
			.size_digest = size_digest_of(args, "Input Dims", "Input type")};
		return true;
	}

	/* NCCL's events on the CPU only queue the kernel, and wait for nobody. */
	if (token_is(category, "\"cpu_op\""))
		return false;
	if (token_contains(args, NAME_KEY))
		label = token_member(args, NAME_KEY);
	if (!label.start) {
		if (!token_starts_with(name, "nccl") || !token_contains(name, "Kernel"))
			return false;
		name.bytes = strcspn(name.start, "(\"");
		*found = (struct collective_event){BACKEND_NCCL, name, true, .seq = -1};
		return true;
	}
	*found = (struct collective_event){
		.backend = BACKEND_NCCL,
		.name = token_unquoted(label),
		.group = token_unquoted(token_member(args, "Process Group Name")),
		.ranks = token_member(args, "Process Group Ranks"),
		.group_size = token_count(token_member(args, "Group size"), 0),
		.size_digest = size_digest_of(args, "In msg nelems", "dtype"),
	};
	seq = token_member(args, "Seq");
	if (!seq.start || !token_to_fixed(seq, 0, &found->seq, NULL) || found->seq < 0)
		found->seq = -1;
	return true;
}

bool
collective_waits_for_all(const char *name)
{
	return fnmatch(ALL_WAIT_FOR_ALL, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}
