-- A trace can arrive in parts: from two sidecars, or after its grace period. Each release replaces its own part.
CREATE TABLE IF NOT EXISTS stored_traces (
    received DateTime64(9, 'UTC'),
    version Int64,
    trace_id String,
    part Int64,
    start DateTime64(9, 'UTC'),
    end DateTime64(9, 'UTC'),
    -- Counting ids rather than adding counts keeps `span_count` exact when two parts overlap.
    `spans.id` Array(UInt64),
    has_root Bool,
    has_error Bool,
    name LowCardinality(String),
    service LowCardinality(String),
    agent_name LowCardinality(String),
    session_id String,
    user_id String,
    kept Bool,
    keep_reason LowCardinality(String),
    incomplete Bool,
    -- Its spans only deliver scores for a run, and are no part of it.
    only_scores Bool,
    approval_wait_ms Nullable(Float64),
    parallelism Nullable(Float64),
    wasted_cost_usd Nullable(Float64),
    INDEX by_trace trace_id TYPE bloom_filter(0.001) GRANULARITY 1
) {{ replacing("trace_id, part") }};

{# Each trace's parts merged, without its totals. #}
{% macro heads(wanted) -%}
WITH (NOT p.has_root, p.start) AS rank
SELECT
    trace_id, min(p.start) AS start_time, max(p.end) AS end_time,
    (toUnixTimestamp64Nano(end_time) - toUnixTimestamp64Nano(start_time)) / 1e6 AS duration_ms,
    length(groupUniqArrayArray(spans.id)) AS span_count,
    max(p.has_error) AS has_error, max(p.has_root) AS has_root,
    {% for column in ["name", "service", "agent_name", "session_id", "user_id"] %}
    argMin(nullIf(CAST(p.{{ column }} AS String), ''), rank) AS {{ column }},
    {% endfor %}
    max(p.kept) AS kept, argMax(CAST(p.keep_reason AS String), (p.kept, p.has_error, version)) AS keep_reason,
    toBool(max(p.incomplete) OR min(p.kept) != max(p.kept)) AS incomplete
FROM stored_traces AS p FINAL
WHERE NOT p.only_scores AND {{ wanted }}
GROUP BY trace_id
{%- endmacro %}

CREATE OR REPLACE VIEW trace_heads AS
{{ heads("true") }};

{# Totals are sums over `calls`, so the two always agree. analysis/run.py makes the same sums for one trace. #}
{% macro with_totals(traces, calls) -%}
SELECT *
FROM ({{ traces }}) AS heads
LEFT JOIN (
    SELECT
        trace_id,
        countIf(kind = 'model') AS model_calls,
        countIf(kind = 'tool') AS tool_calls,
        countIf(failed) AS failed_calls,
        {% for column in ["input_tokens", "output_tokens", "cache_read_tokens"] %}
        sumIf(c.{{ column }}, kind = 'model') AS {{ column }},
        {% endfor %}
        sum(c.cost_usd) AS cost_usd,
        countIf(kind != 'tool' AND c.cost_usd IS NULL) AS calls_without_cost
    FROM {{ calls }} AS c
    GROUP BY trace_id
) AS totals USING trace_id
SETTINGS join_use_nulls = 0
{%- endmacro %}

-- The traces that lie wholly in a period.
CREATE OR REPLACE VIEW traces_within AS
{{ with_totals("SELECT * FROM trace_heads
    WHERE start_time >= {since:DateTime64(9, 'UTC')} AND end_time <= {until:DateTime64(9, 'UTC')}",
    "amounts_within(" ~ same_period ~ ")") }};

CREATE OR REPLACE VIEW traces_of AS
{{ with_totals(heads(of_the_traces), "calls_of(ids = {ids:Array(String)})") }};

-- For traces that have no `doubtful_calls_of`.
CREATE OR REPLACE VIEW plain_traces_of AS
{{ with_totals(heads(of_the_traces), "(
    SELECT trace_id, kind, failed, input_tokens, output_tokens, cache_read_tokens, cost_usd
    FROM stored_calls FINAL WHERE counted AND " ~ of_the_traces ~ ")") }};

CREATE OR REPLACE VIEW traces AS SELECT * FROM traces_within({{ all_time }});
