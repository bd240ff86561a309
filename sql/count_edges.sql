-- Each relation's edges by fate, and their heaviest weight, which shows whether a sum has overflowed.
SELECT relation, fate, count(*) AS edges, max(weight) AS max_weight
FROM edges
GROUP BY relation, fate
