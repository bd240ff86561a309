-- The items that some view learns from, and their clicks in the gated view and in the final one.
SELECT item, count_if(status IS NULL) AS gated, count(*) AS final
FROM clicks
WHERE status IS NULL OR (:refits AND status = 'held_out' AND NOT in_test_file)
GROUP BY item
