-- Spark views of an etm2parquet dataset, which show only complete recordings.
--
--   spark-sql --define dataset=path/to/dataset -i _views.sql -f hot_functions.sql

CREATE OR REPLACE TEMPORARY VIEW recordings AS SELECT * FROM parquet.`${dataset}/recordings`;

CREATE OR REPLACE TEMPORARY VIEW binaries AS SELECT * FROM parquet.`${dataset}/binaries`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW blocks AS SELECT * FROM parquet.`${dataset}/blocks`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW branches AS SELECT * FROM parquet.`${dataset}/branches`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW calls AS SELECT * FROM parquet.`${dataset}/calls`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW edges AS SELECT * FROM parquet.`${dataset}/edges`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW events AS SELECT * FROM parquet.`${dataset}/events`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW gaps AS SELECT * FROM parquet.`${dataset}/gaps`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW instructions AS SELECT * FROM parquet.`${dataset}/instructions`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW lines AS SELECT * FROM parquet.`${dataset}/lines`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW mappings AS SELECT * FROM parquet.`${dataset}/mappings`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW slices AS SELECT * FROM parquet.`${dataset}/slices`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW stacks AS SELECT * FROM parquet.`${dataset}/stacks`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW streams AS SELECT * FROM parquet.`${dataset}/streams`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW symbols AS SELECT * FROM parquet.`${dataset}/symbols`
    WHERE recording IN (SELECT recording FROM recordings);

CREATE OR REPLACE TEMPORARY VIEW threads AS SELECT * FROM parquet.`${dataset}/threads`
    WHERE recording IN (SELECT recording FROM recordings);
