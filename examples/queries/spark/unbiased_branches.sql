-- Which conditional branches most often went their rarer way?
SELECT
    coalesce(from_symbol, substring_index(from_dso, '/', -1) || coalesce('+0x' || lower(hex(from_function)), ''), '[unknown]') AS name,
    '0x' || lower(hex(from_address)) AS address,
    sum(taken) AS times_taken,
    sum(not_taken) AS times_not_taken
FROM edges
WHERE kind = 'conditional'
GROUP BY from_dso, from_build_id, from_symbol, from_function, from_address
ORDER BY least(times_taken, times_not_taken) DESC, name, address
LIMIT 20;
