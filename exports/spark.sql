-- Views of an export for Spark, after which metrics.sql runs as it is. Name the export first:
--
--   SET dataset = s3a://BUCKET/PREFIX
CREATE OR REPLACE TEMPORARY VIEW trials USING parquet OPTIONS (path '${dataset}/trials', mergeSchema 'true');
CREATE OR REPLACE TEMPORARY VIEW steps USING parquet OPTIONS (path '${dataset}/steps', mergeSchema 'true');
CREATE OR REPLACE TEMPORARY VIEW events USING parquet OPTIONS (path '${dataset}/events', mergeSchema 'true');
CREATE OR REPLACE TEMPORARY VIEW metrics USING parquet OPTIONS (path '${dataset}/metrics', mergeSchema 'true');
