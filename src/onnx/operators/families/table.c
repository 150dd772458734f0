#include "onnx/operators/families/table.h"

#include <string.h>

#define LIST_OPERATOR_FAMILY(rows) rows,
const Operator *const OPERATOR_FAMILIES[] = {FOR_EACH_OPERATOR_FAMILY(LIST_OPERATOR_FAMILY) NULL};

static bool is_in(const Operator *row, const char *domain) {
    const char *own = row->domain ? row->domain : "";
    return strcmp(own, onnx_domain_is_standard(domain) ? "" : domain) == 0;
}

const Operator *operator_find(const char *name) {
    return operator_find_in("", name);
}

const Operator *operator_find_in(const char *domain, const char *name) {
    for (const Operator *const *family = OPERATOR_FAMILIES; *family; family++)
        for (const Operator *row = *family; row->name; row++)
            if (strcmp(row->name, name) == 0 && is_in(row, domain))
                return row;
    return NULL;
}
