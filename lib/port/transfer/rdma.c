/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * RDMA writes over reliable connections. The region lies in a protection domain of its own, so only
 * these queue pairs reach it, and each of them is tied to one of the peer's. ibv_modify_qp(3) lists
 * the attributes that each change of state needs.
 */
#include <endian.h>
#include <glib.h>
#include <sodium.h>
#include <sys/mman.h>

#include "base/nanotime.h"
#include "port/transfer/carrier.h"
#include "port/verbs/device.h"

#define WRITE_BYTES 65536
#define DEPTH 128 /* with four streams, that is 0.7 ms of a 400 Gb/s link */
#define NAP_MIN_NS (20 * NS_PER_US)
#define NAP_MAX_NS (2 * NS_PER_MS)
#define STARVED_WEIGHT 4 /* a NIC that lacks work for a fifth of the time is held back */
#define PSN_END (1U << 24)
/* 4.096 us times 2 to this power: 1.07 s. With less, a deep queue has all writes sent twice. */
#define ACK_TIMEOUT 18
#define RETRIES 7

struct rdma_transfer {
	struct transfer transfer;
	struct verbs_device device;
	struct ibv_pd *domain;
	void *memory;
	struct ibv_mr *region;
	struct rdma_stream {
		struct ibv_cq *queue;
		struct ibv_qp *pair;
		uint64_t posted, completed;
		int64_t completed_ns,
			write_ns; /* when the last completed, and how long each took */
		int64_t nap_ns,
			starved_ns; /* the second: in naps that outlasted all posted writes */
	} streams[TRANSFER_STREAMS_MAX];
};

static struct rdma_transfer *
rdma_of(const struct transfer *transfer)
{
	return CONTAINER_OF(transfer, struct rdma_transfer, transfer);
}

