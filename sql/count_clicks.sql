-- How many events met each fate, and how many distinct items they have.
SELECT fate, count(*) AS num_clicks, count(DISTINCT item) AS num_items
FROM clicks
GROUP BY fate
