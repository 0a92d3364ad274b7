/* SPDX-License-Identifier: BSD-3-Clause */
#include "fake_verbs.h"

#include <arpa/inet.h>
#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fake_kernel.h"

#undef ibv_reg_mr

#define DEPTH 1024
#define PAIRS 16
#define HEADER_BYTES 40

struct fake_verbs fake_verbs;

struct entry {
	struct ibv_wc completion;
	uint64_t ticks;
};

struct queue {
	struct ibv_cq_ex cq;
	struct entry entries[DEPTH], current;
	unsigned int first, next;
	bool armed, polling;
};

struct pair {
	struct ibv_qp qp;
	uint32_t key, inline_bytes;
	unsigned int member;
	struct {
		uint64_t id;
		struct ibv_sge parts[2];
	} slots[DEPTH];
	unsigned int first, next;
};

struct handle {
	struct ibv_ah ah;
	struct ibv_ah_attr way;
};

struct channel {
	struct ibv_comp_channel channel;
	struct queue *queue;
};

struct user {
	struct verbs_context verbs;
	unsigned int events_taken, pairs_made;
};

static struct pair *pairs[PAIRS];
static unsigned int events;

/* ConnectX's counter, big-endian. */
static uint32_t clock_register[2];

static void *
make(size_t bytes)
{
	fake_verbs.objects++;
	return calloc(1, bytes);
}

static int
unmake(void *object)
{
	fake_verbs.objects--;
	free(object);
	return 0;
}

static void *
refuse(int code)
{
	errno = code;
	return NULL;
}

uint64_t
fake_verbs_ticks_at(int64_t raw_ns)
{
	unsigned __int128 ns = fake_clock_at(&fake_verbs.clock, raw_ns);

	return (uint64_t)(ns * fake_verbs.abilities.hca_core_clock / 1000000) &
	       fake_verbs.abilities.completion_timestamp_mask;
}

static void
complete(struct ibv_cq *cq, struct ibv_wc completion, int64_t raw_ns)
{
	struct queue *queue = (struct queue *)cq;

	assert(queue->next - queue->first < (unsigned int)cq->cqe);
	queue->entries[queue->next++ % DEPTH] = (struct entry){
		completion, fake_verbs.garbled_stamps ? 1234 : fake_verbs_ticks_at(raw_ns)};
	if (queue->armed)
		eventfd_write(cq->channel->fd, 1);
	queue->armed = false;
}

static int
next_poll(struct ibv_cq_ex *cq)
{
	struct queue *queue = (struct queue *)cq;

	if (queue->first == queue->next)
		return ENOENT;
	queue->current = queue->entries[queue->first++ % DEPTH];
	cq->status = queue->current.completion.status;
	cq->wr_id = queue->current.completion.wr_id;
	return 0;
}

static int
start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	struct queue *queue = (struct queue *)cq;

	assert(!queue->polling && attr->comp_mask == 0);
	queue->polling = next_poll(cq) == 0;
	return queue->polling ? 0 : ENOENT;
}

static void
end_poll(struct ibv_cq_ex *cq)
{
	assert(((struct queue *)cq)->polling);
	((struct queue *)cq)->polling = false;
}

static uint32_t
read_bytes(struct ibv_cq_ex *cq)
{
	return ((struct queue *)cq)->current.completion.byte_len;
}

static uint64_t
read_ticks(struct ibv_cq_ex *cq)
{
	return ((struct queue *)cq)->current.ticks;
}

static int
poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
	int count = 0;

	while (count < room && next_poll((struct ibv_cq_ex *)cq) == 0)
		completions[count++] = ((struct queue *)cq)->current.completion;
	return count;
}

static int
notify(struct ibv_cq *cq, int solicited_only)
{
	((struct queue *)cq)->armed = !solicited_only;
	return 0;
}

struct ibv_cq *
ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context UNUSED,
	      struct ibv_comp_channel *channel, int comp_vector UNUSED)
{
	if (channel != NULL && fake_verbs.no_interrupts)
		return refuse(EOPNOTSUPP);

	struct queue *queue = make(sizeof(*queue));

	queue->cq = (struct ibv_cq_ex){context,
				       channel,
				       .cqe = cqe,
				       .start_poll = start_poll,
				       .next_poll = next_poll,
				       .end_poll = end_poll};
	if (channel != NULL)
		((struct channel *)channel)->queue = queue;
	return (struct ibv_cq *)queue;
}