/* Returns a positive errno. */
static int
create_pair(struct rdma_transfer *rdma, struct rdma_stream *stream, unsigned int access)
{
	struct ibv_qp_init_attr wanted = {.qp_type = IBV_QPT_RC, .sq_sig_all = 1};
	struct ibv_qp_attr state = {.qp_state = IBV_QPS_INIT,
				    .pkey_index = rdma->device.pkey_index,
				    .port_num = rdma->device.number,
				    .qp_access_flags = access};

	stream->queue = ibv_create_cq(rdma->device.context, DEPTH, NULL, NULL, 0);
	if (stream->queue == NULL)
		return errno;
	wanted.send_cq = wanted.recv_cq = stream->queue;
	wanted.cap = (struct ibv_qp_cap){
		.max_send_wr = DEPTH, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1};
	stream->pair = ibv_create_qp(rdma->domain, &wanted);
	if (stream->pair == NULL)
		return errno;
	return ibv_modify_qp(stream->pair, &state,
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static int
rdma_open(struct transfer *transfer, struct error *err)
{
	struct rdma_transfer *rdma = rdma_of(transfer);
	struct contact *own = &transfer->own;
	/* Remote writes need local ones too. Nobody may read, and nobody may write to a sender. */
	unsigned int access =
		transfer->settings.sends ? 0 : IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	int rc = verbs_device_open(&transfer->settings.spec, &rdma->device, err);

	if (rc < 0)
		return rc;
	if (rdma->device.kind == ADDRESS_EFA)
		return error_set(err, EOPNOTSUPP,
				 "EFA has no reliable connections; test the NIC as a udp port");
	rdma->memory =
		mmap(NULL, WRITE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (rdma->memory == MAP_FAILED ||
	    (rdma->domain = ibv_alloc_pd(rdma->device.context)) == NULL ||
	    (rdma->region = ibv_reg_mr(rdma->domain, rdma->memory, WRITE_BYTES, access)) == NULL)
		return error_errno(err, errno, "cannot register memory with %s (see `ulimit -l`)",
				   rdma->device.name);
	for (unsigned int i = 0; i < transfer->settings.streams; i++) {
		int code = create_pair(rdma, &rdma->streams[i], access & IBV_ACCESS_REMOTE_WRITE);

		if (code != 0)
			return error_errno(err, code, "%s gives no reliable queue pair",
					   rdma->device.name);
		own->queue_pairs[i] = htobe32(rdma->streams[i].pair->qp_num);
	}
	own->first_psn = htobe32(randombytes_uniform(PSN_END));
	own->mtu = htobe32(rdma->device.link.active_mtu);
	if (!transfer->settings.sends) {
		own->region_address = htobe64((uintptr_t)rdma->memory);
		own->region_key = htobe32(rdma->region->rkey);
	}
	return 0;
}

/* With no flow label, each queue pair gets a UDP source port, and so an ECMP path, of its own. */
static int
rdma_connect(struct stream *stream)
{
	const struct transfer *transfer = stream->transfer;
	const struct rdma_transfer *rdma = rdma_of(transfer);
	const struct contact *peer = &transfer->peer;
	struct ibv_qp *pair = rdma->streams[stream->number].pair;
	struct ibv_qp_attr state = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = verbs_device_way_to(&rdma->device, &transfer->settings.spec,
					       &peer->address),
		.path_mtu = MIN(be32toh(peer->mtu), be32toh(transfer->own.mtu)),
		.dest_qp_num = be32toh(peer->queue_pairs[stream->number]),
		.rq_psn = be32toh(peer->first_psn),
		.sq_psn = be32toh(transfer->own.first_psn),
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRIES,
	};
	int code = ibv_modify_qp(pair, &state,
				 IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					 IBV_QP_MIN_RNR_TIMER);

	state.qp_state = IBV_QPS_RTS;
	if (code == 0)
		code = ibv_modify_qp(pair, &state,
				     IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
					     IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
	return code == 0 ? 0
			 : error_errno(&stream->err, code, "cannot connect a queue pair of %s",
				       rdma->device.name);
}

/* The NIC takes writes by itself, so the end that receives has nothing to do but stay open. */
static int
rdma_pump(struct stream *stream)
{
	struct rdma_transfer *rdma = rdma_of(stream->transfer);
	struct rdma_stream *own = &rdma->streams[stream->number];
	const struct contact *peer = &stream->transfer->peer;
	struct ibv_sge part = {(uintptr_t)rdma->memory, WRITE_BYTES, rdma->region->lkey};
	struct ibv_send_wr *refused,
		write = {.sg_list = &part,
			 .num_sge = 1,
			 .opcode = IBV_WR_RDMA_WRITE,
			 .wr.rdma = {be64toh(peer->region_address), be32toh(peer->region_key)}};
	int64_t began_ns = clock_ns(CLOCK_MONOTONIC), now_ns;
	struct ibv_wc done[DEPTH];
	int count;

	if (!stream->transfer->settings.sends)
		return 1;
	for (; own->posted - own->completed < DEPTH; own->posted++) {
		int code = ibv_post_send(own->pair, &write, &refused);

		if (code != 0)
			return error_errno(&stream->err, code, "cannot post an RDMA write");
	}
	nanosleep(&(struct timespec){.tv_nsec = own->nap_ns}, NULL);
	count = ibv_poll_cq(own->queue, DEPTH, done);
	own->nap_ns = CLAMPED(count < DEPTH / 16 ? 2 * own->nap_ns : own->nap_ns / 2, NAP_MIN_NS,
			      NAP_MAX_NS);
	now_ns = clock_ns(CLOCK_MONOTONIC);
	if (count == DEPTH)
		own->starved_ns += now_ns - began_ns;
	own->completed_ns = own->completed_ns ?: began_ns;
	if (count > 0) {
		own->write_ns = (now_ns - own->completed_ns) / count;
		own->completed_ns = now_ns;
	}
	for (int i = 0; i < count; i++, own->completed++)
		if (done[i].status != IBV_WC_SUCCESS)
			return error_set(&stream->err, EIO, "an RDMA write failed: %s",
					 ibv_wc_status_str(done[i].status));
	return count >= 0 ? 0 : error_set(&stream->err, EIO, "the completion queue failed");
}

/* With a share of the write that is under way, which on a slow link is much of the whole. */
static uint64_t
rdma_count_delivered_bytes(const struct stream *stream)
{
	const struct rdma_stream *own = &rdma_of(stream->transfer)->streams[stream->number];
	int64_t since_ns = MIN(clock_ns(CLOCK_MONOTONIC) - own->completed_ns, own->write_ns);

	return own->completed * WRITE_BYTES + since_ns * WRITE_BYTES / MAX(own->write_ns, 1);
}

static int64_t
rdma_count_cpu_ns(const struct stream *stream)
{
	return STARVED_WEIGHT * rdma_of(stream->transfer)->streams[stream->number].starved_ns;
}

/* On a slow link, the writes that are still posted would go on for seconds. */
static void
rdma_hang_up(struct stream *stream)
{
	if (stream->transfer->settings.sends)
		g_clear_pointer(&rdma_of(stream->transfer)->streams[stream->number].pair,
				ibv_destroy_qp);
}

static void
rdma_close(struct transfer *transfer)
{
	struct rdma_transfer *rdma = rdma_of(transfer);

	for (unsigned int i = 0; i < TRANSFER_STREAMS_MAX; i++) {
		g_clear_pointer(&rdma->streams[i].pair, ibv_destroy_qp);
		g_clear_pointer(&rdma->streams[i].queue, ibv_destroy_cq);
	}
	g_clear_pointer(&rdma->region, ibv_dereg_mr);
	g_clear_pointer(&rdma->domain, ibv_dealloc_pd);
	if (rdma->memory != NULL && rdma->memory != MAP_FAILED)
		munmap(rdma->memory, WRITE_BYTES);
	verbs_device_close(&rdma->device);
}

const struct carrier rdma_carrier = {
	.bytes = sizeof(struct rdma_transfer),
	.open = rdma_open,
	.close = rdma_close,
	.connect = rdma_connect,
	.pump = rdma_pump,
	.count_delivered_bytes = rdma_count_delivered_bytes,
	.count_cpu_ns = rdma_count_cpu_ns,
	.hang_up = rdma_hang_up,
};
