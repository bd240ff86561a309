-- Names the unordered pair of nodes that each edge joins. Pairs are held out whole, since the reverse edge, or
-- an edge of another relation, would give the answer away.
WITH hashed AS (
    SELECT
        *,
        xxhash64(:seed, get(:src_type, relation), src) AS src_hash,
        xxhash64(:seed, get(:dst_type, relation), dst) AS dst_hash
    FROM edges
)

SELECT *, xxhash64(least(src_hash, dst_hash), greatest(src_hash, dst_hash)) AS pair
FROM hashed