/* A reader that was not asked for stays unset. */
static struct ibv_cq_ex *
create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	bool stamped = attr->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;

	assert(!(attr->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK));
	if (fake_verbs.no_extended_queues ||
	    (stamped && fake_verbs.abilities.completion_timestamp_mask == 0))
		return refuse(EOPNOTSUPP);

	struct ibv_cq_ex *cq = (void *)ibv_create_cq(context, attr->cqe, NULL, attr->channel, 0);

	cq->read_byte_len = attr->wc_flags & IBV_WC_EX_WITH_BYTE_LEN ? read_bytes : NULL;
	cq->read_completion_ts = stamped ? read_ticks : NULL;
	return cq;
}

static int
post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused UNUSED)
{
	struct pair *pair = (struct pair *)qp;

	assert(qp->state != IBV_QPS_RESET && pair->next - pair->first < DEPTH);
	pair->slots[pair->next % DEPTH].id = request->wr_id;
	memcpy(pair->slots[pair->next++ % DEPTH].parts, request->sg_list,
	       request->num_sge * sizeof(struct ibv_sge));
	return 0;
}

static void
deliver(struct pair *to, const struct ibv_sge *payload, int64_t arrived_ns)
{
	const struct ibv_sge *parts = to->slots[to->first % DEPTH].parts;
	struct ibv_wc done = {to->slots[to->first++ % DEPTH].id,
			      .byte_len = HEADER_BYTES + payload->length};
	uint32_t head_bytes = MIN(payload->length, parts[0].length - HEADER_BYTES);

	assert(done.byte_len <= parts[0].length + parts[1].length);
	/* An IPv4 header takes the last 20 bytes. */
	memset((char *)parts[0].addr, 0, HEADER_BYTES);
	((char *)parts[0].addr)[fake_verbs.last_way.grh.dgid.raw[10] == 0xff ? 28 : 7] =
		(char)(fake_verbs.last_way.grh.hop_limit - fake_verbs.routers);
	memcpy((char *)parts[0].addr + HEADER_BYTES, (char *)payload->addr, head_bytes);
	memcpy((char *)parts[1].addr, (char *)payload->addr + head_bytes,
	       payload->length - head_bytes);
	complete(to->qp.recv_cq, done, arrived_ns);
}

static int
post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused UNUSED)
{
	struct truth *truth = fake_truth(*(uint64_t *)request->sg_list->addr);
	struct pair *to = pairs[request->wr.ud.remote_qpn % PAIRS];
	struct ibv_wc done = {request->wr_id,
			      .status = fake_verbs.sends_fail ? IBV_WC_LOC_QP_OP_ERR : 0};

	assert(qp->state == IBV_QPS_RTS && (request->send_flags & IBV_SEND_SIGNALED));
	assert(!(request->send_flags & IBV_SEND_INLINE) ||
	       request->sg_list->length <= ((struct pair *)qp)->inline_bytes);
	fake_verbs.last_send_flags = request->send_flags;
	fake_verbs.last_member = ((struct pair *)qp)->member;
	fake_verbs.last_way = ((struct handle *)request->wr.ud.ah)->way;
	truth->left_ns = fake_spend(700);
	truth->arrived_ns = fake_spend(1000);
	truth->nic_left_ns = fake_clock_at(&fake_verbs.clock, truth->left_ns);
	truth->nic_arrived_ns = fake_clock_at(&fake_verbs.clock, truth->arrived_ns);
	if (to != NULL && to->key == request->wr.ud.remote_qkey && to->first != to->next &&
	    fake_verbs.last_way.dlid == fake_verbs.link.lid)
		deliver(to, request->sg_list, truth->arrived_ns);
	fake_spend(fake_verbs.completion_late_ns);
	complete(qp->send_cq, done, truth->left_ns + fake_verbs.completion_late_ns);
	return 0;
}

static int
query_device(struct ibv_context *context UNUSED, const struct ibv_query_device_ex_input *in UNUSED,
	     struct ibv_device_attr_ex *abilities, size_t bytes UNUSED)
{
	*abilities = fake_verbs.abilities;
	return 0;
}

