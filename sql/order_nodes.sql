-- Every node, in the order of its row. Each type is then one range of rows, the busiest rows sit together
-- in cache, and row % n spreads the nodes evenly by degree.
WITH ends AS (
    SELECT type, id, if(status IS NULL, 1L, 0L) AS num_edges
    FROM edges
    LATERAL VIEW stack(2, get(:src_type, relation), src, get(:dst_type, relation), dst) AS type, id
    WHERE status IS NULL OR status = 'not_learnt'

    UNION ALL

    -- An item's clicks count as edges.
    SELECT :item_type, item, 1L
    FROM clicks
    WHERE status IS NULL

    UNION ALL

    SELECT type, id, 0L
    FROM listed
    LEFT ANTI JOIN deleted USING (type, id)
)

SELECT type, id, sum(num_edges) AS degree
FROM ends
GROUP BY type, id
ORDER BY type, degree DESC, id
