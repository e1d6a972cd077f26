#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/files.h"
#include "check.h"
#include "link/briefing.h"
#include "link/coder.h"
#include "link/greeting.h"
#include "link/message.h"

static void numbers_come_back(void **state)
{
    static const int64_t edges[] = {0, 1, -1, 63, 64, -64, -65, INT32_MIN, INT64_MAX, INT64_MIN};
    JR_AUTO_BUF struct jr_buf bytes = {0};
    for (size_t i = 0; i < JR_COUNT(edges); i++)
        jr_code_int(&(struct jr_coder){.out = &bytes}, edges[i], 0, 0);
    struct jr_coder reader = {.in = jr_buf_span(&bytes)};
    for (size_t i = 0; i < JR_COUNT(edges); i++)
        assert_true(jr_code_int(&reader, 0, INT64_MIN, INT64_MAX) == edges[i]);
    assert_false(reader.failed);
    assert_int_equal(jr_code_int(&reader, 0, 5, 9), 5);
    assert_true(reader.failed);
}

static void encode(const struct jr_message *message, struct jr_buf *out)
{
    jr_message_encode(message, out);
    for (size_t i = 0; message->kind == JR_MESSAGE_REPLY && i < message->reply.entry_count; i++)
        jr_buf_add(out, message->reply.entries[i].value->data,
                   message->reply.entries[i].value->len);
}

static const int32_t ranks[] = {2, -1, INT32_MAX};
static const struct jr_claim claim = {true, "0.10.2", "why", {1, INT64_MAX, true}};
static const struct jr_failure failure = {JR_FAILURE_SIGNAL, .status = 137, .detail = "killed",
                                          .frames = "File"};
static const struct jr_member_info members[] = {{1, JR_IN_ERROR, UINT64_MAX, JR_ABORTED, "gone"}};
static struct jr_entry entries[] = {{{"a\0b", 3}}, {{"", 0}}};

static const struct jr_message samples[] = {
    {JR_MESSAGE_HELLO, .hello = {"job", "node1", 2, 3, -1, 8, UINT64_MAX, 900000}},
    {JR_MESSAGE_READY, .stock_port = 65535},
    {JR_MESSAGE_EVENT, .event = {JR_EVENT_RANK_CLAIMED, .rank = 4, .claim = &claim}},
    {JR_MESSAGE_EVENT, .event = {JR_EVENT_RANK_FAILED, .rank = 4, .failure = &failure}},
    {JR_MESSAGE_EVENT, .event = {JR_EVENT_SIGNAL, .signo = SIGUSR1}},
    {JR_MESSAGE_EVENT, .event = {JR_EVENT_WARNING, .text = "careful"}},
    {JR_MESSAGE_CALL, 7, .request = {JR_BARRIER, 1, .key = {"k\0", 2}, .members = ranks, 3}},
    {JR_MESSAGE_CANCEL, UINT64_MAX},
    {JR_MESSAGE_WELCOME, .welcome = {30000}},
    {JR_MESSAGE_PREPARE, .prepare = {5, 3, "rank 2"}},
    {JR_MESSAGE_QUERY, 9, .query = JR_QUERY_STACKS},
    {JR_MESSAGE_ANSWER, 9, .answer = {"{}", 2}},
    {JR_MESSAGE_EVENT, .event = {JR_EVENT_IDLE, .idle_ms = 5}},
    {JR_MESSAGE_EVENT, .event = {JR_EVENT_RANK_STACK, .text = "File", .serial = 2}},
    {JR_MESSAGE_REFUSAL, .refusal = {true, "no", ""}},
    {JR_MESSAGE_START, .start = {2, 6, "10.0.0.2", "fd77::1", "node1", 4000}},
    {JR_MESSAGE_ORDER, .order = {JR_ORDER_SIGNAL, -1, SIGTERM, 143, "because"}},
    {JR_MESSAGE_REPLY, 7, .reply = {.entries = entries, 2, members, 1, .version = -1}},
    {JR_MESSAGE_REPLY, 8, .reply = {JR_NOT_FOUND, "absent", JR_PAYLOAD_BARRIER}},
    {JR_MESSAGE_END, .end = {JR_OUTCOME_FAILED, 7, "rank 2"}},
};

