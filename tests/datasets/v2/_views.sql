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

CREATE OR REPLACE VIEW blocks AS FROM read_parquet(table_files('blocks'))
    WHERE recording IN (SELECT recording FROM recordings);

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
    WHERE recording IN (SELECT recording FROM recordings);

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
