-- Features by row. A token's hash stays the same from day to day, so a warm start finds its vector again.
SELECT
    nodes.row,
    xxhash64(features.name) AS name,
    features.dense,
    features.text,
    transform(features.tokens, token -> xxhash64(features.name, token)) AS tokens,
    features.values,
    xxhash64(nodes.row, features.name, features.tokens, features.values) AS hash
FROM features
JOIN nodes USING (type, id)
