{# The views of calls, in which a call that was recorded more than once counts once. #}

{# Each `wanted` logged call `l`, with the span `c` that records it too, if there is one. #}
{% macro from_logs(wanted) -%}
FROM (SELECT * FROM stored_logged_calls FINAL WHERE {{ wanted }}) AS l
LEFT JOIN (
    SELECT * FROM stored_calls FINAL
    WHERE counted AND session_id != '' AND (toDate32(start), session_id) IN (
        SELECT toDate32(start) + arrayJoin([-1, 0, 1]), session_id FROM stored_logged_calls WHERE {{ wanted }})
) AS c ON l.session_id = c.session_id AND l.kind = c.kind AND ifNull(l.input_tokens, -1) = ifNull(c.input_tokens, -1)
    AND l.start <= c.end AND l.end >= c.start
ORDER BY abs(dateDiff('microsecond', l.end, c.end)), l.record_id
LIMIT 1 BY c.trace_id, if(c.counted, c.span_id, l.span_id)
SETTINGS join_use_nulls = 0
{%- endmacro %}

{# The `wanted` logged calls, as rows of `stored_calls`. One that a span records too keeps that span's ids and times. #}
{% macro logged(wanted) -%}
SELECT c.* EXCEPT (trace_id, counted) REPLACE (
    {% for column in ["span_id", "start", "end", "kind", "failed", "session_id"] %}
    if(c.counted, c.{{ column }}, l.{{ column }}) AS {{ column }},
    {% endfor %}
    {% for column in logged_names + ["user_id", "tool_call_id"] %}
    if(c.{{ column }} != '', c.{{ column }}, l.{{ column }}) AS {{ column }},
    {% endfor %}
    {% for column in logged_counts + logged_costs %}ifNull(l.{{ column }}, c.{{ column }}) AS {{ column }}, {% endfor %}
    ifNull(c.first_token_ms, l.first_token_ms) AS first_token_ms), c.trace_id AS trace_id
{{ from_logs(wanted) }}
{%- endmacro %}

{# A few too many do no harm, so `near` only chooses what to read, and is not tried on each row. #}
{% macro shares_a_fingerprint(wanted, near) -%}
fingerprint IN (
    SELECT fingerprint FROM stored_calls
    WHERE indexHint({{ near }}) AND fingerprint != 0
    {% if wanted != near %}
        AND fingerprint IN (SELECT fingerprint FROM stored_calls WHERE {{ wanted }} AND fingerprint != 0)
    {% endif %}
    GROUP BY fingerprint HAVING count() > 1)
{%- endmacro %}

{% macro shares_a_likeness(wanted, near) -%}
likeness IN (
    SELECT likeness FROM stored_calls
    WHERE {{ near }} AND likeness IN (SELECT likeness FROM stored_calls WHERE {{ wanted }} AND is_root AND likeness != 0)
    GROUP BY likeness HAVING min(scope) != max(scope))
{%- endmacro %}

{# Without FINAL this is quick, and it spares reading all other traces with FINAL. #}
{% macro has_a_total(wanted) -%}
trace_id IN (SELECT trace_id FROM stored_calls WHERE {{ wanted }} AND usage_status = 'total')
{%- endmacro %}

{# The copies among the calls that are `wanted`, and perhaps some others. Their originals are sought in those `near`. #}
{% macro copies(wanted, near, logs) -%}
-- One call recorded in two traces has one response id, one usage and overlapping times. The first to start counts.
SELECT trace_id, span_id
FROM stored_calls FINAL
WHERE {{ near }} AND counted AND {{ shares_a_fingerprint(wanted, near) }}
QUALIFY start < max(end) OVER (
    PARTITION BY fingerprint ORDER BY start, end DESC, trace_id, span_id
    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
UNION ALL
-- Without a response id it takes more: a span that began a trace of its own, wholly inside its like from another library.
SELECT trace_id, span_id
FROM stored_calls FINAL
WHERE {{ near }} AND counted AND {{ shares_a_likeness(wanted, near) }}
WINDOW by_start AS (
    PARTITION BY likeness ORDER BY start, end DESC, trace_id, span_id ROWS BETWEEN 1 PRECEDING AND 1 PRECEDING)
QUALIFY is_root AND end <= any(end) OVER by_start AND scope != any(scope) OVER by_start
    AND (response_id = '' OR any(response_id) OVER by_start = '')
UNION ALL
-- An agent's total stood in for its calls, which then arrived in another part of the trace.
SELECT total.trace_id, total.span_id
FROM (
    SELECT trace_id, start, received, input_tokens FROM stored_calls FINAL
    WHERE {{ near }} AND {{ has_a_total(wanted) }} AND counted AND kind = 'model' AND usage_status != 'total'
) AS call
JOIN (
    SELECT trace_id, span_id, start, end, received, input_tokens FROM stored_calls FINAL
    WHERE {{ wanted }} AND {{ has_a_total(wanted) }} AND counted AND usage_status = 'total'
) AS total ON call.trace_id = total.trace_id
WHERE call.received != total.received AND call.start BETWEEN total.start AND total.end
    AND ifNull(call.input_tokens <= total.input_tokens, true)
UNION ALL
-- These come back with what their logs add.
SELECT * FROM (SELECT c.trace_id AS trace_id, c.span_id AS span_id {{ from_logs(logs) }})
{%- endmacro %}

{% set every_call -%}
SELECT
    trace_id, span_id, toString(kind) AS kind, start AS start_time, {{ duration_ms }} AS duration_ms,
    {{ null_if_empty("provider request_model response_model response_id usage_status tool_name tool_call_id error_type
        business_outcome provider_stop_reason stop_reason operation_id phase service agent_name session_id user_id
        service_version prompt_name prompt_version") }},
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens,
    cost_usd, input_cost_usd, output_cost_usd, cache_cost_usd, cache_savings_usd, failed, attempt_number, first_token_ms,
    nullIf(system_digest, 0) AS system_digest, context_system, context_user, context_history, context_tools,
    context_tool_results, context_retrieval, context_memory, context_estimated
{%- endset %}

{% set days_around -%}
toDate32(start) BETWEEN toDate32({since:DateTime64(9, 'UTC')}) - 1 AND toDate32({until:DateTime64(9, 'UTC')}) + 1
{%- endset %}

{% set in_period %}BETWEEN {since:DateTime64(9, 'UTC')} AND {until:DateTime64(9, 'UTC')}{% endset %}
{% set of_their_sessions %}session_id IN (SELECT session_id FROM stored_calls WHERE {{ of_the_traces }}){% endset %}

{# The calls that started in a period, or whose trace did if their own clock was broken. #}
{% macro within(select) -%}
{{ select }}
FROM stored_calls FINAL
WHERE counted
    AND (start {{ in_period }} OR ((start < '2000-01-01' OR start >= '2100-01-01') AND trace_start {{ in_period }}))
    AND (trace_id, span_id) NOT IN (
{{ copies(days_around, days_around, days_around) }})
UNION ALL
{{ select }}
FROM ({{ logged(days_around) }})
WHERE start {{ in_period }}
{%- endmacro %}

-- It reads less than a WHERE on `calls` does.
CREATE OR REPLACE VIEW calls_within AS
{{ within(every_call) }};

-- The same rows, with only what is summed and grouped by, as it is stored. Over millions of calls that is much quicker.
CREATE OR REPLACE VIEW amounts_within AS
{{ within("SELECT
    trace_id, kind, failed, " ~ duration_ms ~ " AS duration_ms,
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd, cache_savings_usd,
    request_model, response_model, tool_name, phase, agent_name, session_id, user_id") }};

CREATE OR REPLACE VIEW calls AS SELECT * FROM calls_within({{ all_time }});

-- The calls of some traces. This too reads less.
CREATE OR REPLACE VIEW calls_of AS
{{ every_call }}
FROM stored_calls FINAL
WHERE counted AND {{ of_the_traces }} AND (trace_id, span_id) NOT IN (
{{ copies(of_the_traces, "true", of_their_sessions) }})
UNION ALL
{{ every_call }}
FROM ({{ logged(of_their_sessions) }})
WHERE {{ of_the_traces }};

-- Merely planning `calls_of` takes longer than reading a trace, and most traces have nothing to correct.
-- These are the calls that a branch of `copies` could name. Where there are none, `plain_calls_of` has the same rows.
CREATE OR REPLACE VIEW doubtful_calls_of AS
SELECT trace_id, span_id FROM stored_calls
WHERE {{ of_the_traces }} AND (
    {{ shares_a_fingerprint(of_the_traces, "true") }}
    OR {{ shares_a_likeness(of_the_traces, "true") }}
    OR usage_status = 'total'
    OR session_id IN (SELECT session_id FROM stored_logged_calls));

-- A call that is not `is_unusual` can be doubtful only by its `fingerprint`, which is quicker to look up by itself.
CREATE OR REPLACE VIEW plain_calls_of AS
{{ every_call }},
    fingerprint,
    (is_root AND likeness != 0) OR usage_status = 'total' OR session_id IN (SELECT session_id FROM stored_logged_calls)
        AS is_unusual
FROM stored_calls FINAL
WHERE counted AND {{ of_the_traces }};
