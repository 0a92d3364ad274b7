/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/stored_fleet.h"

#include "base/vector.h"

struct stored_member {
	struct claim claim;
	enum member_state state;
	bool listed; /* by this node's source, now or before */
};

struct stored_fleet {
	struct named_electorate electorate;
	struct stored_member *members;
	size_t member_count;
};

static const struct field member_fields[] = {
	{TABLE_OF(claim_fields, struct stored_member, claim)},
	{FIELD_OF("state", CHOICE, struct stored_member, state), .choices = member_state_names},
	{FIELD_OF("listed", FLAG, struct stored_member, listed)},
	{0},
};

static const struct field fleet_fields[] = {
	{FIELD_OF("electorate", OBJECT, struct stored_fleet, electorate),
	 .table = named_electorate_fields, .required = true},
	{ARRAY_OF("members", member_fields, struct stored_fleet, members, member_count),
	 .most = MEMBERS_MAX},
	{0},
};

/* Most members are active where the source lists them, and that tells as much. */
static bool
is_worth_storing(const struct member *member)
{
	return member->state == MEMBER_ACTIVE ? !endpoints_equal(&member->address, &member->listed)
					      : member->state > MEMBER_ACTIVE;
}

GBytes *
stored_fleet_pack(const struct electorate *electorate, const struct members *members)
{
	struct stored_fleet fleet = {electorate_name(electorate, members)};
	GBytes *packed;

	FOR_EACH(member, members->list, members->count)
		if (is_worth_storing(member) ||
		    electorate_includes(electorate, member - members->list))
			*APPEND(fleet.members, fleet.member_count) = (struct stored_member){
				member_claim(member), member->state,
				member_is_expected(member) || member->delisted};
	packed = fields_pack(fleet_fields, &fleet);
	fields_free(fleet_fields, &fleet);
	return packed;
}

void
stored_fleet_restore(struct blob packed, struct election *election, struct plan *plan)
{
	struct members *members = &plan->members;
	struct stored_fleet fleet = {0};
	bool is_valid = fields_unpack(packed, fleet_fields, &fleet);

	for (size_t i = 0; is_valid && i < fleet.member_count; i++) {
		const struct stored_member *stored = &fleet.members[i];
		uint32_t number = plan_hear(plan, &stored->claim, false);

		if (number == MEMBER_NONE || number == plan->self)
			continue;

		struct member *member = &members->list[number];

		member->delisted = stored->listed && !member_is_expected(member);
		member->state = member->delisted ? MEMBER_UNKNOWN : stored->state;
	}
	if (is_valid)
		election_restore(election, &fleet.electorate);
	members->changes++;
	fields_free(fleet_fields, &fleet);
}

json_t *
stored_fleet_to_json(struct blob packed)
{
	struct stored_fleet fleet = {0};
	json_t *json = fields_unpack(packed, fleet_fields, &fleet)
			       ? fields_to_json(fleet_fields, &fleet)
			       : NULL;

	fields_free(fleet_fields, &fleet);
	return json;
}

GBytes *
stored_fleet_from_json(const json_t *json)
{
	struct stored_fleet fleet = {0};
	struct error err;
	bool is_valid = fields_read(json, fleet_fields, &fleet, &err) == 0 &&
			named_electorate_is_valid(&fleet.electorate);
	GBytes *packed;

	for (size_t i = 0; is_valid && i < fleet.member_count; i++)
		is_valid = claim_is_valid(&fleet.members[i].claim);
	packed = is_valid ? fields_pack(fleet_fields, &fleet) : NULL;
	fields_free(fleet_fields, &fleet);
	return packed;
}
