-- The ending of the oldest session among the newest fraction. Without times, later lines are newer.
WITH sampled AS (
    SELECT max(struct(time, file, line)) AS ending
    FROM clicks
    -- Few enough to sort in one task.
    WHERE status IS NULL AND pmod(xxhash64(session, visit), :sample_every) = 0
    GROUP BY session, visit
),

ranked AS (SELECT ending, cume_dist() OVER (PARTITION BY 1 ORDER BY ending DESC) AS share FROM sampled)

SELECT ending.*
FROM ranked
WHERE share <= :fraction
ORDER BY ending
LIMIT 1