static int
query_port(struct ibv_context *context UNUSED, uint8_t number UNUSED, struct ibv_port_attr *link,
	   size_t bytes UNUSED)
{
	fake_verbs.port_queries++;
	*link = fake_verbs.link;
	return fake_verbs.query_errno;
}

static int
query_clock(struct ibv_context *context UNUSED, struct ibv_values_ex *values)
{
	values->raw_clock =
		(struct timespec){.tv_nsec = (long)fake_verbs_ticks_at(fake_spend(700))};
	fake_spend(300);
	fake_verbs.clock_queries++;
	return fake_verbs.no_clock_read || fake_verbs.hides_clock ? EOPNOTSUPP : 0;
}

/* Memory cannot tick, so the register is set as each reading of the host's clock returns. */
static void
set_register(int64_t raw_ns)
{
	uint64_t ticks = fake_verbs_ticks_at(raw_ns);

	clock_register[0] = htonl(ticks >> 32);
	clock_register[1] = htonl(ticks);
}

int
mlx5dv_query_device(struct ibv_context *ctx_in UNUSED, struct mlx5dv_context *attrs_out)
{
	uint64_t known = MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS |
			 (fake_verbs.hides_clock ? 0 : MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK);

	if (!fake_verbs.is_mlx5)
		return EOPNOTSUPP;
	attrs_out->comp_mask &= known;
	attrs_out->flags = fake_verbs.real_time ? MLX5DV_CONTEXT_FLAGS_REAL_TIME_TS : 0;
	attrs_out->num_lag_ports = fake_verbs.bond_members;
	if (attrs_out->comp_mask & MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK) {
		attrs_out->hca_core_clock = clock_register;
		fake_kernel.on_raw_read = set_register;
	}
	return 0;
}

int
mlx5dv_get_clock_info(struct ibv_context *context UNUSED, struct mlx5dv_clock_info *clock_info)
{
	*clock_info = fake_verbs.scale;
	return 0;
}

void
fake_verbs_announce(void)
{
	events++;
}

int
ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	struct user *user = (struct user *)verbs_get_ctx(context);

	assert(fcntl(context->async_fd, F_GETFL) & O_NONBLOCK);
	errno = EAGAIN;
	if (user->events_taken == events)
		return -1;
	user->events_taken++;
	*event = (struct ibv_async_event){.event_type = IBV_EVENT_PORT_ACTIVE};
	return 0;
}

void
ibv_ack_async_event(struct ibv_async_event *event UNUSED)
{
}

struct ibv_device **
ibv_get_device_list(int *num_devices UNUSED)
{
	static struct ibv_device device = {.name = "fake0"}, *list[] = {&device, NULL};

	snprintf(device.ibdev_path, sizeof(device.ibdev_path), "%s",
		 fake_verbs.sysfs_folder ?: "/nonexistent");
	return list;
}

void
ibv_free_device_list(struct ibv_device **list UNUSED)
{
}

struct ibv_context *
ibv_open_device(struct ibv_device *device)
{
	if (fake_verbs.open_errno != 0)
		return refuse(fake_verbs.open_errno);

	struct verbs_context *verbs = make(sizeof(struct user));

	*verbs = (struct verbs_context){
		.query_port = query_port,
		.query_rt_values = query_clock,
		.create_cq_ex = create_cq_ex,
		.query_device_ex = query_device,
		.sz = sizeof(*verbs),
		.context.device = device,
		.context.async_fd = eventfd(0, 0),
		.context.abi_compat = __VERBS_ABI_IS_EXTENDED,
		.context.ops = {.poll_cq = poll_cq,
				.req_notify_cq = notify,
				.post_send = post_send,
				.post_recv = post_recv},
	};
	return &verbs->context;
}

int
ibv_close_device(struct ibv_context *context)
{
	close(context->async_fd);
	return unmake(verbs_get_ctx(context));
}

int
_ibv_query_gid_ex(struct ibv_context *context UNUSED, uint32_t port_num UNUSED, uint32_t gid_index,
		  struct ibv_gid_entry *entry, uint32_t flags UNUSED, size_t entry_size UNUSED)
{
	if (gid_index >= FAKE_GIDS)
		return EINVAL;
	*entry = fake_verbs.gids[gid_index];
	entry->gid_index = gid_index;
	return entry->port_num != 0 ? 0 : ENODATA;
}

