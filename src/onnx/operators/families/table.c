#include "onnx/operators/families/table.h"

#include <string.h>

#define LIST_OPERATOR_FAMILY(rows) rows,
const Operator *const OPERATOR_FAMILIES[] = {FOR_EACH_OPERATOR_FAMILY(LIST_OPERATOR_FAMILY) NULL};

const Operator *operator_find(const char *name) {
    for (const Operator *const *family = OPERATOR_FAMILIES; *family; family++)
        for (const Operator *row = *family; row->name; row++)
            if (strcmp(row->name, name) == 0)
                return row;
    return NULL;
}
