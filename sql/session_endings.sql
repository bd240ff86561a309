-- When some of the sessions ended. Without times, later lines are newer.
WITH sampled AS (
    SELECT max(struct(time, file, line)) AS ending
    FROM clicks
    -- Few enough for the driver.
    WHERE status IS NULL AND NOT in_test_file AND pmod(xxhash64(session, visit), :sample_every) = 0
    GROUP BY session, visit
)

SELECT ending.*
FROM sampled
