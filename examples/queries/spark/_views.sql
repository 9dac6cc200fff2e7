-- Spark views of an etm2parquet dataset, which show only complete recordings and no stray copy of a file.
--
--   spark-sql --define dataset=path/to/dataset -i _views.sql -f hot_functions.sql

CREATE OR REPLACE TEMPORARY VIEW recordings AS SELECT * FROM parquet.`${dataset}/recordings/r*-?????.parquet`;

CREATE OR REPLACE TEMPORARY VIEW binaries AS SELECT * FROM parquet.`${dataset}/binaries/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW blocks AS SELECT * FROM parquet.`${dataset}/blocks/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW branches AS SELECT * FROM parquet.`${dataset}/branches/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW calls AS SELECT * FROM parquet.`${dataset}/calls/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW edges AS SELECT * FROM parquet.`${dataset}/edges/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW events AS SELECT * FROM parquet.`${dataset}/events/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW gaps AS SELECT * FROM parquet.`${dataset}/gaps/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW instructions AS SELECT * FROM parquet.`${dataset}/instructions/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW lines AS SELECT * FROM parquet.`${dataset}/lines/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW mappings AS SELECT * FROM parquet.`${dataset}/mappings/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW slices AS SELECT * FROM parquet.`${dataset}/slices/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW stacks AS SELECT * FROM parquet.`${dataset}/stacks/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW streams AS SELECT * FROM parquet.`${dataset}/streams/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW symbols AS SELECT * FROM parquet.`${dataset}/symbols/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW threads AS SELECT * FROM parquet.`${dataset}/threads/r*-?????.parquet`
    WHERE recording IN (SELECT recording FROM recordings);

-- These two are explained in schemas/views.sql. They need a dataset of format 2.
CREATE OR REPLACE TEMPORARY VIEW line_counts AS
    WITH copies AS (
        SELECT recording, dso, build_id, file, line,
            max(executions) AS executions, sum(instructions) AS instructions
        FROM lines
        WHERE file IS NOT NULL AND line IS NOT NULL
        GROUP BY recording, dso, build_id, file, line, coalesce(copy_address, function), inlined
    )
    SELECT recording, dso, build_id, file, line, sum(executions) AS executions, sum(instructions) AS instructions
    FROM copies
    GROUP BY ALL;

CREATE OR REPLACE TEMPORARY VIEW instruction_counts AS
    WITH numbered AS (
        SELECT *, explode(sequence(0, insn_count - 1)) AS n FROM blocks
    ), counted AS (
        SELECT recording, dso, build_id,
            address + CASE
                WHEN n = insn_count - 1 THEN last_address - address
                WHEN n = 0 OR end_address - address = 4 * insn_count THEN 4 * n
                WHEN end_address - address = 2 * insn_count THEN 2 * n
                ELSE 2 * n + 2 * length(replace(left(insn_sizes, n), '2', ''))
            END AS at_address,
            sum(executions) AS executions
        FROM numbered
        GROUP BY ALL
    ), ranges AS (
        SELECT *, explode(sequence(address, end_address - 1, 2L)) AS at_address FROM lines WHERE executions > 0
    ), functions AS (
        SELECT *, explode(sequence(address, address + size - 1, 2L)) AS at_address FROM symbols WHERE instructions > 0
    )
    SELECT c.recording, c.dso, c.build_id, f.symbol, f.address AS function, c.at_address AS address,
        c.executions, r.file, r.line, r.inlined
    FROM counted c
    LEFT JOIN functions f ON f.recording = c.recording AND f.dso = c.dso AND f.build_id <=> c.build_id
        AND f.at_address = c.at_address
    LEFT JOIN ranges r ON r.recording = c.recording AND r.dso = c.dso AND r.build_id <=> c.build_id
        AND r.at_address = c.at_address;
