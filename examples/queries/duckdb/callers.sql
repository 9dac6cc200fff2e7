-- Who calls whom, and how often? A tail call counts as a call.
SELECT
    function_name(caller.dso, caller.symbol, caller.function) AS caller,
    function_name(callee.dso, callee.symbol, callee.function) AS callee,
    sum(callee.calls) AS calls
FROM stacks AS callee
JOIN stacks AS caller
    ON caller.recording = callee.recording
    AND caller.pid IS NOT DISTINCT FROM callee.pid
    AND caller.tid IS NOT DISTINCT FROM callee.tid
    AND caller.stack_id = callee.parent_id
GROUP BY 1, 2
ORDER BY 3 DESC, 1, 2
LIMIT 20;
