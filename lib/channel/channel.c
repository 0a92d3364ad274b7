/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/channel.h"

#include <string.h>
#include <zmq.h>

#include "base/map.h"
#include "base/nanotime.h"
#include "base/node_name.h"
#include "channel/contact.h"
#include "channel/control_frame.h"
#include "channel/curve_socket.h"
#include "fleet/random_id.h"

#define HEARD_FOR_NS (30 * NS_PER_S)
#define FAREWELL_NS (200 * NS_PER_MS)
#define CALL_PATIENCE_NS (200 * NS_PER_MS)
/* Contacts for nodes outside the table. Further ones are heard, but the way back is not kept. */
#define OUTSIDERS_MAX 16384
/* So that a flood of junk cannot hold the caller of channel_receive(). */
#define READS_MAX 64

const char *const channel_counter_names[CHANNEL_COUNTERS] = {
	"sent",      "sent_bytes", "received",       "received_bytes", "unsent",      "malformed",
	"oversized", "stranger",   "other_protocol", "wrong_key",      "turned_away",
};

struct channel {
	const struct members *members;
	uint64_t id; /* by which it knows its own messages to an address */
	struct dialer dialer;
	struct listener listener;
	struct source lookups;
	LIST_HEAD(, contact) contacts;
	GHashTable *contacts_by_name; /* as the table spells it */
	unsigned int outsiders;
	GQueue to_self; /* of json_t */
	uint64_t counts[CHANNEL_COUNTERS];
};

/* NULL if it is not in the table. */
static const struct member *
member_of(const struct channel *channel, const char *name)
{
	uint32_t number = members_find(channel->members, name);

	return number != MEMBER_NONE ? &channel->members->list[number] : NULL;
}

static void
forget(struct channel *channel, struct contact *contact)
{
	LIST_REMOVE(contact, entry);
	g_hash_table_remove(channel->contacts_by_name, contact->name);
	contact_destroy(&channel->dialer, contact);
}

static struct contact *
rename_contact(struct channel *channel, struct contact *contact, const char *name)
{
	validator_withdraw(&channel->dialer.validator, contact->name);
	g_hash_table_remove(channel->contacts_by_name, contact->name);
	g_free(contact->name);
	contact->name = g_strdup(name);
	g_hash_table_insert(channel->contacts_by_name, g_strdup(name), contact);
	return contact;
}

/* NULL if there is none yet. `member` is the table's entry for the name, if it has one. */
static struct contact *
find_contact(struct channel *channel, const char *name, const struct member *member)
{
	struct contact *contact =
		g_hash_table_lookup(channel->contacts_by_name, member ? member->name : name);

	if (contact != NULL || member == NULL)
		return contact;

	/* The table may have given the node its domain since we met it. */
	g_autofree char *short_name = g_strndup(member->name, short_name_length(member->name));

	contact = g_hash_table_lookup(channel->contacts_by_name, short_name);
	if (contact == NULL || member_of(channel, short_name) != member)
		return NULL;
	return rename_contact(channel, contact, member->name);
}

static struct contact *
add_contact(struct channel *channel, const char *name)
{
	struct contact *contact = contact_create(name);

	g_hash_table_insert(channel->contacts_by_name, g_strdup(name), contact);
	LIST_INSERT_HEAD(&channel->contacts, contact, entry);
	return contact;
}

static struct contact *
contact_of(struct channel *channel, const struct member *member)
{
	return find_contact(channel, member->name, member) ?: add_contact(channel, member->name);
}

int
channel_open(const struct members *members, const char *self, const struct keyring *keys,
	     int folder_fd, struct channel **opened, struct error *err)
{
	struct channel *channel = g_new0(struct channel, 1);
	struct dialer *dialer = &channel->dialer;
	int rc;

	channel->members = members;
	channel->contacts_by_name = name_map_create(NULL);
	channel->lookups.kind = SOURCE_RESOLVER;
	channel->id = random_id();
	*dialer = (struct dialer){zmq_ctx_new(), *keys, resolver_open()};
	channel->listener = (struct listener){dialer->context, &dialer->sockets};
	validator_init(&dialer->validator, members, self);
	zmq_ctx_set(dialer->context, ZMQ_MAX_SOCKETS, 32768);
	if (!socket_set_open(&dialer->sockets) || dialer->resolver == NULL ||
	    !socket_set_include(&dialer->sockets, &channel->lookups, resolver_fd(dialer->resolver)))
		rc = error_set(err, EMFILE,
			       "cannot open the control sockets: raise the limit on open files");
	else
		rc = listener_open(&channel->listener, &member_of(channel, self)->address, keys,
				   folder_fd, err);
	if (rc < 0) {
		channel_close(channel);
		return rc;
	}
	gate_expect(channel->listener.gate, members->count);
	*opened = channel;
	return 0;
}

