/* Calls the model of test_control_flow.py. It exits with the line of the first check that fails. */
#include "model.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define CHECK(condition) ((condition) ? (void)0 : exit(__LINE__))

static int run(model_session *session, const float *x, int64_t n, int64_t trips, int64_t length) {
    const int64_t one = 1;
    CHECK(model_set_shapes(session, (const int64_t *[]){&n, NULL, &one, NULL}) == 0);
    return model_run(session, (const void *[]){x, &trips, &length, &(bool){false}}, (void *[]){NULL, NULL});
}

/* Each run takes the last one's output, while it writes one that is twice as long. */
static void feed_back(model_session *session) {
    const float *x = (const float[]){1, -5, 2};
    int64_t n = 3;
    for (int round = 0; round < 20; round++) {
        CHECK(run(session, x, n, 2, 1) == 0);
        x = model_output_data(session, 0);
        n = model_output(session, 0)->shape[0];
        CHECK(n == 4 << round && model_output(session, 0)->bytes == (size_t)n * sizeof(float));
        for (int64_t i = 0; i < n; i++)
            CHECK(x[i] == (float)(1 + i % 2));
    }
}

int main(void) {
    float x = 1, kept = 0;
    model_session *session = model_create(2);
    feed_back(session);

    CHECK(run(session, &x, 1, 1, 1) == 0);
    int code = model_run(session, (const void *[]){&x, &(int64_t){1}, &(int64_t){1}, &(bool){false}},
                         (void *[]){&kept, NULL});
    CHECK(strstr(model_strerror(code), "must be null") && kept == 0);

    model_set_stop(session, 1);
    CHECK(strstr(model_strerror(run(session, &x, 1, 2, 1)), "stopped") &&
          model_output(session, 0)->shape[0] == -1);
    model_set_stop(session, 0);

    /* Under this limit, the second output would not fit. */
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){(rlim_t)1 << 33, (rlim_t)1 << 33}) == 0);
    CHECK(strstr(model_strerror(run(session, &x, 1, 1, INT64_C(1) << 33)), "not enough memory"));
    CHECK(run(session, &x, 1, 3, 2) == 0 && model_output(session, 1)->shape[0] == 2);
    model_destroy(session);
    return 0;
}
