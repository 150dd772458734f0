/* What apply-best wrote, and where each task's schedule came from. */
#pragma once

#include "apply/apply.h"

void apply_summary_print(const ApplyRequest *request, const ApplyReport *report);
void apply_summary_print_json(const ApplyRequest *request, const ApplyReport *report);
