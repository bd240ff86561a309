-- Puts each session's clicks in order: by time, then by the order column or the place in the line, and then as the
-- input has them. With a gap of 0 or more, a session here is a user, whose pauses of more than that begin a new visit.
-- Where several users share a session's ID, each has a visit, and the clicks of no user are one more.
-- Later statements set a status on the clicks that are excluded from training.
WITH deleted_ids AS (SELECT DISTINCT type, id FROM deleted),

ordered AS (
    SELECT
        *,
        row_number() OVER in_order AS position,
        :gap >= 0 AND time - lag(time) OVER in_order > :gap AS after_pause,
        min(user) OVER whole <> max(user) OVER whole AS is_shared
    FROM accepted_clicks
    WINDOW
        in_order AS (PARTITION BY in_test_file, session ORDER BY time, place, file, line),
        whole AS (PARTITION BY in_test_file, session)
)

SELECT
    in_test_file,
    session,
    if(is_shared, xxhash64(user), count_if(after_pause) OVER (PARTITION BY in_test_file, session ORDER BY position))
        AS visit,
    position,
    user,
    item,
    coalesce(time, 0) AS time,
    file,
    line,
    if(deleted_item.id IS NULL AND deleted_user.id IS NULL, NULL, 'deleted') AS status
FROM ordered
LEFT JOIN deleted_ids AS deleted_item ON deleted_item.type = :item_type AND deleted_item.id = item
LEFT JOIN deleted_ids AS deleted_user ON deleted_user.type = :user_type AND deleted_user.id = user
