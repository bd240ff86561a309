-- Drops short sessions, then the items that are rare in the rest, and then the sessions that this leaves short.
-- It is one pass: an item that falls below the minimum only at the end stays.
WITH long_enough AS (
    SELECT
        in_test_file, session, visit, position, user, item, time, file, line,
        coalesce(status, if(
            count_if(status IS NULL) OVER (PARTITION BY in_test_file, session, visit) < :min_length, 'min_length', NULL
        )) AS status
    FROM clicks
),

rare AS (
    SELECT item, 'min_item_count' AS new_status
    FROM long_enough
    WHERE status IS NULL AND NOT in_test_file
    GROUP BY item
    HAVING count(*) < :min_item_count
),

common AS (
    SELECT in_test_file, session, visit, position, user, item, time, file, line, coalesce(status, new_status) AS status
    FROM long_enough
    LEFT JOIN rare USING (item)
)

SELECT
    in_test_file, session, visit, position, user, item, time, file, line,
    coalesce(status, if(
        count_if(status IS NULL) OVER (PARTITION BY in_test_file, session, visit) < :min_length, 'min_length', NULL
    )) AS status
FROM common
