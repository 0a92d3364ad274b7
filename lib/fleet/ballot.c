/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/ballot.h"

#include "base/nanotime.h"

#define STANCE(kind, member) FIELD_OF(#member, kind, struct stance, member)
#define BALLOT(kind, member) FIELD_OF(#member, kind, struct ballot, member)
#define OPTIONAL(member, fields)                                                                   \
	BALLOT(OBJECT, member), .table = (fields), KNOWN_IF(struct ballot, has_##member)

static const struct field stance_fields[] = {
	{STANCE(INTEGER, standing), .most = STANDING_RESIGNS},
	{STANCE(FLAG, confirmed)},
	{STANCE(FLAG, direct)},
	{STANCE(FLAG, fresh)},
	{STANCE(FLAG, provisional)},
	{STANCE(FLAG, leaving)},
	{STANCE(FLAG, stuck)},
	{STANCE(OBJECT, version), .table = electorate_version_fields},
	{STANCE(ID, stored_id)},
	{STANCE(COUNT, roster_epoch)},
	{0},
};

const struct field ballot_fields[] = {
	{BALLOT(OBJECT, sender), .table = claim_fields},
	{BALLOT(ID, boot_id)},
	{BALLOT(ID, run_id), .required = true},
	{BALLOT(COUNT, serial)},
	{BALLOT(INTEGER, sent_ns)},
	{BALLOT(ID, heard_run)},
	{BALLOT(INTEGER, echo_ns)},
	{BALLOT(OBJECT, stance), .table = stance_fields},
	{OPTIONAL(named, claim_fields)},
	{OPTIONAL(rival, claim_fields)},
	{BALLOT(FLAG, asks)},
	{BALLOT(FLAG, attends)},
	{BALLOT(FLAG, supports)},
	{BALLOT(INTEGER, loyal_for_ns), .most = 10 * NS_PER_S},
	{BALLOT(FLAG, invites)},
	{BALLOT(COUNT, history_ns)},
	{BALLOT(COUNT, active_count)},
	{BALLOT(FLAG, outranks)},
	{OPTIONAL(electorate, named_electorate_fields)},
	{OPTIONAL(page, roster_page_fields)},
	{0},
};

bool
ballot_is_valid(const struct ballot *ballot)
{
	bool valid = claim_is_valid(&ballot->sender) &&
		     (!ballot->has_named || claim_is_valid(&ballot->named)) &&
		     (!ballot->has_rival || claim_is_valid(&ballot->rival)) &&
		     (!ballot->has_electorate || named_electorate_is_valid(&ballot->electorate));

	for (size_t i = 0; i < ballot->page.row_count; i++)
		valid &= claim_is_valid(&ballot->page.rows[i].claim);
	return valid;
}
