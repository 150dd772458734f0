/* Counts and times, for people. The caller frees the times. */
#pragma once

const char *plural(int count);

/* "850 ms", "42 s" or "3m 05s". */
char *duration_text(double ms);

/* Three or four digits and "ms", without an exponent. */
char *latency_text(double ms);
