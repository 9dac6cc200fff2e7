-- Where did the instructions go?
SELECT
    coalesce(symbol, substring_index(dso, '/', -1) || coalesce('+0x' || lower(hex(function)), ''), '[unknown]') AS name,
    dso,
    sum(insn_count * executions) AS instructions,
    round(100 * sum(insn_count * executions) / sum(sum(insn_count * executions)) OVER (), 2) AS percent
FROM blocks
GROUP BY dso, build_id, symbol, function
ORDER BY instructions DESC, name, dso
LIMIT 20;
