-- One row for each edge, with the sum of its duplicates' weights and the time of the first.
-- Later statements set a status on the edges that are excluded from training.
WITH oriented AS (
    SELECT
        relation,
        if(get(:symmetric, relation), least(src, dst), src) AS src,
        if(get(:symmetric, relation), greatest(src, dst), dst) AS dst,
        weight,
        coalesce(time, 0) AS time
    FROM accepted_rows
)

-- Whole numbers add up exactly in any order.
SELECT relation, src, dst, sum(weight) AS weight, min(time) AS time, if(get(:learnt, relation), NULL, 'not_learnt') AS status
FROM oriented
WHERE :any_unweighted AND NOT get(:weighted, relation)
GROUP BY relation, src, dst

UNION ALL

-- Fractions do not, so they are sorted first: the graph must not depend on the order of the rows.
SELECT
    relation,
    src,
    dst,
    aggregate(sort_array(collect_list(weight)), 0D, (total, next) -> total + next),
    min(time),
    if(get(:learnt, relation), NULL, 'not_learnt')
FROM oriented
WHERE :any_weighted AND get(:weighted, relation)
GROUP BY relation, src, dst