static int make_values(void **state)
{
    entries[0].value = jr_blob_new((struct jr_span){"v\0w", 3});
    entries[1].value = jr_blob_new((struct jr_span){"", 0});
    return 0;
}

static int free_values(void **state)
{
    jr_blob_unref(entries[0].value);
    jr_blob_unref(entries[1].value);
    return 0;
}

/* From a copy of the exact size, so that ASan sees a read past the end. What is accepted must be
 * written again as something that is accepted too. */
static bool decode_and_encode(struct jr_span bytes, struct jr_buf *again)
{
    JR_AUTO_FREE char *exact = jr_alloc(bytes.len, 1);
    memcpy(exact, bytes.data, bytes.len);
    struct jr_decoded_message decoded;
    bool is_valid = jr_message_decode((struct jr_span){exact, bytes.len}, &decoded);
    if (is_valid)
        encode(&decoded.message, again);
    jr_decoded_message_release(&decoded);
    return is_valid;
}

static void each_message_comes_back_and_no_part_of_one_does(void **state)
{
    for (size_t i = 0; i < JR_COUNT(samples); i++) {
        JR_AUTO_BUF struct jr_buf bytes = {0};
        JR_AUTO_BUF struct jr_buf again = {0};
        encode(&samples[i], &bytes);
        for (size_t len = 0; len < bytes.len; len++)
            assert_false(decode_and_encode((struct jr_span){bytes.data, len}, &again));
        assert_false(decode_and_encode((struct jr_span){bytes.data, bytes.len + 1}, &again));
        assert_true(decode_and_encode(jr_buf_span(&bytes), &again));
        assert_true(jr_span_equal(jr_buf_span(&bytes), jr_buf_span(&again)));
    }
}

static void a_failure_is_of_its_events_rank(void **state)
{
    JR_AUTO_BUF struct jr_buf bytes = {0};
    struct jr_decoded_message decoded;
    encode(&samples[3], &bytes);
    assert_true(jr_message_decode(jr_buf_span(&bytes), &decoded));
    const struct jr_failure *got = decoded.message.event.failure;
    assert_int_equal(got->rank, 4);
    assert_int_equal(got->status, 137);
    assert_string_equal(got->frames, "File");
    assert_null(got->hint);
    jr_decoded_message_release(&decoded);
}

static void only_signals_that_jaxrun_passes_on_can_be_ordered(void **state)
{
    static const int others[] = {0, -1, SIGKILL, SIGSEGV, SIGSTOP, 1000};
    for (size_t i = 0; i < JR_COUNT(others); i++) {
        JR_AUTO_BUF struct jr_buf bytes = {0};
        encode(&(struct jr_message){JR_MESSAGE_ORDER, .order = {JR_ORDER_SIGNAL, -1, others[i]}},
               &bytes);
        assert_false(decode_and_encode(jr_buf_span(&bytes), NULL));
    }
}

static void damaged_messages_do_no_harm(void **state)
{
    uint64_t seed = 3;
    int accepted = 0;
    for (int round = 0; round < 30000; round++) {
        JR_AUTO_BUF struct jr_buf bytes = {0};
        JR_AUTO_BUF struct jr_buf again = {0};
        JR_AUTO_BUF struct jr_buf third = {0};
        encode(&samples[draw(&seed, (int)JR_COUNT(samples))], &bytes);
        for (int hits = 1 + draw(&seed, 3); hits > 0; hits--)
            bytes.data[draw(&seed, (int)bytes.len)] = (char)draw(&seed, 256);
        if (decode_and_encode(jr_buf_span(&bytes), &again)) {
            assert_true(decode_and_encode(jr_buf_span(&again), &third));
            accepted++;
        }
    }
    assert_in_range(accepted, 1000, 29000);
}

