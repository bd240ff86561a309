-- Drops the edges of the nodes on the delete list.
WITH gone AS (SELECT DISTINCT type, id FROM deleted)

SELECT relation, src, dst, weight, time, if(src_node.id IS NULL AND dst_node.id IS NULL, NULL, 'deleted') AS fate
FROM edges
LEFT JOIN gone AS src_node ON src_node.type = get(:src_type, relation) AND src_node.id = src
LEFT JOIN gone AS dst_node ON dst_node.type = get(:dst_type, relation) AND dst_node.id = dst
