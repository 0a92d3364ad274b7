/* SPDX-License-Identifier: BSD-3-Clause */
#include "probe/ledger.h"

#include "base/util.h"

/* A tick is 100 ms, unless the session is hasty. The first wait begins after the timeout. */
#define REQUEST_TICKS 4
#define REPLY_TICKS 4
#define GIVE_UP_TICKS 50
#define SEARCH_STEPS_MAX 16

static struct overdue *
entry_at(struct ledger *ledger, uint32_t place)
{
	return &ledger->entries[place % LEDGER_ENTRIES];
}

static uint16_t
ticks_since(const struct ledger *ledger, uint16_t tick)
{
	return ledger->tick - tick;
}

static bool
is_whole(const struct overdue *entry)
{
	return (entry->arrived[FORWARD] & entry->arrived[BACKWARD]) == ALL_PARTS;
}

static bool
needs_receipt(const struct overdue *entry)
{
	return !entry->told && !is_whole(entry);
}

void
ledger_enter(struct ledger *ledger, const struct overdue *overdue)
{
	struct overdue *entry = entry_at(ledger, ledger->end++);

	*entry = *overdue;
	entry->entered_tick = ledger->tick;
}

/* The place of the first entry with this number or a later one. */
static uint32_t
place_of(struct ledger *ledger, uint32_t number)
{
	uint32_t low = 0, high = ledger_count(ledger);

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (precedes(entry_at(ledger, ledger->first + middle)->number, number))
			low = middle + 1;
		else
			high = middle;
	}
	return ledger->first + low;
}

bool
ledger_take_reply(struct ledger *ledger, uint32_t number, const struct probe *reply,
		  const struct stamp *stamp)
{
	uint32_t place = place_of(ledger, number);
	struct overdue *entry = entry_at(ledger, place);
	unsigned int part = 1U << reply->part;

	if (place == ledger->end || entry->number != number || (entry->arrived[BACKWARD] & part))
		return false;
	entry->arrived[BACKWARD] |= part;
	/* A receipt that knew nothing of this reply had overtaken the request. */
	entry->told &= (entry->left[BACKWARD] & part) != 0;
	if (reply->part == PART_SECOND) {
		entry->rx_ns[BACKWARD] = stamp->ns;
		entry->rx_source[BACKWARD] = stamp->source;
	} else if (reply->part == PART_THIRD) {
		entry->arrived[FORWARD] |= reply->arrived;
		entry->rx_ns[FORWARD] = reply->rx[PART_SECOND].ns;
		entry->rx_source[FORWARD] = reply->rx[PART_SECOND].source;
		entry->tx_ns[BACKWARD] = reply->tx[PART_SECOND].ns;
		entry->tx_source[BACKWARD] = reply->tx[PART_SECOND].source;
	}
	return true;
}

void
ledger_take_fates(struct ledger *ledger, uint32_t first_number, const uint8_t *fates,
		  unsigned int count)
{
	for (uint32_t place = place_of(ledger, first_number); place != ledger->end; place++) {
		struct overdue *entry = entry_at(ledger, place);
		uint32_t index = entry->number - first_number;

		if (index >= count)
			return;

		uint8_t replied = fates[index] >> FATE_REPLIED_SHIFT & ALL_PARTS;

		if ((fates[index] & FATE_UNKNOWN) || (entry->arrived[BACKWARD] & ~replied))
			continue;
		entry->arrived[FORWARD] |= fates[index] & FATE_ARRIVED;
		if (!entry->told || (replied & ~entry->left[BACKWARD]))
			entry->told_tick = ledger->tick;
		entry->left[BACKWARD] |= replied;
		entry->told = true;
	}
}

/* At a fast cadence, the waits end when `quarters` of either end's memory are used up. */
static bool
is_pressed(struct ledger *ledger, uint32_t place, uint32_t newest, unsigned int quarters)
{
	return ledger->end - place > quarters * (LEDGER_ENTRIES / 4) ||
	       newest - entry_at(ledger, place)->number > quarters * (FATES_REMEMBERED / 4);
}

/* Several questions can be under way, so each takes the entries after those of the last. */
uint16_t
ledger_ask_in_probe(struct ledger *ledger, uint32_t number)
{
	for (int step = 0; step < SEARCH_STEPS_MAX; step++, ledger->next_asked++) {
		if (ledger->next_asked - ledger->first >= ledger_count(ledger))
			ledger->next_asked = ledger->first;

		uint32_t place = ledger->next_asked;
		const struct overdue *entry = entry_at(ledger, place);

		if (ticks_since(ledger, entry->entered_tick) < REQUEST_TICKS &&
		    !is_pressed(ledger, place, number, 2)) {
			ledger->next_asked = ledger->first;
			return 0;
		}
		if (needs_receipt(entry) && number - entry->number < FATES_REMEMBERED) {
			ledger->next_asked = place_of(ledger, entry->number + FATES_PER_PROBE);
			return number - entry->number;
		}
	}
	return 0;
}

unsigned int
ledger_ask_in_message(struct ledger *ledger, uint32_t *first_number)
{
	unsigned int count = 0;

	for (uint32_t place = ledger->first; place != ledger->end; place++) {
		const struct overdue *entry = entry_at(ledger, place);

		if (ticks_since(ledger, entry->entered_tick) < REQUEST_TICKS + (count == 0) ||
		    (count > 0 && entry->number - *first_number >= FATES_PER_RECEIPT))
			break;
		if (!needs_receipt(entry))
			continue;
		if (count == 0)
			*first_number = entry->number;
		count = entry->number - *first_number + 1;
	}
	return count;
}

bool
ledger_settle(struct ledger *ledger, uint32_t newest, bool forced, struct exchange *outcome)
{
	const struct overdue *entry = entry_at(ledger, ledger->first);
	bool waited = entry->told && (ticks_since(ledger, entry->told_tick) >= REPLY_TICKS ||
				      is_pressed(ledger, ledger->first, newest, 3));
	bool hopeless =
		!entry->told && (ticks_since(ledger, entry->entered_tick) >= GIVE_UP_TICKS ||
				 newest - entry->number > FATES_REMEMBERED);

	if (ledger_count(ledger) == 0 || !(is_whole(entry) || waited || hopeless || forced))
		return false;
	*outcome = (struct exchange){.sent_ns = entry->sent_ns,
				     .seq = entry->number,
				     .path = entry->path,
				     .stage = EXCHANGE_SETTLED,
				     .completed = is_whole(entry),
				     .unconfirmed = !is_whole(entry) && !waited};
	for (enum direction way = 0; way < DIRECTIONS; way++) {
		uint32_t missing = __builtin_popcount(entry->left[way] & ~entry->arrived[way]);

		/* A port cannot tell whose packets it dropped, nor a verbs port how many. */
		if (waited && ledger->overflowed[way] != entry->overflowed[way])
			outcome->dropped[way] = missing;
		else if (waited)
			outcome->lost[way] = missing;
		outcome->uncounted[way] =
			outcome->unconfirmed ? PARTS
					     : PARTS - __builtin_popcount(entry->arrived[way]) -
						       outcome->lost[way];
		if (outcome->completed && !entry->timed)
			outcome->passages[way][PART_SECOND] = (struct passage){
				{.ns = entry->tx_ns[way], .source = entry->tx_source[way]},
				{.ns = entry->rx_ns[way], .source = entry->rx_source[way]}};
	}
	ledger->first++;
	return true;
}
