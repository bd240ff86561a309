-- Each relation's edges by status, and their heaviest weight, which shows whether a sum has overflowed.
-- The IDs of an edge that is held out or pruned still count towards max_id, so those edges give their largest.
SELECT
    relation,
    status,
    count(*) AS num_edges,
    max(weight) AS max_weight,
    -- Null unless every ID is a whole number.
    if(bool_and(status IS NOT NULL AND src RLIKE '^[0-9]{1,38}$'),
        max(try_cast(if(status IS NULL, NULL, src) AS DECIMAL(38))), NULL) AS max_src,
    if(bool_and(status IS NOT NULL AND dst RLIKE '^[0-9]{1,38}$'),
        max(try_cast(if(status IS NULL, NULL, dst) AS DECIMAL(38))), NULL) AS max_dst
FROM edges
GROUP BY relation, status
