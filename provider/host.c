#include "provider/host.h"

#include <stdbool.h>

const OrtApi *ort;

tn_status host_check(OrtStatus *status, Error *err) {
    if (!status)
        return TN_OK;
    error_format(err, "%s", ort->GetErrorMessage(status));
    bool is_usage = ort->GetErrorCode(status) == ORT_INVALID_ARGUMENT;
    ort->ReleaseStatus(status);
    return is_usage ? TN_USAGE : TN_FAILED;
}

/* Never ORT_EP_FAIL, after which the host's Python package drops the provider from the session. */
OrtStatus *host_status(tn_status status, const Error *err) {
    if (status == TN_OK)
        return NULL;
    g_autofree char *text =
        g_strconcat("tuned: ", err->message, *err->hint ? "; try: " : "", err->hint, NULL);
    return ort->CreateStatus(status == TN_USAGE ? ORT_INVALID_ARGUMENT : ORT_FAIL, text);
}

void host_log(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    ort->ReleaseStatus(ort->Logger_LogMessage(logger, level, text, "tuned", 0, "provider"));
}

tn_status host_read_shape(Arena *arena, const OrtTensorTypeAndShapeInfo *info, HostShape *shape, Error *err) {
    TRY_HOST(ort->GetTensorElementType(info, &shape->type));
    TRY_HOST(ort->GetDimensionsCount(info, &shape->rank));
    shape->dims = ARENA_NEW(arena, int64_t, shape->rank);
    return host_check(ort->GetDimensions(info, shape->dims, shape->rank), err);
}

tn_status host_read_tensor(Arena *arena, const OrtValue *value, HostTensor *tensor, Error *err) {
    OrtTensorTypeAndShapeInfo *info = NULL;
    TRY_HOST(ort->GetTensorTypeAndShape(value, &info));
    tn_status status = host_read_shape(arena, info, &tensor->shape, err);
    ort->ReleaseTensorTypeAndShapeInfo(info);
    TRY(status);

    if (tensor->shape.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
        return error_set(err, "it holds strings");
    TRY_HOST(ort->GetTensorSizeInBytes(value, &tensor->bytes));
    return host_check(ort->GetTensorData(value, &tensor->data), err);
}

tn_status host_make_output(OrtKernelContext *context, size_t index, const int64_t dims[], size_t rank,
                           void **data, Error *err) {
    OrtValue *output = NULL;
    TRY_HOST(ort->KernelContext_GetOutput(context, index, dims, rank, &output));
    return host_check(ort->GetTensorMutableData(output, data), err);
}
