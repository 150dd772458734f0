/* Runs a model through tuned's execution provider, and prints the start of its first output.
 *
 *     cc run_model.c -I ONNXRUNTIME/include -L ONNXRUNTIME/lib -lonnxruntime -o run_model
 *     ./run_model libtuned_onnxruntime.so model.onnx
 *
 * The model has one input, of floats. Its open sizes are taken as 1, and its elements are 0, 1, 2... over
 * 100. */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANK = 12, SHOWN_VALUES = 6 };
static const char PROVIDER[] = "TunedExecutionProvider";

static const OrtApi *ort;

static void check(OrtStatus *status) {
    if (!status)
        return;
    (void)fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
    exit(1);
}

/* All that differs from a program without the provider. */
static void add_provider(OrtEnv *environment, OrtSessionOptions *options, const char *plugin) {
    const OrtEpDevice *const *devices;
    size_t count;
    check(ort->RegisterExecutionProviderLibrary(environment, PROVIDER, plugin));
    check(ort->GetEpDevices(environment, &devices, &count));
    for (size_t d = 0; d < count; d++)
        if (strcmp(ort->EpDevice_EpName(devices[d]), PROVIDER) == 0)
            check(ort->SessionOptionsAppendExecutionProvider_V2(
                options, environment, &devices[d], 1, (const char *[]){"threads"}, (const char *[]){"2"}, 1));
}

static OrtValue *make_input(const OrtSession *session, OrtAllocator *allocator) {
    OrtTypeInfo *type;
    const OrtTensorTypeAndShapeInfo *tensor;
    int64_t shape[MAX_RANK], count = 1;
    size_t rank;
    check(ort->SessionGetInputTypeInfo(session, 0, &type));
    check(ort->CastTypeInfoToTensorInfo(type, &tensor));
    check(ort->GetDimensionsCount(tensor, &rank));
    rank = rank < MAX_RANK ? rank : MAX_RANK;
    check(ort->GetDimensions(tensor, shape, rank));
    ort->ReleaseTypeInfo(type);
    for (size_t d = 0; d < rank; d++)
        count *= shape[d] = shape[d] < 0 ? 1 : shape[d];

    OrtValue *input;
    float *values;
    check(ort->CreateTensorAsOrtValue(allocator, shape, rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
    check(ort->GetTensorMutableData(input, (void **)&values));
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)i / 100;
    return input;
}

static void run(OrtSession *session) {
    OrtAllocator *allocator;
    char *input_name, *output_name;
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    check(ort->SessionGetInputName(session, 0, allocator, &input_name));
    check(ort->SessionGetOutputName(session, 0, allocator, &output_name));
    OrtValue *input = make_input(session, allocator), *output = NULL;
    check(ort->Run(session, NULL, (const char *[]){input_name}, (const OrtValue *[]){input}, 1,
                   (const char *[]){output_name}, 1, &output));

    const float *values;
    size_t bytes;
    check(ort->GetTensorData(output, (const void **)&values));
    check(ort->GetTensorSizeInBytes(output, &bytes));
    for (size_t i = 0; i < SHOWN_VALUES && i < bytes / sizeof *values; i++)
        printf("%.9g\n", values[i]);

    ort->ReleaseValue(input);
    ort->ReleaseValue(output);
    check(ort->AllocatorFree(allocator, input_name));
    check(ort->AllocatorFree(allocator, output_name));
}

int main(int argc, char **argv) {
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (argc != 3 || !ort) {
        (void)fputs("usage: run_model PLUGIN MODEL\n", stderr);
        return 2;
    }

    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtSession *session;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "run_model", &environment));
    check(ort->CreateSessionOptions(&options));
    add_provider(environment, options, argv[1]);
    check(ort->CreateSession(environment, argv[2], options, &session));
    run(session);

    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(environment);
    return 0;
}
