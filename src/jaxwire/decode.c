/* Dialects differ in where a field is, not in what it means. Our .proto files name each field after
 * the member of jr_request that it fills, so one walk over the descriptor serves them all. */
#include "jaxwire/decode.h"

#include <string.h>

#include "base/budget.h"

/* Two bytes on the wire can cost a hundred once unpacked, so unpacking may take the message's
 * own size and at most this much. It covers a list of JR_MAX_RANKS members. */
#define UNPACK_OVERHEAD (256 * JR_MIB)
#define MALLOC_OVERHEAD 16

#define FIELD(name)                                                                                \
    {                                                                                              \
#name, offsetof(struct jr_request, name)                                                   \
    }

static const struct {
    const char *name;
    size_t offset;
} targets[] = {
    FIELD(key),         FIELD(service_incarnation),
    FIELD(rank),        FIELD(value),
    FIELD(overwrite),   FIELD(counter),
    FIELD(timeout_ms),  FIELD(amount),
    FIELD(error_code),  FIELD(version),
    FIELD(incarnation), FIELD(recoverable),
};

static const void *field_in(const ProtobufCMessage *message, unsigned offset)
{
    return (const char *)message + offset;
}

static void copy_scalar(const ProtobufCFieldDescriptor *field, const void *from,
                        struct jr_request *request)
{
    size_t i = 0;
    while (i < JR_COUNT(targets) && strcmp(targets[i].name, field->name) != 0)
        i++;
    if (i == JR_COUNT(targets))
        return;
    void *to = (char *)request + targets[i].offset;
    if (field->type == PROTOBUF_C_TYPE_BYTES) {
        const ProtobufCBinaryData *bytes = from;
        if (bytes->len > 0)
            *(struct jr_span *)to = (struct jr_span){(const char *)bytes->data, bytes->len};
    } else if (field->type == PROTOBUF_C_TYPE_BOOL) {
        *(bool *)to = *(const protobuf_c_boolean *)from;
    } else {
        memcpy(to, from, field->type == PROTOBUF_C_TYPE_INT32 ? sizeof(int32_t) : sizeof(int64_t));
    }
}

/* No request nests deeper than one message in another, and the inner ones hold only scalars. */
static void copy_inner(const ProtobufCMessage *message, struct jr_request *request)
{
    for (unsigned i = 0; message != NULL && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        copy_scalar(field, field_in(message, field->offset), request);
    }
}

static void copy_members(const ProtobufCFieldDescriptor *field, struct jr_decoded *out)
{
    size_t count = *(const size_t *)field_in(out->message, field->quantifier_offset);
    const void *items = *(const void *const *)field_in(out->message, field->offset);
    out->request.member_count = count;
    out->request.members = items;
    if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        return;
    out->request.members = out->members = jr_alloc(count, sizeof *out->members);
    for (size_t i = 0; i < count; i++) {
        struct jr_request member = {0};
        copy_inner(((const ProtobufCMessage *const *)items)[i], &member);
        out->members[i] = member.rank;
    }
}

static void *alloc_within_budget(void *ctx, size_t size)
{
    size_t *budget = ctx;
    if (size + MALLOC_OVERHEAD > *budget)
        return NULL;
    *budget -= size + MALLOC_OVERHEAD;
    return malloc(size);
}

static void free_unpacked(void *ctx, void *memory)
{
    free(memory);
}

bool jr_decode(struct jr_route route, struct jr_span bytes, struct jr_decoded *out)
{
    size_t budget = bytes.len + JR_MIN(UNPACK_OVERHEAD, jr_budget_limit() / 2);
    ProtobufCAllocator allocator = {alloc_within_budget, free_unpacked, &budget};
    *out = (struct jr_decoded){
        .request = {.method = route.method, .key = {"", 0}, .value = {"", 0}},
        .message = protobuf_c_message_unpack(route.request_type, &allocator, bytes.len,
                                             (const uint8_t *)bytes.data),
    };
    if (out->message == NULL)
        return false;

    for (unsigned i = 0; i < route.request_type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &route.request_type->fields[i];
        const void *from = field_in(out->message, field->offset);
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            copy_members(field, out);
        } else if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
            out->request.names_service |= strcmp(field->name, "ids") == 0;
            copy_inner(*(const ProtobufCMessage *const *)from, &out->request);
        } else {
            copy_scalar(field, from, &out->request);
        }
    }
    return true;
}

void jr_decoded_free(struct jr_decoded *decoded)
{
    protobuf_c_message_free_unpacked(decoded->message, NULL);
    free(decoded->members);
}
