-- How many clicks have each status, and how many distinct items they have. A dropped item still counts towards max_id.
SELECT
    status,
    count(*) AS num_clicks,
    count(DISTINCT item) AS num_items,
    -- Null unless every ID is a whole number.
    if(bool_and(item RLIKE '^[0-9]{1,38}$'), max(try_cast(item AS DECIMAL(38))), NULL) AS max_item
FROM clicks
GROUP BY status
