#include "steps.h"

#include <stdio.h>

#include "dialect_x.pb-c.h"

enum {
    LOCAL_TOPOLOGY_BYTES = 1000,
    GLOBAL_TOPOLOGY_BYTES = 100000,
    GLOO_ADDRESS_BYTES = 200,
    BARRIERS = 3,
    BARRIER_TIMEOUT_MS = 300000,
};

struct entry {
    char key[64];
    int owner;
    size_t len;
};

static struct entry entry_of(const char *folder, int owner, size_t len)
{
    struct entry entry = {.owner = owner, .len = len};
    snprintf(entry.key, sizeof entry.key, "%s/%d", folder, owner);
    return entry;
}

static struct entry local_topology(int owner)
{
    return entry_of("cpu:local_topology/cpu", owner, LOCAL_TOPOLOGY_BYTES);
}

static struct entry global_topology(void)
{
    return entry_of("cpu:global_topology/cpu", 0, GLOBAL_TOPOLOGY_BYTES);
}

static struct entry gloo_address(int owner)
{
    return entry_of("cpu:gloo/all", owner, GLOO_ADDRESS_BYTES);
}

/* Every entry has its own bytes, with no short period, so a mix-up or a shift shows. */
static char *value_of(const struct entry *entry)
{
    char *value = jr_alloc(entry->len, 1);
    uint64_t state = (uint64_t)entry->owner << 32 | entry->len;
    for (size_t i = 0; i < entry->len; i++) {
        state = state * 6364136223846793005U + 1;
        value[i] = (char)(state >> 56);
    }
    return value;
}

static ProtobufCBinaryData bytes_of(struct jr_span span)
{
    return (ProtobufCBinaryData){span.len, (uint8_t *)span.data};
}

static bool holds(ProtobufCBinaryData bytes, struct jr_span expected)
{
    return jr_span_equal((struct jr_span){(const char *)bytes.data, bytes.len}, expected);
}

static Wire__X__Ids ids_of(const struct rank *rank)
{
    Wire__X__Ids ids = WIRE__X__IDS__INIT;
    ids.service_incarnation = rank->job->service_incarnation;
    return ids;
}

static void *unpack(const ProtobufCMessageDescriptor *type, struct jr_span reply)
{
    void *message = protobuf_c_message_unpack(type, NULL, reply.len, (const uint8_t *)reply.data);
    if (message == NULL)
        load_fail("a reply is no %s", type->short_name);
    return message;
}

static void check_empty(struct rank *rank, struct jr_span reply)
{
    if (reply.len > 0)
        load_fail("rank %d got %zu bytes where none were due", rank->index, reply.len);
}

static void arrive(struct rank *rank, const char *method, const void *request)
{
    rank->meetings++;
    rank->job->arrivals++;
    client_call(rank->client, method, request);
}

static void check_all_arrived(const struct rank *rank)
{
    if (rank->job->arrivals < (int64_t)rank->meetings * rank->job->size)
        load_fail("rank %d was let through before all had arrived", rank->index);
}

static void join(struct rank *rank)
{
    Wire__X__Register request = WIRE__X__REGISTER__INIT;
    request.rank = rank->index;
    request.incarnation = jr_random();
    arrive(rank, "RegisterTask", &request);
}

static void check_joined(struct rank *rank, struct jr_span bytes)
{
    check_all_arrived(rank);
    Wire__IncarnationReply *reply = unpack(&wire__incarnation_reply__descriptor, bytes);
    uint64_t *known = &rank->job->service_incarnation;
    if (reply->service_incarnation == 0 || (*known != 0 && reply->service_incarnation != *known))
        load_fail("rank %d got a wrong incarnation of the service", rank->index);
    *known = reply->service_incarnation;
    wire__incarnation_reply__free_unpacked(reply, NULL);
}

static void put(struct rank *rank, struct entry entry)
{
    JR_AUTO_FREE char *value = value_of(&entry);
    Wire__X__Ids ids = ids_of(rank);
    Wire__Entry pair = WIRE__ENTRY__INIT;
    pair.key = bytes_of(jr_span_of(entry.key));
    pair.value = bytes_of((struct jr_span){value, entry.len});
    Wire__X__Insert request = WIRE__X__INSERT__INIT;
    request.ids = &ids;
    request.entry = &pair;
    client_call(rank->client, "InsertKeyValue", &request);
}

