-- A database of format version 1, as `sqlite3 .dump` prints it.
PRAGMA application_id = 1953853028;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE tasks(key TEXT PRIMARY KEY, name TEXT NOT NULL, flops REAL NOT NULL, text TEXT NOT NULL);
INSERT INTO tasks VALUES('25d21807d633cb04b8fda75ebdf88695','m',737280.0,replace('input t0: f32[48, 96]\ninput t1: f32[96, 80]\noutput t2[i0:48, i1:80] = sum(r0:96) t0[i0, r0] * t1[r0, i1]\n','\n',char(10)));
CREATE TABLE job_states(
  id INTEGER PRIMARY KEY, tasks_hash TEXT NOT NULL, model TEXT NOT NULL,
  target TEXT NOT NULL, threads INTEGER NOT NULL, device TEXT NOT NULL, precision TEXT NOT NULL,
  state TEXT NOT NULL, trials_done INTEGER NOT NULL DEFAULT 0, trials_wanted INTEGER NOT NULL,
  UNIQUE(tasks_hash, target, threads, device, precision));
INSERT INTO job_states VALUES(1,'d09d4c4d79fc8c336fb4caf09104cbaf4918bae55e201e620cbdaf91f0488721','m.te','llvm-avx2',1,'chip','f32','done',3,3);
CREATE TABLE job_tasks(
  job INTEGER NOT NULL REFERENCES job_states, task_key TEXT NOT NULL REFERENCES tasks,
  weight INTEGER NOT NULL, PRIMARY KEY(job, task_key));
INSERT INTO job_tasks VALUES(1,'25d21807d633cb04b8fda75ebdf88695',1);
CREATE TABLE job_progress(
  job INTEGER NOT NULL REFERENCES job_states, trials INTEGER NOT NULL, seconds REAL NOT NULL,
  estimated_ms REAL, PRIMARY KEY(job, trials));
INSERT INTO job_progress VALUES(1,1,0.18693983899988234065,0.013876086991766223982);
INSERT INTO job_progress VALUES(1,3,0.3287842779997736109,0.013535890078105055484);
CREATE TABLE records(
  id INTEGER PRIMARY KEY, job INTEGER NOT NULL REFERENCES job_states,
  task_key TEXT NOT NULL REFERENCES tasks,
  target TEXT NOT NULL, threads INTEGER NOT NULL, device TEXT NOT NULL, precision TEXT NOT NULL,
  schedule TEXT NOT NULL, schedule_hash TEXT NOT NULL, status TEXT NOT NULL, error TEXT,
  latency_ms REAL, comparable_ms REAL, repeats INTEGER NOT NULL, spread REAL, cache_mode TEXT NOT NULL,
  predicted_score REAL, origin TEXT NOT NULL, round INTEGER NOT NULL, runner TEXT NOT NULL,
  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
  UNIQUE(task_key, schedule_hash, target, threads, device, precision));
INSERT INTO records VALUES(1,1,'25d21807d633cb04b8fda75ebdf88695','llvm-avx2',1,'chip','f32','{"version":1,"stages":[{"stage":"t2","place":"root","loops":"i0:8:parallel i1:5:parallel r0:12 r0:8:unrolled i0:6:unrolled i1:2:unrolled i1:8:vector"}]}','2dd22f66343a22a36af2aba3','ok',NULL,0.013876086991766223982,0.013876086991766223982,161,0.097624940971978713122,'warm',0.010642731461333331671,'default',1,'local','2026-12-25T16:44:18.391Z');
INSERT INTO records VALUES(2,1,'25d21807d633cb04b8fda75ebdf88695','llvm-avx2',1,'chip','f32','{"version":1,"stages":[{"stage":"t2","place":"root","loops":"i0:8:parallel i1:5:parallel r0:16 r0:6:unrolled i0:6:unrolled i1:2:unrolled i1:8:vector"}]}','869d0f287e0e275d047a473e','ok',NULL,0.013305565261322519279,0.014111612257602186917,345,0.077554987253247345546,'warm',0.010644851532444443015,'unroll',2,'local','2026-12-25T16:44:18.531Z');
INSERT INTO records VALUES(3,1,'25d21807d633cb04b8fda75ebdf88695','llvm-avx2',1,'chip','f32','{"version":1,"stages":[{"stage":"t2","place":"root","loops":"i0:2:parallel i1:5:parallel i0:3:parallel i1:2 r0:48 r0:2:unrolled i0:8:unrolled i1:8:vector","packs":[{"tensor":"t1","level":1}]}]}','0ccbbc679ba6dea44a2d6af9','ok',NULL,0.019553199907143912344,0.020404879104879231066,30,0.0,'warm',0.015551822725079364473,'explore',2,'local','2026-12-25T16:44:18.533Z');
CREATE TABLE incumbents(
  task_key TEXT NOT NULL REFERENCES tasks,
  target TEXT NOT NULL, threads INTEGER NOT NULL, device TEXT NOT NULL, precision TEXT NOT NULL,
  record INTEGER NOT NULL UNIQUE REFERENCES records, latency_ms REAL NOT NULL, cache_mode TEXT NOT NULL,
  PRIMARY KEY(task_key, target, threads, device, precision));
INSERT INTO incumbents VALUES('25d21807d633cb04b8fda75ebdf88695','llvm-avx2',1,'chip','f32',1,0.013535890078105055484,'warm');
CREATE INDEX records_in_order ON records(task_key, target, threads, device, precision);
CREATE VIEW trials AS SELECT
  id, job, task_key, name AS task_name, target, threads, device, schedule, status, latency_ms,
  flops / latency_ms / 1e6 AS gflops, created_at, error, predicted_score, origin, round, runner,
  repeats, spread, cache_mode, precision, comparable_ms
  FROM records JOIN tasks ON key = task_key;
CREATE VIEW best AS SELECT
  i.task_key, name AS task_name, i.target, i.threads, i.device, schedule, i.latency_ms,
  flops / i.latency_ms / 1e6 AS gflops, i.cache_mode, i.precision, record AS trial, comparable_ms
  FROM incumbents AS i JOIN records ON id = record JOIN tasks ON key = i.task_key;
CREATE VIEW jobs AS SELECT
  id, model, target, threads, device, state, trials_done, trials_wanted, precision FROM job_states;
CREATE VIEW model_tasks AS SELECT DISTINCT
  model, task_key, weight FROM job_tasks JOIN job_states ON id = job;
CREATE VIEW progress AS SELECT job, trials, seconds, estimated_ms FROM job_progress;
COMMIT;
