/* Counts and times, for people. The caller frees the times. */
#pragma once

const char *plural(int count);

/* "850 ms", "42 s" or "3m 05s". */
char *duration_text(double ms);

/* Three or four digits and "ms", without an exponent. */
char *latency_text(double ms);

/* Such as "measuring task 3 (conv) for 12 s". Null if there is no activity, or it has only just begun. */
char *activity_text(const char *activity, double ms);
