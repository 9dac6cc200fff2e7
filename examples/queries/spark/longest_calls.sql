-- Which single calls ran the most instructions, callees included? Needs `convert --calls`.
SELECT
    coalesce(symbol, substring_index(dso, '/', -1) || coalesce('+0x' || lower(hex(function)), ''), '[unknown]') AS name,
    tid,
    depth,
    start_instruction,
    total_instructions
FROM calls
WHERE complete
ORDER BY total_instructions DESC, recording, call_id
LIMIT 20;