/*
 * When a connection closes, ZeroMQ drops what the end that called has yet to read. So an empty
 * frame follows our last message to each caller, who hangs up on reaching it.
 */
static void
take_leave(struct channel *channel)
{
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + FAREWELL_NS;
	unsigned int staying;

	if (LIST_EMPTY(&channel->contacts))
		return;
	staying = gate_callers(channel->listener.gate);
	for (struct contact *next, *each = LIST_FIRST(&channel->contacts); each; each = next) {
		next = LIST_NEXT(each, entry);
		if (return_path_send(&channel->dialer.sockets, &each->return_path,
				     (struct blob){0}))
			staying -= staying > 0;
		forget(channel, each);
	}
	while (gate_callers(channel->listener.gate) > staying &&
	       clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		g_usleep(1000);
}

void
channel_close(struct channel *channel)
{
	if (channel == NULL)
		return;
	take_leave(channel);
	g_hash_table_destroy(channel->contacts_by_name);
	listener_close_sockets(&channel->listener);
	zmq_ctx_term(channel->dialer.context);
	gate_close(channel->listener.gate);
	resolver_close(channel->dialer.resolver);
	socket_set_close(&channel->dialer.sockets);
	while (!g_queue_is_empty(&channel->to_self))
		json_decref(g_queue_pop_head(&channel->to_self));
	validator_free(&channel->dialer.validator);
	explicit_bzero(&channel->dialer.keys, sizeof(channel->dialer.keys));
	g_free(channel);
}

int
channel_set_keys(struct channel *channel, const struct keyring *keys, struct error *err)
{
	struct keyring before;
	struct contact *contact;
	int rc;

	/* That decided where it listens. */
	if (keys->keyless != channel->dialer.keys.keyless)
		return error_set(err, EINVAL, "%s --key-file needs a restart",
				 keys->keyless ? "going without a" : "a first");
	rc = listener_set_keys(&channel->listener, keys, err);
	if (rc < 0)
		return rc;
	before = channel->dialer.keys;
	channel->dialer.keys = *keys;
	LIST_FOREACH(contact, &channel->contacts, entry)
		contact_follow_keys(&channel->dialer, contact, member_of(channel, contact->name),
				    &before);
	explicit_bzero(&before, sizeof(before));
	return 0;
}

int
channel_fd(const struct channel *channel)
{
	return channel->dialer.sockets.fd;
}

bool
channel_send(struct channel *channel, const char *to, json_t *message)
{
	const char *self = channel->dialer.validator.self;
	const struct member *member;
	struct contact *contact;
	bool sent;

	json_object_set_new(message, "from", json_string(self));
	json_object_set_new(message, "protocol", json_integer(CONTROL_PROTOCOL));
	if (validator_is_self(&channel->dialer.validator, to)) {
		socket_set_wake(&channel->dialer.sockets);
		g_queue_push_tail(&channel->to_self, message);
		return true;
	}

	member = member_of(channel, to);
	contact = member != NULL ? contact_of(channel, member) : find_contact(channel, to, NULL);
	if (member != NULL && member->unnamed) {
		json_object_del(message, "to");
		json_object_set_new(message, "channel", id_to_json(channel->id));
	} else {
		json_object_set_new(message, "to", json_string(to));
	}

	g_autoptr(GBytes) encoded = contact != NULL ? control_frame_encode(message) : NULL;
	struct blob frame = blob_of(encoded);

	sent = encoded != NULL && frame.bytes <= CONTROL_MESSAGE_BYTES_MAX &&
	       contact_send(&channel->dialer, contact, member, frame);
	channel->counts[sent ? CHANNEL_SENT : CHANNEL_UNSENT]++;
	channel->counts[CHANNEL_SENT_BYTES] += sent ? frame.bytes : 0;
	json_decref(message);
	return sent;
}

/* Where a message came from. */
struct origin {
	struct source *source;
	struct contact *called;  /* if by a call of ours */
	struct return_path path; /* if not */
};

/* Answers a message for another node or in another protocol, by the way that it came. */
static void
refuse(struct channel *channel, struct origin *origin, const struct envelope *refused)
{
	json_auto_t *refusal =
		envelope_to_json(&(struct envelope){.type = "refusal",
						    .from = channel->dialer.validator.self,
						    .protocol = CONTROL_PROTOCOL,
						    .meant_for = refused->to,
						    .has_serial = refused->has_serial,
						    .serial = refused->serial});
	g_autoptr(GBytes) encoded = control_frame_encode(refusal);
	struct blob frame = blob_of(encoded);

	if (encoded != NULL && origin->called != NULL)
		zmq_send(origin->source->socket, frame.start, frame.bytes, ZMQ_DONTWAIT);
	else if (encoded != NULL)
		return_path_send(&channel->dialer.sockets, &origin->path, frame);
}

/* Returns a message for whoever awaits an answer to the refused one, or NULL if nobody does. */
static json_t *
take_refusal(struct channel *channel, const struct origin *origin, struct envelope *refusal)
{
	const struct member *member =
		member_of(channel, refusal->meant_for
					   ?: origin->called ? origin->called->name
							     : NULL);
	bool valid = member != NULL &&
		     validator_take_refusal(&channel->dialer.validator, member, refusal);

	channel->counts[valid ? CHANNEL_RECEIVED : CHANNEL_MALFORMED]++;
	if (!valid)
		return NULL;
	contact_refused(&channel->dialer, contact_of(channel, member));
	/* The daemon at that address calls itself something else. */
	refusal->from = member->name;
	return refusal->has_serial ? envelope_to_json(refusal) : NULL;
}

/* Notes the way to a message's sender, and whether it answers for a mere address. */
static void
meet(struct channel *channel, const struct origin *origin, const char *from, json_t *message)
{
	const struct member *member = member_of(channel, from);
	struct contact *contact = find_contact(channel, from, member), *called = origin->called;
	const char *name = member != NULL ? member->name : from;

	json_object_del(message, "called_as");
	if (called != NULL && !is_node_name(called->name)) {
		json_object_set_new(message, "called_as", json_string(called->name));
		contact_heard(&channel->dialer, called, origin->source, NULL);
		if (contact == NULL || !contact_is_connected(contact)) {
			if (contact != NULL)
				forget(channel, contact);
			contact = rename_contact(channel, called, name);
			endpoint_set(&contact->table_address, NULL, 0);
		}
	} else if (contact == NULL && (member != NULL || channel->outsiders < OUTSIDERS_MAX)) {
		channel->outsiders += member == NULL;
		contact = add_contact(channel, name);
	}
	if (contact != NULL)
		contact_heard(&channel->dialer, contact, origin->source, &origin->path);
}

/* What there is to pass on, or NULL. The message may be NULL. */
static json_t *
admit(struct channel *channel, struct origin *origin, json_t *message)
{
	enum channel_counter verdict = CHANNEL_MALFORMED;
	struct envelope envelope;

	if (envelope_read(message, &envelope)) {
		if (g_strcmp0(envelope.type, "refusal") == 0)
			return take_refusal(channel, origin, &envelope);
		/* The address of an unnamed member has turned out to be ours. */
		if (envelope.channel_id == channel->id)
			return NULL;
		verdict = validator_check(&channel->dialer.validator, &envelope);
	}
	channel->counts[verdict]++;
	if (verdict == CHANNEL_STRANGER || verdict == CHANNEL_OTHER_PROTOCOL)
		refuse(channel, origin, &envelope);
	if (verdict != CHANNEL_RECEIVED)
		return NULL;
	meet(channel, origin, envelope.from, message);
	return json_incref(message);
}

/* False if the socket is empty. Otherwise *message is set, unless it was dropped. */
static bool
read_message(struct channel *channel, struct source *source, json_t **message)
{
	struct origin origin = {source, source->owner};
	bool whole = true;
	zmq_msg_t part;

	zmq_msg_init(&part);
	if ((source->kind == SOURCE_ROUTER && !return_path_read(source, &origin.path)) ||
	    zmq_msg_recv(&part, source->socket, ZMQ_DONTWAIT) < 0)
		return false;
	while (zmq_msg_more(&part) && zmq_msg_recv(&part, source->socket, ZMQ_DONTWAIT) >= 0)
		whole = false;

	struct blob frame = {zmq_msg_data(&part), zmq_msg_size(&part)};

	channel->counts[CHANNEL_RECEIVED_BYTES] += frame.bytes;
	if (frame.bytes > CONTROL_MESSAGE_BYTES_MAX) {
		channel->counts[CHANNEL_OVERSIZED]++;
	} else if (frame.bytes == 0 && origin.called != NULL) {
		contact_hang_up(&channel->dialer, origin.called); /* see take_leave() */
	} else {
		json_auto_t *decoded = whole ? control_frame_decode(frame) : NULL;

		*message = admit(channel, &origin, decoded);
	}
	zmq_msg_close(&part);
	return source->socket != NULL;
}

/* False if the source has no more. */
static bool
read_source(struct channel *channel, struct source *source, json_t **message)
{
	struct dialer *dialer = &channel->dialer;
	struct contact *contact = source->owner;

	switch (source->kind) {
	case SOURCE_RESOLVER:
		if (resolver_collect(dialer->resolver))
			LIST_FOREACH(contact, &channel->contacts, entry)
				if (!contact_is_connected(contact))
					contact_follow_resolver(dialer, contact,
								member_of(channel, contact->name));
		return false;
	case SOURCE_GATEKEEPER:
		return curve_admit(source->socket);
	case SOURCE_WATCHER:
		return contact_read_handshake(dialer, contact, member_of(channel, contact->name));
	default:
		return read_message(channel, source, message);
	}
}

json_t *
channel_receive(struct channel *channel)
{
	struct socket_set *sockets = &channel->dialer.sockets;
	json_t *message = g_queue_pop_head(&channel->to_self);

	if (message == NULL)
		socket_set_collect(sockets);
	for (int reads = 0; message == NULL && reads < READS_MAX; reads++) {
		struct source *source = socket_set_next(sockets);

		if (source == NULL)
			break;
		if (read_source(channel, source, &message))
			socket_set_put_back(sockets, source);
	}
	socket_set_settle(sockets, !g_queue_is_empty(&channel->to_self));
	return message;
}

void
channel_expect_call(struct channel *channel, const char *from)
{
	const struct member *member = member_of(channel, from);

	if (member != NULL)
		contact_of(channel, member)->call_after_ns =
			clock_ns(CLOCK_MONOTONIC) + CALL_PATIENCE_NS;
}

bool
channel_has_heard(const struct channel *channel, const char *name)
{
	const struct member *member = member_of(channel, name);
	const struct contact *contact = g_hash_table_lookup(channel->contacts_by_name,
							    member != NULL ? member->name : name);

	return contact != NULL && contact->heard_ns != 0 &&
	       clock_ns(CLOCK_MONOTONIC) - contact->heard_ns < HEARD_FOR_NS;
}

void
channel_tidy(struct channel *channel)
{
	unsigned int count = g_hash_table_size(channel->contacts_by_name);
	struct dialer *dialer = &channel->dialer;

	validator_age(&dialer->validator);
	channel->outsiders = 0;
	for (struct contact *next, *each = LIST_FIRST(&channel->contacts); each; each = next) {
		const struct member *member = member_of(channel, each->name);

		next = LIST_NEXT(each, entry);
		if (contact_tidy(dialer, each, member, count))
			channel->outsiders += member == NULL;
		else
			forget(channel, each);
	}
	dialer->short_of_descriptors = dialer->crowded = false;
	gate_expect(channel->listener.gate, channel->members->count);
}

void
channel_count_malformed(struct channel *channel)
{
	channel->counts[CHANNEL_MALFORMED]++;
}

uint64_t
channel_count(const struct channel *channel, enum channel_counter counter)
{
	if (counter == CHANNEL_WRONG_KEY)
		return gate_refused(channel->listener.gate);
	if (counter == CHANNEL_TURNED_AWAY)
		return gate_turned_away(channel->listener.gate);
	return channel->counts[counter];
}

const json_t *
channel_complaints(const struct channel *channel)
{
	return channel->dialer.validator.complaints;
}
