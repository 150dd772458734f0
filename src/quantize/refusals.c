#include "quantize/refusals.h"

#include "onnx/load_te.h"
#include "quantize/writer/file_kind.h"

enum { REASONS_LISTED = 5 };

tn_status check_request_paths(const QuantizeRequest *request, Error *err) {
    if (is_te_path(request->model))
        return error_set(err, "%s: only an ONNX model can be quantised", request->model);
    return destination_check(request->output, &QUANTIZED_MODEL_FILE, "OUT.onnx", &request->overwriting, err);
}

void list_reason(GString *list, guint position, guint count, const char *name, const char *reason) {
    if (position < REASONS_LISTED)
        g_string_append_printf(list, "\n%.200s: %s", name, reason);
    else if (position == REASONS_LISTED)
        g_string_append_printf(list, "\nand %u more", count - REASONS_LISTED);
}

tn_status refuse_nothing_quantised(const QuantizeRequest *request, const GString *list, const char *wanted,
                                   Error *err) {
    if (list->len == 0)
        return error_set(err, "%s: nothing was quantised: it has no %s", request->model, wanted);
    return error_set(err, "%s: nothing was quantised; every layer stays in float:%s", request->model,
                     list->str);
}
