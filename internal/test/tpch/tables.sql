-- Every value is a function of its row's key, so that each database can make its own share.
CREATE FUNCTION pg_temp.draw(key int, salt int, low int, high int) RETURNS int IMMUTABLE
    RETURN low + ((hashint4extended(key, salt) & 2147483647) % (high - low + 1))::int;
CREATE FUNCTION pg_temp.one_of(key int, salt int, choices text[]) RETURNS text IMMUTABLE
    RETURN choices[pg_temp.draw(key, salt, 1, cardinality(choices))];
CREATE FUNCTION pg_temp.mine(key int, salt int) RETURNS boolean IMMUTABLE RETURN pg_temp.draw(key, salt, 0, :shares - 1) = :share;
CREATE FUNCTION pg_temp.price(part int) RETURNS numeric IMMUTABLE RETURN (90000 + part / 10 % 20001 + 100 * (part % 1000)) * 0.01;
CREATE FUNCTION pg_temp.supplier_of(part int, n int) RETURNS int IMMUTABLE RETURN (part + n * (:suppliers / 4)) % :suppliers + 1;

CREATE TABLE region AS
SELECT n::int - 1 AS r_regionkey, name::char(25) AS r_name
  FROM unnest('{AFRICA,AMERICA,ASIA,EUROPE,MIDDLE EAST}'::text[]) WITH ORDINALITY AS r(name, n) WHERE n % :shares = :share;

CREATE TABLE nation AS
SELECT n::int - 1 AS n_nationkey, name::char(25) AS n_name, region AS n_regionkey
  FROM unnest('{ALGERIA,ARGENTINA,BRAZIL,CANADA,EGYPT,ETHIOPIA,FRANCE,GERMANY,INDIA,INDONESIA,IRAN,IRAQ,JAPAN,JORDAN,KENYA,MOROCCO,MOZAMBIQUE,PERU,
                CHINA,ROMANIA,SAUDI ARABIA,VIETNAM,RUSSIA,UNITED KINGDOM,UNITED STATES}'::text[],
              '{0,1,1,1,4,0,3,3,2,2,4,4,2,4,0,0,0,1,2,3,4,2,3,3,1}'::int[]) WITH ORDINALITY AS t(name, region, n) WHERE n % :shares = :share;

CREATE TABLE supplier AS
SELECT k AS s_suppkey, ('Supplier#' || lpad(k::text, 9, '0'))::char(25) AS s_name, left(md5('s' || k), 25)::varchar(40) AS s_address, k * 7 % 25 AS s_nationkey,
       (k * 7 % 25 + 10 || '-' || pg_temp.draw(k, 1, 1000000, 9999999))::char(15) AS s_phone, (pg_temp.draw(k, 2, -99999, 999999) * 0.01)::numeric(15,2) AS s_acctbal,
       (md5('c' || k) || CASE WHEN k % 47 = 0 THEN ' Customer made Complaints' ELSE '' END)::varchar(101) AS s_comment
  FROM generate_series(1, :suppliers) AS k WHERE pg_temp.mine(k, 3);

CREATE TABLE part AS
SELECT k AS p_partkey,
       (pg_temp.one_of(k, 4, colours) || ' ' || pg_temp.one_of(k, 5, colours) || ' ' || k)::varchar(55) AS p_name,
       ('Manufacturer#' || pg_temp.draw(k, 6, 1, 5))::char(25) AS p_mfgr, ('Brand#' || pg_temp.draw(k, 6, 1, 5) || pg_temp.draw(k, 7, 1, 5))::char(10) AS p_brand,
       (pg_temp.one_of(k, 8, '{STANDARD,SMALL,MEDIUM,LARGE,ECONOMY,PROMO}') || ' ' || pg_temp.one_of(k, 9, '{ANODIZED,BURNISHED,PLATED,POLISHED,BRUSHED}') || ' ' ||
        pg_temp.one_of(k, 10, '{TIN,NICKEL,BRASS,STEEL,COPPER}'))::varchar(25) AS p_type,
       pg_temp.draw(k, 11, 1, 50) AS p_size,
       (pg_temp.one_of(k, 12, '{SM,LG,MED,JUMBO,WRAP}') || ' ' || pg_temp.one_of(k, 13, '{CASE,BOX,BAG,JAR,PKG,PACK,CAN,DRUM}'))::char(10) AS p_container
  FROM generate_series(1, :parts) AS k,
       CAST('{almond,azure,beige,black,blue,brown,coral,cream,cyan,forest,frosted,green,grey,ivory,khaki,lace,lemon,lime,linen,magenta,maroon,mint,navy,olive,
              orange,orchid,peach,pink,plum,purple,red,rose,salmon,sienna,sky,slate,snow,steel,tan,violet}' AS text[]) AS colours
 WHERE pg_temp.mine(k, 14);

CREATE TABLE partsupp AS
SELECT k AS ps_partkey, pg_temp.supplier_of(k, n) AS ps_suppkey, pg_temp.draw(k * 4 + n, 15, 1, 9999) AS ps_availqty,
       (pg_temp.draw(k * 4 + n, 16, 100, 100000) * 0.01)::numeric(15,2) AS ps_supplycost
  FROM generate_series(1, :parts) AS k, generate_series(0, 3) AS n WHERE pg_temp.mine(k * 4 + n, 17);

