-- Which source lines ran the most instructions, and how often did each run?
SELECT file, line, sum(executions) AS runs, sum(instructions) AS instructions
FROM line_counts
WHERE executions > 0
GROUP BY file, line
ORDER BY 4 DESC, file, line
LIMIT 20;
