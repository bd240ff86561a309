-- Gives each input row its verdict: a reason to reject or drop it, or null to accept it.
-- The parameters are arrays with one entry for each relation. A click is a row from its session to its item.
WITH typed AS (
    SELECT
        *,
        get(:src_is_integer, relation) AS src_is_integer,
        get(:dst_is_integer, relation) AS dst_is_integer,
        CASE WHEN get(:src_is_integer, relation) THEN try_cast(src AS BIGINT) END AS src_number,
        CASE WHEN get(:dst_is_integer, relation) THEN try_cast(dst AS BIGINT) END AS dst_number,
        nullif(get(:src_max_id, relation), -1) AS src_max_id,
        nullif(get(:dst_max_id, relation), -1) AS dst_max_id,
        CASE
            WHEN weight IS NULL THEN 1D
            -- Java would read "3d" and "2f" as numbers.
            WHEN NOT weight RLIKE '[0-9.][dDfF]$' THEN try_cast(weight AS DOUBLE)
        END AS weight_number
    FROM input_rows
),

judged AS (
    SELECT
        *,
        CASE
            WHEN problem IS NOT NULL THEN problem
            WHEN src IS NULL THEN 'src_missing'
            WHEN dst IS NULL THEN 'dst_missing'
            WHEN src_is_integer AND src_number IS NULL THEN 'src_not_integer'
            WHEN dst_is_integer AND dst_number IS NULL THEN 'dst_not_integer'
            WHEN src_max_id IS NOT NULL AND src_number < 0 THEN 'src_negative'
            WHEN dst_max_id IS NOT NULL AND dst_number < 0 THEN 'dst_negative'
            WHEN src_number > src_max_id THEN 'src_above_max_id'
            WHEN dst_number > dst_max_id THEN 'dst_above_max_id'
            -- NaN comes first, because Spark holds it to be greater than every number.
            WHEN weight_number IS NULL OR isnan(weight_number) THEN 'weight_not_number'
            WHEN abs(weight_number) = double('Infinity') THEN 'weight_infinite'
            WHEN weight_number < 0 THEN 'weight_negative'
            WHEN factor IS NULL THEN 'unknown_event'
            WHEN weight_number * factor = 0 THEN 'zero_weight'
        END AS reason
    FROM typed
)

SELECT
    relation,
    -- An integer ID has one spelling from here on, so that 07 and 7 are the same node.
    coalesce(CAST(src_number AS STRING), src) AS src,
    coalesce(CAST(dst_number AS STRING), dst) AS dst,
    -- The factor is the event's weight, times the decay with the partition's age.
    weight_number * factor AS weight,
    time,
    user,
    place,
    file,
    line,
    reason,
    CASE
        WHEN reason IS NULL THEN NULL
        WHEN problem IS NOT NULL THEN text
        WHEN endswith(reason, '_missing') THEN concat(coalesce(src, ''), ',', coalesce(dst, ''))
        WHEN startswith(reason, 'src') THEN src
        WHEN startswith(reason, 'dst') THEN dst
        WHEN reason = 'unknown_event' THEN event
        ELSE weight
    END AS value
FROM judged
