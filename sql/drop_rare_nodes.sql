-- Drops the edges of nodes with fewer edges than their type's min_degree. It is one pass: a node that falls
-- below the minimum only because of this stays.
WITH rare AS (
    SELECT type, id
    FROM edges
    LATERAL VIEW stack(2, get(:src_type, relation), src, get(:dst_type, relation), dst) AS type, id
    WHERE status IS NULL
    GROUP BY type, id
    HAVING count(*) < get(:limit, type)
)

SELECT
    relation, src, dst, weight, time,
    coalesce(status, if(src_node.id IS NULL AND dst_node.id IS NULL, NULL, 'min_degree')) AS status
FROM edges
LEFT JOIN rare AS src_node ON src_node.type = get(:src_type, relation) AND src_node.id = src
LEFT JOIN rare AS dst_node ON dst_node.type = get(:dst_type, relation) AND dst_node.id = dst
