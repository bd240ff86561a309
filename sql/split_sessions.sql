-- Holds out the sessions that end at the cut-off or later, and those of the test files. They lose the items that
-- no view learns from, since no model could rank those.
WITH marked AS (
    SELECT
        *,
        in_test_file OR max(if(status IS NULL, struct(time, file, line), NULL)) OVER (
            PARTITION BY in_test_file, session, visit
        ) >= struct(CAST(:time AS BIGINT) AS time, CAST(:file AS INT) AS file, CAST(:line AS BIGINT) AS line) AS is_test
    FROM clicks
),

seen AS (
    SELECT DISTINCT item, true AS is_seen
    FROM marked
    WHERE status IS NULL AND NOT if(:refits, in_test_file, is_test)
)

SELECT
    in_test_file, session, visit, position, user, item, time, file, line,
    coalesce(status, CASE WHEN is_seen IS NULL THEN 'unseen_test_item' WHEN is_test THEN 'held_out' END) AS status
FROM marked
LEFT JOIN seen USING (item)
