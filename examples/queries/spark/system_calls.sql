-- Which functions make each thread's system calls?
SELECT tid, coalesce(from_symbol, substring_index(from_dso, '/', -1) || coalesce('+0x' || lower(hex(from_function)), ''), '[unknown]') AS name, count(*) AS system_calls
FROM branches
WHERE kind = 'syscall'
GROUP BY recording, tid, name
ORDER BY system_calls DESC, tid NULLS LAST, name
LIMIT 20;
