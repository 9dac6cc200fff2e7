-- DuckDB views of an etm2parquet dataset, and macros for its addresses.
--
--   SET VARIABLE dataset = 'path/to/dataset';  -- the working directory, if not set
--   .read path/to/dataset/_views.sql
--
-- A view shows only complete recordings: those with a row in `recordings`.

-- The pattern leaves out stray copies, such as '...-00000 (1).parquet'.
CREATE OR REPLACE MACRO table_files(name) AS
    coalesce(getvariable('dataset'), '.') || '/' || name
    || '/r????????????????????????????????-?????.parquet';

-- Addresses are signed, so a kernel's are negative and '0xffff...'::BIGINT fails.
-- parse_address('0xffff800008010000') and parse_address('4005d0') give a column's value.
CREATE OR REPLACE MACRO parse_address(digits) AS
    ('0x' || regexp_replace(digits, '^0[xX]', ''))::UBIGINT::BIT::BIGINT;

-- format_address(from_ip) gives '0xffff800008010000'.
CREATE OR REPLACE MACRO format_address(address) AS
    '0x' || lower(hex(address::BIGINT));

-- Opcodes are signed too. parse_opcode('d65f03c0') gives a column's value, and format_opcode(opcode)
-- gives 'd65f03c0', as objdump shows it.
CREATE OR REPLACE MACRO parse_opcode(digits) AS
    ('0x' || regexp_replace(digits, '^0[xX]| ', '', 'g'))::UINTEGER::BIT::INTEGER;

CREATE OR REPLACE MACRO format_opcode(opcode) AS
    printf('%08x', opcode::BIGINT & 4294967295);

-- A function's name as `etm2parquet report` prints it: 'main', or 'libsqlite3.so+0x4f2a0'.
CREATE OR REPLACE MACRO function_name(dso, symbol, function) AS
    coalesce(
        symbol,
        regexp_extract(dso, '[^/]*$') || coalesce('+' || format_address(function), ''),
        '[unknown]'
    );

CREATE OR REPLACE VIEW recordings AS FROM read_parquet(table_files('recordings'));

CREATE OR REPLACE VIEW binaries AS FROM read_parquet(table_files('binaries'))
    WHERE recording IN (SELECT recording FROM recordings);

-- Each UNION adds the columns that the views at the end need, to a dataset of format 1.
CREATE OR REPLACE VIEW blocks AS FROM read_parquet(table_files('blocks'))
    WHERE recording IN (SELECT recording FROM recordings)
    UNION ALL BY NAME SELECT NULL::VARCHAR AS isa, NULL::VARCHAR AS insn_sizes WHERE false;

CREATE OR REPLACE VIEW branches AS FROM read_parquet(table_files('branches'))
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE VIEW calls AS FROM read_parquet(table_files('calls'))
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE VIEW edges AS FROM read_parquet(table_files('edges'))
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE VIEW events AS FROM read_parquet(table_files('events'))
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE VIEW gaps AS FROM read_parquet(table_files('gaps'))
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE VIEW instructions AS FROM read_parquet(table_files('instructions'))
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE VIEW lines AS FROM read_parquet(table_files('lines'))
    WHERE recording IN (SELECT recording FROM recordings)
    UNION ALL BY NAME SELECT NULL::BIGINT AS copy_address WHERE false;

CREATE OR REPLACE VIEW mappings AS FROM read_parquet(table_files('mappings'))
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE VIEW slices AS FROM read_parquet(table_files('slices'))
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE VIEW stacks AS FROM read_parquet(table_files('stacks'))
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE VIEW streams AS FROM read_parquet(table_files('streams'))
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE VIEW symbols AS FROM read_parquet(table_files('symbols'))
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE VIEW threads AS FROM read_parquet(table_files('threads'))
    WHERE recording IN (SELECT recording FROM recordings);

-- One row for each source line that has code, in a recording's binary. A copy of a line ran as often
-- as its most-run instruction, and the copies add up.
CREATE OR REPLACE VIEW line_counts AS
    WITH copies AS (
        SELECT recording, dso, build_id, file, line,
            max(executions) AS executions, sum(instructions) AS instructions
        FROM lines
        WHERE file IS NOT NULL AND line IS NOT NULL
        GROUP BY recording, dso, build_id, file, line, coalesce(copy_address, function), inlined
    )
    SELECT recording, dso, build_id, file, line,
        sum(executions)::BIGINT AS executions, sum(instructions)::BIGINT AS instructions
    FROM copies
    GROUP BY ALL;

-- One row for each instruction that ran, in a recording's binary, with its function and source line.
-- Format 1 does not say where the instructions inside a T32 block of mixed sizes begin: `address` is NULL.
CREATE OR REPLACE VIEW instruction_counts AS
    WITH numbered AS (
        SELECT *, unnest(range(insn_count)) AS n FROM blocks
    ), counted AS (
        SELECT recording, dso, build_id,
            address + CASE
                WHEN n = insn_count - 1 THEN last_address - address
                WHEN n = 0 OR end_address - address = 4 * insn_count THEN 4 * n
                WHEN end_address - address = 2 * insn_count THEN 2 * n
                ELSE 2 * n + 2 * length(replace(left(insn_sizes, n), '2', ''))
            END AS at_address,
            sum(executions)::BIGINT AS executions
        FROM numbered
        GROUP BY ALL
    ), ranges AS (
        SELECT *, unnest(range(address, end_address, 2)) AS at_address FROM lines WHERE executions > 0
    ), functions AS (
        SELECT *, unnest(range(address, address + size, 2)) AS at_address FROM symbols WHERE instructions > 0
    )
    SELECT c.recording, c.dso, c.build_id, f.symbol, f.address AS function, c.at_address AS address,
        c.executions, r.file, r.line, r.inlined
    FROM counted c
    LEFT JOIN functions f ON (f.recording, f.dso, f.build_id) IS NOT DISTINCT FROM (c.recording, c.dso, c.build_id)
        AND f.at_address = c.at_address
    LEFT JOIN ranges r ON (r.recording, r.dso, r.build_id) IS NOT DISTINCT FROM (c.recording, c.dso, c.build_id)
        AND r.at_address = c.at_address;
