-- What did each thread do last, for instance before it crashed? Step 1 is its last row.
WITH last_slices AS (
    SELECT recording, pid, tid, max_by(stream, thread_order) AS stream, max_by(last_seq, thread_order) AS last_seq
    FROM slices
    GROUP BY recording, pid, tid
)
SELECT
    b.tid,
    s.last_seq - b.seq + 1 AS step,
    b.kind,
    '0x' || lower(hex(b.from_ip)) AS from_ip,
    b.from_symbol,
    '0x' || lower(hex(b.to_ip)) AS to_ip,
    b.to_symbol
FROM last_slices AS s
JOIN branches AS b
    ON b.recording = s.recording
    AND b.stream = s.stream
    AND b.tid = s.tid
    AND b.seq BETWEEN s.last_seq - 9 AND s.last_seq
ORDER BY b.recording, b.tid, step DESC;