int
ibv_query_pkey(struct ibv_context *context UNUSED, uint8_t port_num UNUSED, int index, __be16 *pkey)
{
	*pkey = htons(fake_verbs.pkeys[index]);
	return 0;
}

int
ibv_get_pkey_index(struct ibv_context *context UNUSED, uint8_t port_num UNUSED, __be16 pkey)
{
	for (int i = 0; i < FAKE_PKEYS; i++)
		if (fake_verbs.pkeys[i] == ntohs(pkey))
			return i;
	return -1;
}

struct ibv_pd *
ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *domain = make(sizeof(*domain));

	domain->context = context;
	return domain;
}

struct ibv_mr *
ibv_reg_mr(struct ibv_pd *pd UNUSED, void *addr UNUSED, size_t length UNUSED, int access)
{
	assert(access == IBV_ACCESS_LOCAL_WRITE);
	return fake_verbs.register_errno ? refuse(fake_verbs.register_errno)
					 : make(sizeof(struct ibv_mr));
}

/* What the header calls instead in an unoptimised build. */
struct ibv_mr *
ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova UNUSED,
		 unsigned int access)
{
	return ibv_reg_mr(pd, addr, length, (int)access);
}

struct ibv_comp_channel *
ibv_create_comp_channel(struct ibv_context *context)
{
	struct channel *made = make(sizeof(*made));

	made->channel = (struct ibv_comp_channel){context, .fd = eventfd(0, EFD_SEMAPHORE)};
	return &made->channel;
}

int
ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	close(channel->fd);
	return unmake(channel);
}

int
ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context UNUSED)
{
	struct queue *queue = ((struct channel *)channel)->queue;

	if (eventfd_read(channel->fd, &(eventfd_t){0}) != 0)
		return -1;
	queue->cq.comp_events_completed--;
	*cq = (struct ibv_cq *)queue;
	return 0;
}

void
ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	cq->comp_events_completed += nevents;
}

int
ibv_destroy_cq(struct ibv_cq *cq)
{
	assert(cq->comp_events_completed == 0); /* the real one would wait for ever */
	return unmake(cq);
}

struct ibv_qp *
ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	static uint32_t serial;
	struct user *user = (struct user *)verbs_get_ctx(pd->context);

	if (qp_init_attr->cap.max_inline_data > fake_verbs.inline_bytes_max)
		return refuse(EINVAL);

	struct pair *pair = make(sizeof(*pair));

	pair->inline_bytes = qp_init_attr->cap.max_inline_data;
	pair->member = user->pairs_made++ % MAX(fake_verbs.bond_members, 1);
	pair->qp = (struct ibv_qp){pd->context, .send_cq = qp_init_attr->send_cq,
				   .recv_cq = qp_init_attr->recv_cq, .qp_num = 0x10100 + serial++};
	pairs[pair->qp.qp_num % PAIRS] = pair;
	return &pair->qp;
}

int
ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};

	if (attr->qp_state != qp->state + 1 || attr_mask != (IBV_QP_STATE | masks[attr->qp_state]))
		return EINVAL;
	qp->state = attr->qp_state;
	((struct pair *)qp)->key = attr->qkey;
	fake_verbs.pkey_index = attr->pkey_index;
	return attr->qkey >> 31 ? EPERM : 0;
}

int
ibv_destroy_qp(struct ibv_qp *qp)
{
	pairs[qp->qp_num % PAIRS] = NULL;
	return unmake(qp);
}

struct ibv_ah *
ibv_create_ah(struct ibv_pd *pd UNUSED, struct ibv_ah_attr *attr)
{
	bool hung =
		fake_verbs.peer_dead && (fake_verbs.hung_count++ == 0 || !fake_verbs.others_live);

	while (hung && fake_verbs.peer_dead)
		usleep(1000);
	if (hung)
		return refuse(ETIMEDOUT);
	if (fake_verbs.link.link_layer != IBV_LINK_LAYER_INFINIBAND && !attr->is_global)
		return refuse(EINVAL);

	struct handle *handle = make(sizeof(*handle));

	handle->way = *attr;
	return &handle->ah;
}

int
ibv_destroy_ah(struct ibv_ah *ah)
{
	return unmake(ah);
}

int
ibv_dereg_mr(struct ibv_mr *mr)
{
	return unmake(mr);
}

int
ibv_dealloc_pd(struct ibv_pd *pd)
{
	return unmake(pd);
}
