-- Who calls whom, and how often? A tail call counts as a call.
SELECT
    coalesce(caller.symbol, substring_index(caller.dso, '/', -1) || coalesce('+0x' || lower(hex(caller.function)), ''), '[unknown]') AS caller,
    coalesce(callee.symbol, substring_index(callee.dso, '/', -1) || coalesce('+0x' || lower(hex(callee.function)), ''), '[unknown]') AS callee,
    sum(callee.calls) AS calls
FROM stacks AS callee
JOIN stacks AS caller
    ON caller.recording = callee.recording
    AND caller.pid <=> callee.pid
    AND caller.tid <=> callee.tid
    AND caller.stack_id = callee.parent_id
GROUP BY 1, 2
ORDER BY 3 DESC, 1, 2
LIMIT 20;