static void greetings(void **state)
{
    static const struct jr_greeting own = {"job", 3, true, 1};
    static const struct {
        struct jr_greeting theirs;
        enum jr_greeter greeter;
        const char *why;
    } rows[] = {
        {{"job", 3, true, 2}, JR_GREETER_LEAD},
        {{"job", 3, true, 1}, JR_GREETER_SELF},
        {{"other", 3, true, 2}, JR_GREETER_OTHER_JOB, "another job"},
        {{"other", 4, false, 2}, JR_GREETER_OTHER_JOB, "different size"},
        {{"job", 4, true, 2}, JR_GREETER_MISMATCH, "different size"},
        {{"job", 3, false, 2}, JR_GREETER_MISMATCH, "the lead has none"},
    };
    struct jr_error why;
    for (size_t i = 0; i < JR_COUNT(rows); i++) {
        JR_AUTO_BUF struct jr_buf bytes = {0};
        jr_greeting_encode(&rows[i].theirs, &bytes);
        assert_int_equal(jr_greeting_judge(jr_buf_span(&bytes), &own, &why), rows[i].greeter);
        if (rows[i].why != NULL)
            assert_contains(why.message, rows[i].why);
    }
    assert_int_equal(jr_greeting_judge(jr_span_of("SSH-2.0-OpenSSH\r\n"), &own, &why),
                     JR_GREETER_STRANGER);
}

static void the_longest_greeting_fits(void **state)
{
    char id[JR_MAX_NAME + 1] = "";
    memset(id, 'x', JR_MAX_NAME);
    JR_AUTO_BUF struct jr_buf bytes = {0};
    jr_greeting_encode(&(struct jr_greeting){id, INT32_MAX, true, UINT64_MAX / 2}, &bytes);
    assert_int_equal(bytes.len, JR_GREETING_BYTES);
}

static void a_briefing_is_read_to_its_end_and_no_further(void **state)
{
    struct jr_briefing sent = {"token", "job", .task = -1, .tasks = 65536, .folder = "/a b\n"};
    jr_strings_add_all(&sent.args, (char *[]){"", "\xff'", NULL});
    JR_AUTO_BUF struct jr_buf bytes = {0};
    jr_briefing_encode(&sent, &bytes);
    jr_briefing_free(&sent);
    for (size_t len = 0; len <= bytes.len + 1; len++) {
        int ends[2];
        assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
        assert_int_equal(jr_write_all(ends[1], bytes.data, len), 0);
        close(ends[1]);
        JR_AUTO_BUF struct jr_buf storage = {0};
        struct jr_briefing got;
        struct jr_error err;
        assert_int_equal(jr_briefing_read(ends[0], &storage, &got, &err), len < bytes.len ? -1 : 0);
        if (len >= bytes.len) {
            assert_int_equal(read(ends[0], &(char){0}, 1), len - bytes.len);
            assert_string_equal(got.args.items[1], "\xff'");
            assert_string_equal(got.folder, "/a b\n");
            assert_null(got.python);
        }
        jr_briefing_free(&got);
        close(ends[0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_come_back),
        cmocka_unit_test(each_message_comes_back_and_no_part_of_one_does),
        cmocka_unit_test(a_failure_is_of_its_events_rank),
        cmocka_unit_test(only_signals_that_jaxrun_passes_on_can_be_ordered),
        cmocka_unit_test(damaged_messages_do_no_harm),
        cmocka_unit_test(greetings),
        cmocka_unit_test(the_longest_greeting_fits),
        cmocka_unit_test(a_briefing_is_read_to_its_end_and_no_further),
    };
    return cmocka_run_group_tests(tests, make_values, free_values);
}
