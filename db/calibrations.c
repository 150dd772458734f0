#include "db/calibrations.h"

#include "db/sql.h"

static void read_calibration(sqlite3_stmt *row, void *context) {
    StoredCalibration *kind = context;
    kind->latency_ms = sqlite3_column_double(row, 0);
    kind->is_emulated = sqlite3_column_int(row, 1);
}

tn_status db_calibration(Database *db, StoredCalibration *kind, Error *err) {
    kind->latency_ms = 0;
    return sql_query(db, read_calibration, kind, err,
                     "SELECT latency_ms, is_emulated FROM calibrations WHERE device = ? AND architecture = ?",
                     "tt", kind->device, kind->architecture);
}

tn_status db_set_calibration(Database *db, const StoredCalibration *kind, const char *runner, Error *err) {
    TRY(sql_queue(db, err, "INSERT OR REPLACE INTO calibrations VALUES(?, ?, ?, ?, ?)", "ttdnt", kind->device,
                  kind->architecture, kind->latency_ms, kind->is_emulated, runner));
    return sql_flush(db, err);
}
