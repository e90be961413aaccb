WITH stock AS (
  SELECT ps_partkey, ps_supplycost * ps_availqty AS worth
  FROM partsupp JOIN supplier ON ps_suppkey = s_suppkey JOIN nation ON s_nationkey = n_nationkey
  WHERE n_name = 'GERMANY')
SELECT ps_partkey, sum(worth) FROM stock GROUP BY 1
HAVING sum(worth) > (SELECT sum(worth) * 0.0001 FROM stock) ORDER BY 2 DESC
