/* What the ONNX specification says about operators, whether or not we have them. */
#pragma once

enum { ONNX_NEWEST_OPSET = 29 };

/* The opset that introduced a standard operator; 1 for a name that is not known. */
int catalog_first_opset(const char *name);

/* Why an operator that we lack is left out, such as "strings are out of scope"; or null. */
const char *catalog_reason(const char *domain, const char *name);
