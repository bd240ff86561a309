-- The warm-start map from the parent version's nodes to this run's rows. Only indices are joined; the vectors go
-- straight from the parent's files to the ranks.
WITH kept AS (
    SELECT parent_nodes.part, parent_nodes.place, nodes.row
    FROM parent_nodes
    JOIN nodes USING (type, id)
),

candidates AS (
    SELECT
        kept.part,
        kept.place,
        arcs.src AS row,
        -- Later rows have fewer edges, and say more about a new node than a hub does.
        row_number() OVER (PARTITION BY arcs.src ORDER BY arcs.dst DESC) AS preference
    FROM arcs
    LEFT ANTI JOIN kept AS itself ON itself.row = arcs.src
    JOIN kept ON kept.row = arcs.dst
)

-- A node that is in both graphs keeps its own vectors.
SELECT part, place, row, 1F AS share, true AS own
FROM kept

UNION ALL

-- A new node starts as the mean of some of its neighbours.
SELECT part, place, row, CAST(1 / count(*) OVER (PARTITION BY row) AS FLOAT), false
FROM candidates
WHERE preference <= :max_neighbors

UNION ALL

-- A node that has left is carried for some days, unless it is on the delete list.
SELECT part, place, -1, 1F, true
FROM parent_nodes
LEFT ANTI JOIN nodes USING (type, id)
LEFT ANTI JOIN deleted USING (type, id)
WHERE can_be_carried
