{# What the migrations have in common. A released migration must render as it did, so add here but do not change. #}

{# Rows are partitioned by arrival, which retention counts from: a sender's clock may say anything. #}
{% macro replacing(key) -%}
ENGINE = ReplacingMergeTree(version)
PARTITION BY toMonday(received)
ORDER BY ({{ key }})
SETTINGS default_compression_codec = 'ZSTD(1)', fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 30
{%- endmacro %}

{% macro null_if_empty(columns) -%}
{% for column in columns.split() %}nullIf({{ column }}, '') AS {{ column }}{{ ", " if not loop.last }}{% endfor %}
{%- endmacro %}

{% set kind -%}
Enum8('other' = 0, 'model' = 1, 'embedding' = 2, 'tool' = 3, 'agent' = 4, 'chain' = 5, 'retrieval' = 6, 'rerank' = 7,
    'memory' = 8, 'approval' = 9, 'compaction' = 10, 'handoff' = 11, 'guardrail' = 12, 'evaluation' = 13)
{%- endset %}

{% set duration_ms -%}
if(end >= start AND toUnixTimestamp64Nano(start) > 0, (toUnixTimestamp64Nano(end) - toUnixTimestamp64Nano(start)) / 1e6, NULL)
{%- endset %}

{% set origin -%}
CAST(JSONExtractKeysAndValues(resource, 'attributes', 'String'), 'Map(String, String)') AS resource_attributes,
nullIf(JSONExtractString(scope, 'name'), '') AS scope_name
{%- endset %}

{# The columns that a call known from a log has too. #}
{% set logged_names = "provider request_model response_model usage_status tool_name error_type provider_stop_reason
    stop_reason service service_version agent_name".split() %}
{% set logged_counts = "input_tokens output_tokens cache_read_tokens cache_write_tokens reasoning_tokens".split() %}
{% set logged_costs = "cost_usd input_cost_usd output_cost_usd cache_cost_usd cache_savings_usd".split() %}

{% set same_period %}since = {since:DateTime64(9, 'UTC')}, until = {until:DateTime64(9, 'UTC')}{% endset %}
{% set of_the_traces %}trace_id IN {ids:Array(String)}{% endset %}
{% set all_time %}since = '1960-01-01', until = '2262-04-11 23:47:16.854775807'{% endset %}
