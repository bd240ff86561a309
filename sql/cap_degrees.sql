-- Keeps each node's heaviest max_degree edges, with ties broken by a hash. An edge must be kept at both ends.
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
    WHERE fate IS NULL AND get(:limit, type) > 0
),

surplus AS (SELECT DISTINCT relation, src, dst, 'max_degree' AS new_fate FROM ranked WHERE is_surplus)

SELECT relation, src, dst, weight, time, coalesce(fate, new_fate) AS fate
FROM edges
LEFT JOIN surplus USING (relation, src, dst)
