-- A database's trials in the form of costmodel/corpus.h. A task gives at most about 120, spread over its search,
-- so that the few that get most of a job's trials do not decide everything.
SELECT json_object('task', text, 'sizes', sizes, 'target', target, 'threads', threads, 'device', device,
                   'trials', json_group_array(json_array(schedule, printf('%.4g', comparable_ms) + 0)))
FROM (SELECT *, row_number() OVER (task ORDER BY id) AS place, count(*) OVER task AS total
      FROM trials WHERE status = 'ok' WINDOW task AS (PARTITION BY task_key, sizes, target, threads, device))
JOIN tasks ON key = task_key
WHERE total >= 8 AND place * 120 / total > (place - 1) * 120 / total
  AND NOT instr(CAST(readfile('held_out.txt') AS TEXT), task_key)
GROUP BY task_key, sizes, target, threads, device;
