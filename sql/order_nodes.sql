-- Every node, in the order of its row. Each type is then one range of rows, the busiest rows sit together
-- in cache, and row % n deals the nodes out evenly by degree.
SELECT type, id, count(*) AS degree
FROM edges
LATERAL VIEW stack(2, get(:src_type, relation), src, get(:dst_type, relation), dst) AS type, id
GROUP BY type, id
ORDER BY type, degree DESC, id
