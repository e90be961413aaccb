WITH candidate AS (
  SELECT c_custkey, substring(c_phone FROM 1 FOR 2) AS country, c_acctbal FROM customer
  WHERE substring(c_phone FROM 1 FOR 2) IN ('13', '31', '23', '29', '30', '18', '17'))
SELECT country, count(*), sum(c_acctbal) FROM candidate
WHERE c_acctbal > (SELECT avg(c_acctbal) FROM candidate WHERE c_acctbal > 0.00)
  AND NOT EXISTS (SELECT * FROM orders WHERE o_custkey = c_custkey)
GROUP BY 1 ORDER BY 1
