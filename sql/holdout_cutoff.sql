-- The oldest pair that is held out. Pairs go by the time at which any edge first joined them. The pair's hash
-- breaks ties, so without times the choice is random, and much the same from day to day.
WITH sampled AS (
    SELECT pair, min(time) AS first_time
    FROM paired_edges
    -- Few enough to sort in one task.
    WHERE status IS NULL AND pmod(pair, :sample_every) = 0
    GROUP BY pair
    HAVING bool_or(relation = :relation)
),

ranked AS (
    SELECT first_time, pair, cume_dist() OVER (PARTITION BY 1 ORDER BY first_time DESC, pair DESC) AS share
    FROM sampled
)

SELECT first_time, pair
FROM ranked
WHERE share <= :fraction
ORDER BY first_time, pair
LIMIT 1
