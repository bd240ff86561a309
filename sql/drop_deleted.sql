-- Drops the edges of the nodes on the delete list.
WITH deleted_ids AS (SELECT DISTINCT type, id FROM deleted)

SELECT relation, src, dst, weight, time, if(src_node.id IS NULL AND dst_node.id IS NULL, status, 'deleted') AS status
FROM edges
LEFT JOIN deleted_ids AS src_node ON src_node.type = get(:src_type, relation) AND src_node.id = src
LEFT JOIN deleted_ids AS dst_node ON dst_node.type = get(:dst_type, relation) AND dst_node.id = dst
