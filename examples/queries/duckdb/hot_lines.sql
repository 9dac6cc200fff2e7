-- Which source lines ran the most instructions, and how often did each run?
WITH in_one_binary AS (
    SELECT file, line, max(executions) AS runs, sum(instructions) AS instructions
    FROM lines
    WHERE line IS NOT NULL AND executions > 0
    GROUP BY recording, dso, build_id, file, line
)
SELECT file, line, sum(runs) AS runs, sum(instructions) AS instructions
FROM in_one_binary
GROUP BY file, line
ORDER BY 4 DESC, file, line
LIMIT 20;
