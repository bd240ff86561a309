-- Keeps each node's max_degree highest-weight edges, with ties broken by a hash. An edge must be kept at both ends.
WITH ranked AS (
    SELECT
        relation,
        src,
        dst,
        row_number() OVER (
            PARTITION BY type, id ORDER BY weight DESC, xxhash64(relation, src, dst), relation, src, dst
        ) > get(:limit, type) AS is_surplus
    FROM edges
    LATERAL VIEW stack(2, get(:src_type, relation), src, get(:dst_type, relation), dst) AS type, id
    WHERE status IS NULL AND get(:limit, type) > 0
),

surplus AS (SELECT DISTINCT relation, src, dst, 'max_degree' AS new_status FROM ranked WHERE is_surplus)

SELECT relation, src, dst, weight, time, coalesce(status, new_status) AS status
FROM edges
LEFT JOIN surplus USING (relation, src, dst)
