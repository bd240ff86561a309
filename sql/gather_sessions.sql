-- One row for each session, with its items by index. `split` is 1 if it is held out, 2 from a test file, or else 0.
WITH gathered AS (
    SELECT
        session AS id,
        visit,
        CASE WHEN in_test_file THEN 2 WHEN bool_or(status IS NOT NULL) THEN 1 ELSE 0 END AS split,
        max_by(user, if(user IS NULL OR in_test_file, NULL, position)) AS user,
        max(struct(time, file, line)) AS ending,
        sort_array(collect_list(struct(position, nodes.row - :first_row AS index))).index AS items
    FROM clicks
    JOIN nodes ON nodes.type = :item_type AND nodes.id = item
    WHERE status IS NULL OR status = 'held_out'
    GROUP BY in_test_file, session, visit
)

SELECT
    id,
    -- A user's list is made from the latest of their sessions. Sessions with no user are spread over the tasks.
    if(row_number() OVER (PARTITION BY user, if(user IS NULL, id, NULL) ORDER BY ending DESC) = 1, user, NULL) AS user,
    split,
    items,
    ending,
    gathered.user AS owner,
    xxhash64(id, visit) & 9223372036854775807 AS hash
FROM gathered
