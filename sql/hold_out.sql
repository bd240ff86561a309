-- Holds out every edge between the pairs of the relation that are no older than the cut-off. A new node keeps its
-- edges: without an older one it could not be scored, and would be missing from the version.
WITH newest AS (
    SELECT pair
    FROM paired_edges
    WHERE status IS NULL
    GROUP BY pair
    HAVING bool_or(relation = :relation)
        AND (min(time) > :first_time OR (min(time) = :first_time AND pair >= :pair))
),

established AS (
    SELECT DISTINCT explode(array(src_hash, dst_hash)) AS node
    FROM paired_edges
    LEFT ANTI JOIN newest USING (pair)
    WHERE status IS NULL
)

SELECT
    relation,
    src,
    dst,
    weight,
    time,
    coalesce(status, if(newest.pair IS NULL OR src_node.node IS NULL OR dst_node.node IS NULL, NULL, 'held_out')) AS status
FROM paired_edges
LEFT JOIN newest ON newest.pair = paired_edges.pair
LEFT JOIN established AS src_node ON src_node.node = src_hash
LEFT JOIN established AS dst_node ON dst_node.node = dst_hash
