-- How much did each thread run, on how many CPUs, and how often did it move?
WITH stays AS (
    SELECT
        recording,
        pid,
        slices.tid,
        cpu,
        slices.instructions,
        lag(cpu) OVER (PARTITION BY recording, pid, slices.tid ORDER BY thread_order) AS previous_cpu
    FROM slices
    JOIN streams USING (recording, stream)
)
SELECT
    tid,
    sum(instructions) AS instructions,
    count(DISTINCT cpu) AS cpus,
    count(CASE WHEN cpu <> previous_cpu THEN 1 END) AS migrations
FROM stays
GROUP BY recording, pid, tid
ORDER BY 2 DESC, tid NULLS LAST;
