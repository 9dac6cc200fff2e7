-- Where did the instructions go?
SELECT
    function_name(dso, symbol, function) AS name,
    dso,
    sum(insn_count * executions) AS instructions,
    round(100 * sum(insn_count * executions) / sum(sum(insn_count * executions)) OVER (), 2) AS percent
FROM blocks
GROUP BY dso, build_id, symbol, function
ORDER BY instructions DESC, name, dso
LIMIT 20;
