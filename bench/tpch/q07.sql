SELECT seller.n_name, buyer.n_name, extract(YEAR FROM l_shipdate), sum(l_extendedprice * (1 - l_discount))
FROM supplier JOIN lineitem ON s_suppkey = l_suppkey JOIN orders ON o_orderkey = l_orderkey
  JOIN customer ON c_custkey = o_custkey
  JOIN nation seller ON s_nationkey = seller.n_nationkey JOIN nation buyer ON c_nationkey = buyer.n_nationkey
WHERE (seller.n_name = 'FRANCE' AND buyer.n_name = 'GERMANY' OR seller.n_name = 'GERMANY' AND buyer.n_name = 'FRANCE')
  AND l_shipdate BETWEEN DATE '1995-01-01' AND DATE '1996-12-31'
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