static void get(struct rank *rank, struct entry entry)
{
    Wire__X__Ids ids = ids_of(rank);
    Wire__X__Key request = WIRE__X__KEY__INIT;
    request.ids = &ids;
    request.key = bytes_of(jr_span_of(entry.key));
    client_call(rank->client, "GetKeyValue", &request);
}

static void check_got(const struct rank *rank, struct jr_span bytes, struct entry entry)
{
    JR_AUTO_FREE char *value = value_of(&entry);
    Wire__EntryReply *reply = unpack(&wire__entry_reply__descriptor, bytes);
    if (reply->entry == NULL || !holds(reply->entry->key, jr_span_of(entry.key)) ||
        !holds(reply->entry->value, (struct jr_span){value, entry.len}))
        load_fail("rank %d got a wrong value for %s", rank->index, entry.key);
    wire__entry_reply__free_unpacked(reply, NULL);
}

static void meet(struct rank *rank)
{
    Wire__X__Ids ids = ids_of(rank);
    Wire__X__Barrier request = WIRE__X__BARRIER__INIT;
    request.ids = &ids;
    request.key = bytes_of(jr_span_of("step"));
    request.timeout_ms = BARRIER_TIMEOUT_MS;
    request.rank = rank->index;
    request.counter = rank->repeat;
    arrive(rank, "Barrier", &request);
}

static void check_met(struct rank *rank, struct jr_span bytes)
{
    check_all_arrived(rank);
    Wire__BarrierReply *reply = unpack(&wire__barrier_reply__descriptor, bytes);
    if (reply->counter != rank->repeat)
        load_fail("rank %d got a wrong counter from barrier %d", rank->index, rank->repeat);
    wire__barrier_reply__free_unpacked(reply, NULL);
}

static int barriers(const struct rank *rank)
{
    return BARRIERS;
}

static void leave(struct rank *rank)
{
    Wire__X__Ids ids = ids_of(rank);
    Wire__X__FromRank request = WIRE__X__FROM_RANK__INIT;
    request.ids = &ids;
    request.rank = rank->index;
    arrive(rank, "ShutdownTask", &request);
}

static void check_left(struct rank *rank, struct jr_span reply)
{
    check_all_arrived(rank);
    check_empty(rank, reply);
}

static void put_local(struct rank *rank)
{
    put(rank, local_topology(rank->index));
}

static void get_local(struct rank *rank)
{
    get(rank, local_topology(rank->repeat));
}

static void check_local(struct rank *rank, struct jr_span reply)
{
    check_got(rank, reply, local_topology(rank->repeat));
}

static void put_global(struct rank *rank)
{
    put(rank, global_topology());
}

static void get_global(struct rank *rank)
{
    get(rank, global_topology());
}

static void check_global(struct rank *rank, struct jr_span reply)
{
    check_got(rank, reply, global_topology());
}

static int once_in_rank_0(const struct rank *rank)
{
    return rank->index == 0;
}

static int for_all_in_rank_0(const struct rank *rank)
{
    return rank->index == 0 ? rank->job->size : 0;
}

const struct step topology_steps[] = {
    {join, check_joined},
    {put_local, check_empty},
    {get_local, check_local, for_all_in_rank_0},
    {put_global, check_empty, once_in_rank_0},
    {get_global, check_global},
    {meet, check_met, barriers},
    {leave, check_left},
    {0},
};

static int twice_for_each_peer(const struct rank *rank)
{
    return 2 * (rank->job->size - 1);
}

static int peer_of(const struct rank *rank)
{
    int nth = rank->repeat / 2;
    return nth < rank->index ? nth : nth + 1;
}

static void put_address(struct rank *rank)
{
    put(rank, gloo_address(rank->index));
}

static void get_address(struct rank *rank)
{
    get(rank, gloo_address(peer_of(rank)));
}

static void check_address(struct rank *rank, struct jr_span reply)
{
    check_got(rank, reply, gloo_address(peer_of(rank)));
}

const struct step gloo_steps[] = {
    {join, check_joined},
    {put_address, check_empty},
    {get_address, check_address, twice_for_each_peer},
    {leave, check_left},
    {0},
};