CREATE TABLE customer AS
SELECT k AS c_custkey, ('Customer#' || lpad(k::text, 9, '0'))::varchar(25) AS c_name, left(md5('a' || k), 25)::varchar(40) AS c_address,
       pg_temp.draw(k, 18, 0, 24) AS c_nationkey, (pg_temp.draw(k, 18, 0, 24) + 10 || '-' || pg_temp.draw(k, 19, 1000000, 9999999))::char(15) AS c_phone,
       (pg_temp.draw(k, 20, -99999, 999999) * 0.01)::numeric(15,2) AS c_acctbal,
       pg_temp.one_of(k, 21, '{AUTOMOBILE,BUILDING,FURNITURE,MACHINERY,HOUSEHOLD}')::char(10) AS c_mktsegment, md5('b' || k)::varchar(117) AS c_comment
  FROM generate_series(1, :customers) AS k WHERE pg_temp.mine(k, 22);

-- A third of the customers have no order.
CREATE TABLE orders AS
SELECT k AS o_orderkey, pg_temp.draw(k, 23, 0, :customers / 3 - 1) * 3 + pg_temp.draw(k, 24, 1, 2) AS o_custkey,
       (CASE WHEN day < date '1995-02-15' THEN 'F' WHEN day < date '1995-06-17' THEN 'P' ELSE 'O' END)::char(1) AS o_orderstatus,
       (pg_temp.draw(k, 25, 90000, 50000000) * 0.01)::numeric(15,2) AS o_totalprice, day AS o_orderdate,
       pg_temp.one_of(k, 26, '{1-URGENT,2-HIGH,3-MEDIUM,4-NOT SPECIFIED,5-LOW}')::char(15) AS o_orderpriority, 0 AS o_shippriority,
       (md5('o' || k) || CASE WHEN k % 93 = 0 THEN ' special late requests' ELSE '' END)::varchar(79) AS o_comment
  FROM generate_series(1, :orders) AS k, LATERAL (SELECT date '1992-01-01' + pg_temp.draw(k, 27, 0, 2405)) AS d(day) WHERE pg_temp.mine(k, 28);

CREATE TABLE lineitem AS
SELECT k AS l_orderkey, n AS l_linenumber, part AS l_partkey, pg_temp.supplier_of(part, pg_temp.draw(line, 29, 0, 3)) AS l_suppkey,
       quantity::numeric(15,2) AS l_quantity, (quantity * pg_temp.price(part))::numeric(15,2) AS l_extendedprice,
       (pg_temp.draw(line, 30, 0, 10) * 0.01)::numeric(15,2) AS l_discount, (pg_temp.draw(line, 31, 0, 8) * 0.01)::numeric(15,2) AS l_tax,
       (CASE WHEN received > date '1995-06-17' THEN 'N' ELSE pg_temp.one_of(line, 32, '{R,A}') END)::char(1) AS l_returnflag,
       (CASE WHEN shipped > date '1995-06-17' THEN 'O' ELSE 'F' END)::char(1) AS l_linestatus,
       shipped AS l_shipdate, day + pg_temp.draw(line, 33, 30, 90) AS l_commitdate, received AS l_receiptdate,
       pg_temp.one_of(line, 34, '{DELIVER IN PERSON,COLLECT COD,NONE,TAKE BACK RETURN}')::char(25) AS l_shipinstruct,
       pg_temp.one_of(line, 35, '{REG AIR,AIR,RAIL,SHIP,TRUCK,MAIL,FOB}')::char(10) AS l_shipmode
  FROM generate_series(1, :orders) AS k, generate_series(1, pg_temp.draw(k, 36, 1, 7)) AS n,
       LATERAL (SELECT k * 8 + n, date '1992-01-01' + pg_temp.draw(k, 27, 0, 2405)) AS a(line, day),
       LATERAL (SELECT pg_temp.draw(line, 37, 1, :parts), pg_temp.draw(line, 38, 1, 50), day + pg_temp.draw(line, 39, 1, 121)) AS b(part, quantity, shipped),
       LATERAL (SELECT shipped + pg_temp.draw(line, 40, 1, 30)) AS c(received)
 WHERE pg_temp.mine(line, 41);

ALTER TABLE region ADD PRIMARY KEY (r_regionkey);
ALTER TABLE nation ADD PRIMARY KEY (n_nationkey);
ALTER TABLE supplier ADD PRIMARY KEY (s_suppkey);
ALTER TABLE part ADD PRIMARY KEY (p_partkey);
ALTER TABLE partsupp ADD PRIMARY KEY (ps_partkey, ps_suppkey);
ALTER TABLE customer ADD PRIMARY KEY (c_custkey);
ALTER TABLE orders ADD PRIMARY KEY (o_orderkey);
ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber);
CREATE INDEX ON lineitem (l_partkey, l_suppkey);
CREATE INDEX ON orders (o_custkey);
ANALYZE region, nation, supplier, part, partsupp, customer, orders, lineitem;
