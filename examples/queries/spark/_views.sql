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
