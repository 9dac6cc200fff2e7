-- How many of each binary's functions did any recording enter?
WITH functions AS (
    SELECT dso, build_id, address, max(instructions) > 0 AS ran
    FROM symbols
    GROUP BY dso, build_id, address
)
SELECT dso, build_id, count(*) AS functions, count_if(ran) AS ran
FROM functions
GROUP BY dso, build_id
ORDER BY dso, build_id NULLS LAST;
