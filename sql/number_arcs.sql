-- Each edge as an arc in both directions, between rows instead of IDs.
-- A symmetric relation has one direction, which holds both arcs, or one for a self-loop.
WITH numbered AS (
    SELECT edges.relation, src_node.row AS src_row, dst_node.row AS dst_row, edges.weight, edges.status
    FROM edges
    JOIN nodes AS src_node ON src_node.type = get(:src_type, edges.relation) AND src_node.id = edges.src
    JOIN nodes AS dst_node ON dst_node.type = get(:dst_type, edges.relation) AND dst_node.id = edges.dst
)

SELECT
    CASE WHEN status IS NULL THEN 0 WHEN status = 'held_out' THEN 1 ELSE 2 END AS kind,
    relation,
    reversed AND NOT get(:symmetric, relation) AS backward,
    src,
    dst,
    weight
FROM numbered
LATERAL VIEW stack(2, false, src_row, dst_row, true, dst_row, src_row) AS reversed, src, dst
WHERE NOT (reversed AND get(:symmetric, relation) AND src = dst)
