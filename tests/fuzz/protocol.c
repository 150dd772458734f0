/* The service's messages. Each reader gets the same JSON, and one of them must take it. */
#include "rpc/protocol.h"

#include "rpc/lease.h"
#include "schedule/target/target.h"
#include "scheduler/job/submission.h"
#include "te/text.h"
#include "tests/fuzz/fuzz.h"

bool fuzz_read(Arena *arena, const char *data, size_t size, Error *err) {
    (void)size;
    g_autoptr(cJSON) object = NULL;
    if (json_parse_object(data, &object, err) != TN_OK)
        return false;
    MachineInfo machine;
    Measurement result;
    LeaseOffer offer;
    Submission submission;
    int64_t trial = 0;
    bool is_taken = protocol_read_machine(object, &machine, err) == TN_OK;
    is_taken |= protocol_read_result(object, &trial, &result, err) == TN_OK;
    is_taken |= lease_read_offer(arena, object, &offer, err) == TN_OK;
    is_taken |= submission_from_json(arena, object, &submission, err) == TN_OK;
    return is_taken;
}

static void add_json(GPtrArray *seeds, cJSON *object) {
    g_autofree char *text = cJSON_PrintUnformatted(object);
    fuzz_add_text(seeds, text);
    cJSON_Delete(object);
}

static const char OPEN_SUBMISSION[] =
    "{\"model\": \"m\", \"tasks\": [{\"name\": \"t\", \"weight\": 1,"
    " \"text\": \"input a: f32[m, 8]\\nsize n\\noutput b[i:m, j:n] = a[i, j] + 1.0\","
    " \"traffic\": [{\"sizes\": \"m=1,n=8\", \"calls\": 0.5, \"worth\": 2}, {\"sizes\": \"m=30,n=2\"}]}],"
    " \"wiring\": {\"buffers\": [{\"kind\": \"input\", \"bytes\": 64}, {\"kind\": \"output\", \"bytes\": 64}],"
    " \"calls\": [{\"task\": 0, \"buffers\": [0, 1], \"sizes\": \"n0=2,n1=2\"}]}}";

void fuzz_seeds(GPtrArray *seeds) {
    g_autoptr(Arena) arena = arena_new();
    TeProgram *program = NULL;
    Submission submission = {.device = "board",
                             .precision = "f32",
                             .threads = 2,
                             .trials = 10,
                             .time_limit_seconds = 60,
                             .has_seed = true,
                             .seed = 7};
    Error err;
    if (te_parse(arena, "input x: f32[8]\noutput y[i:8] = x[i] + 1.0", "task", &program, &err) != TN_OK ||
        target_describe(arena, "llvm-avx2", &submission.target, &err) != TN_OK)
        g_error("%s", err.message);
    Buffer buffers[] = {{.kind = BUFFER_INPUT, .shape = {1, {size_of(32)}}},
                        {.kind = BUFFER_TEMPORARY, .shape = {1, {size_of(64)}}},
                        {.kind = BUFFER_TEMPORARY,
                         .shape = {1, {size_of(32)}},
                         .is_part = true,
                         .whole = 1,
                         .offset = size_of(32)}};
    CallGraph graph = {buffers, &(Call){.buffers = (int[]){0, 2}, .buffer_count = 2}, .buffer_count = 3,
                       .call_count = 1};
    submission.workload = (Workload){"model", &(Task){.name = "add", .program = program, .weight = 1}, 1, 32,
                                     graph,   .traffic = {&(TrafficPoint){.calls = 1, .worth = 2}, 1}};
    add_json(seeds, submission_to_json(&submission));
    fuzz_add_text(seeds, OPEN_SUBMISSION);
    MachineInfo machine = machine_describe();
    add_json(seeds, protocol_write_machine(&machine));
    add_json(seeds, protocol_write_result(
                        1, &(Measurement){.timing = {1.5, 0.1, 10, 1, true}, .comparable_ms = 1.5}));
    add_json(seeds, protocol_write_result(2, &(Measurement){.outcome = OUTCOME_CRASH, .error = "signal 11"}));
    fuzz_add_text(seeds, "{\"lease\": 3, \"calibration\": false, \"trials\": [1, 2]}");
}
