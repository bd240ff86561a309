-- Holds out the newest pairs of a relation, by the time at which any edge first joined them. The pair's hash
-- breaks ties, so without times the choice is random, and the same from day to day.
WITH pairs AS (
    SELECT pair, min(time) AS first_time
    FROM paired_edges
    WHERE fate IS NULL
    GROUP BY pair
    HAVING bool_or(relation = :relation)
),

-- The cut-off comes from a sample that is small enough to sort in one task.
ranked AS (
    SELECT first_time, pair, cume_dist() OVER (PARTITION BY 1 ORDER BY first_time DESC, pair DESC) AS share
    FROM pairs
    WHERE pmod(pair, :sample_every) = 0
),

held AS (
    SELECT pair
    FROM pairs
    WHERE struct(first_time, pair) >= (SELECT min(struct(first_time, pair)) FROM ranked WHERE share <= :fraction)
)

SELECT paired_edges.* EXCEPT (fate, pair), coalesce(fate, if(held.pair IS NULL, NULL, 'held_out')) AS fate
FROM paired_edges
LEFT JOIN held ON held.pair = paired_edges.pair
