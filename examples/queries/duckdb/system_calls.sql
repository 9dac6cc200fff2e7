-- Which functions make each thread's system calls?
SELECT tid, function_name(from_dso, from_symbol, from_function) AS name, count(*) AS system_calls
FROM branches
WHERE kind = 'syscall'
GROUP BY recording, tid, name
ORDER BY system_calls DESC, tid NULLS LAST, name
LIMIT 20;
