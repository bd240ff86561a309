-- Each relation's number of edges, and its heaviest weight, which shows whether a sum has overflowed.
SELECT relation, count(*) AS edges, max(weight) AS max_weight
FROM edges
GROUP BY relation
