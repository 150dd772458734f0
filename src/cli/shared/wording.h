/* Counts, times and names, for people. The caller frees all texts but the plural. */
#pragma once

enum { NODES_COLUMNS = 70 }; /* that a table gives to the names of a model's nodes */

const char *plural(int count);

/* "850 ms", "42 s" or "3m 05s". */
char *duration_text(double ms);

/* Three or four digits and "ms", without an exponent. */
char *latency_text(double ms);

/* "untuned 3.00 ms (1.50x)", or "untuned not known" for 0. */
char *untuned_text(double untuned_ms, double tuned_ms);

/* A user's text, made printable. Beyond `columns` characters it is cut, and ends in "...". */
char *shortened_text(const char *text, int columns);

/* Such as "measuring task 3 (conv) for 12 s". Null if there is no activity, or it has only just begun. */
char *activity_text(const char *activity, double ms);
