CREATE TABLE _store (format_version INTEGER, fold INTEGER);
INSERT INTO _store VALUES (0, 0);

-- `fold` numbers the transaction that wrote a row. It rises through each table, so DuckDB's block
-- statistics find a task's rows without an index, however large the store.

CREATE TABLE _records (fold INTEGER, task_key BIGINT, packed BLOB);

CREATE TABLE _links (fold INTEGER, task_key BIGINT, link BIGINT, minute INTEGER, moves BOOLEAN);

CREATE TABLE tasks (
    task_id VARCHAR,
    variant VARCHAR,
    pair_key BIGINT,
    service VARCHAR,
    outcome VARCHAR,
    started_at TIMESTAMP,
    ended_at TIMESTAMP,
    input_tokens BIGINT,
    output_tokens BIGINT,
    model_calls BIGINT,
    model_calls_without_usage BIGINT,
    tool_calls BIGINT,
    repeated_calls BIGINT,
    carried_tokens BIGINT,
    opening_tokens BIGINT,
    definition_tokens BIGINT,
    turn_tokens BIGINT,
    loops BIGINT,
    wasted_tokens BIGINT,
    step_limit BOOLEAN,
    dropped BIGINT,
    token_scale DOUBLE,
    finished BOOLEAN,
    traced BOOLEAN,
    task_key BIGINT,
    fold INTEGER
);

CREATE TABLE model_calls (
    task_id VARCHAR,
    variant VARCHAR,
    context VARCHAR,
    turn BIGINT,
    started_at TIMESTAMP,
    model VARCHAR,
    provider VARCHAR,
    input_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    cache_write_1h_tokens BIGINT,
    output_tokens BIGINT,
    usage_gap VARCHAR,
    opening_tokens BIGINT,
    definition_tokens BIGINT,
    turn_tokens BIGINT,
    result_tokens BIGINT,
    unexplained_tokens BIGINT,
    compacted BOOLEAN,
    in_loop BOOLEAN,
    task_key BIGINT,
    fold INTEGER
);

CREATE TABLE tool_calls (
    task_id VARCHAR,
    variant VARCHAR,
    context VARCHAR,
    turn BIGINT,
    started_at TIMESTAMP,
    duration_ms BIGINT,
    tool VARCHAR,
    call_id VARCHAR,
    error VARCHAR,
    chars BIGINT,
    bytes BIGINT,
    tokens BIGINT,
    tokens_basis VARCHAR,
    returned_chars BIGINT,
    returned_tokens BIGINT,
    sends BIGINT,
    carried_tokens BIGINT,
    carried_basis VARCHAR,
    unscaled_carried_tokens BIGINT,
    truncation VARCHAR,
    truncation_evidence VARCHAR,
    original_size DOUBLE,
    original_unit VARCHAR,
    ceiling_digest BIGINT,
    repeat_count BIGINT,
    refetched BOOLEAN,
    in_loop BOOLEAN,
    rows BIGINT,
    tsv_tokens BIGINT,
    compact_tokens BIGINT,
    base64_tokens BIGINT,
    media_count BIGINT,
    media_bytes BIGINT,
    structured_chars BIGINT,
    media_duplicated BOOLEAN,
    budget BIGINT,
    guard VARCHAR,
    unguarded_chars BIGINT,
    unguarded_tokens BIGINT,
    carried_in_loops BIGINT,
    arguments_preview VARCHAR,
    result_preview VARCHAR,
    task_key BIGINT,
    fold INTEGER
);

CREATE TABLE loops (
    task_id VARCHAR,
    variant VARCHAR,
    context VARCHAR,
    started_at TIMESTAMP,
    ended_at TIMESTAMP,
    tool VARCHAR,
    cycle VARCHAR,
    calls BIGINT,
    rounds BIGINT,
    cause VARCHAR,
    wasted_tokens BIGINT,
    ongoing BOOLEAN,
    task_key BIGINT,
    fold INTEGER
);

CREATE TABLE symptoms (
    task_id VARCHAR,
    variant VARCHAR,
    kind VARCHAR,
    tool VARCHAR,
    calls BIGINT,
    task_key BIGINT,
    fold INTEGER
);

CREATE TABLE tool_totals (
    task_id VARCHAR,
    variant VARCHAR,
    tool VARCHAR,
    model VARCHAR,
    calls BIGINT,
    tokens BIGINT,
    max_chars BIGINT,
    carried_tokens BIGINT,
    billed_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    errors BIGINT,
    truncated BIGINT,
    looping BIGINT,
    unsized BIGINT,
    estimated BIGINT,
    from_usage BIGINT,
    inferred BIGINT,
    media_count BIGINT,
    budget BIGINT,
    log_tokens BIGINT,
    log_tokens_squared BIGINT,
    started_at TIMESTAMP,
    task_key BIGINT,
    fold INTEGER
);

CREATE TABLE model_totals (
    task_id VARCHAR,
    variant VARCHAR,
    model VARCHAR,
    provider VARCHAR,
    usage_gap VARCHAR,
    tier BIGINT,
    day BIGINT,
    calls BIGINT,
    input_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    cache_write_1h_tokens BIGINT,
    output_tokens BIGINT,
    task_key BIGINT,
    fold INTEGER
);

CREATE TABLE savings (
    task_id VARCHAR,
    variant VARCHAR,
    tool VARCHAR,
    kind VARCHAR,
    calls BIGINT,
    tokens BIGINT,
    removed_tokens BIGINT,
    saving_tokens BIGINT,
    saving_in_loops BIGINT,
    task_key BIGINT,
    fold INTEGER
);

CREATE TABLE fields (
    task_id VARCHAR,
    variant VARCHAR,
    tool VARCHAR,
    field VARCHAR,
    calls BIGINT,
    rows BIGINT,
    tokens BIGINT,
    carried_tokens BIGINT,
    carried_in_loops BIGINT,
    empty BOOLEAN,
    constant BIGINT,
    task_key BIGINT,
    fold INTEGER
);

CREATE TABLE definitions (
    task_id VARCHAR,
    variant VARCHAR,
    tool VARCHAR,
    tokens BIGINT,
    carried_tokens BIGINT,
    calls BIGINT,
    task_key BIGINT,
    fold INTEGER
);
