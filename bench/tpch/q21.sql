SELECT s_name, count(*)
FROM supplier JOIN lineitem own ON s_suppkey = own.l_suppkey JOIN orders ON o_orderkey = own.l_orderkey
  JOIN nation ON s_nationkey = n_nationkey
WHERE o_orderstatus = 'F' AND own.l_receiptdate > own.l_commitdate AND n_name = 'SAUDI ARABIA'
  AND EXISTS (SELECT * FROM lineitem other WHERE other.l_orderkey = own.l_orderkey AND other.l_suppkey <> own.l_suppkey)
  AND NOT EXISTS (SELECT * FROM lineitem late WHERE late.l_orderkey = own.l_orderkey
    AND late.l_suppkey <> own.l_suppkey AND late.l_receiptdate > late.l_commitdate)
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 100
