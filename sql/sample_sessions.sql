-- Some of the sessions that the gated view learns from: when each ended, whose it is, and its items.
SELECT
    max(struct(time, file, line)) AS ending,
    if(max(user) IS NULL, xxhash64(session), xxhash64('user', max(user))) AS account,
    collect_list(xxhash64(item)) AS items
FROM clicks
-- Few enough for the driver.
WHERE status IS NULL AND NOT in_test_file AND pmod(xxhash64(session, visit), :sample_every) = 0
GROUP BY session, visit
