-- Which source lines have code that no recording ran?
SELECT file, line
FROM lines
WHERE file IS NOT NULL AND line IS NOT NULL
GROUP BY file, line
HAVING max(executions) = 0
ORDER BY file, line;
