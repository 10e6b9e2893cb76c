-- Views of an export for DuckDB, after which metrics.sql runs as it is. Name the export first:
--
--   SET VARIABLE dataset = 'exports';    -- or 's3://BUCKET/PREFIX'
CREATE OR REPLACE VIEW trials AS FROM read_parquet(getvariable('dataset') || '/trials/*.parquet', union_by_name = true);
CREATE OR REPLACE VIEW steps AS FROM read_parquet(getvariable('dataset') || '/steps/*.parquet', union_by_name = true);
CREATE OR REPLACE VIEW events AS FROM read_parquet(getvariable('dataset') || '/events/*.parquet', union_by_name = true);
CREATE OR REPLACE VIEW metrics AS FROM read_parquet(getvariable('dataset') || '/metrics/*.parquet', union_by_name = true);
