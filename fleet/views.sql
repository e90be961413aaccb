-- Views over a folder of profiles, in place. `ascribe sql` prints them for one engine, after a view `stored_TABLE`
-- of each table's files. No statement holds a semicolon, so a script may split the text at them.

-- engine: duckdb
CREATE OR REPLACE TEMPORARY VIEW runs AS
SELECT parse_dirpath(filename) AS recording, sealed, run.host, run.started, run.labels
FROM read_json('{folder}/**/profile.json', filename = true, hive_partitioning = false, columns = {
    sealed: 'BOOLEAN', run: 'STRUCT(host VARCHAR, started BIGINT, labels MAP(VARCHAR, VARCHAR))'});

-- engine: spark
CREATE OR REPLACE TEMPORARY VIEW manifests (
    sealed BOOLEAN, run STRUCT<host: STRING, started: BIGINT, labels: MAP<STRING, STRING>>)
USING json OPTIONS (path '{folder}', recursiveFileLookup 'true', pathGlobFilter 'profile.json', multiLine 'true');

CREATE OR REPLACE TEMPORARY VIEW runs AS
SELECT regexp_replace(input_file_name(), '/[^/]*$', '') AS recording, sealed, run.host, run.started, run.labels
FROM manifests;

-- engine: any
-- Every recording repeats the rows that it needs, under the same ids.
CREATE OR REPLACE TEMPORARY VIEW metrics AS SELECT DISTINCT id, name, unit FROM stored_metrics;

CREATE OR REPLACE TEMPORARY VIEW attributes AS SELECT id, first(entries) AS entries FROM stored_attributes GROUP BY id;

CREATE OR REPLACE TEMPORARY VIEW tracks AS
SELECT id, host, pid, tid, process, name, role, rank
FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY revision DESC) AS age FROM stored_tracks) AS revisions
WHERE age = 1;

CREATE OR REPLACE TEMPORARY VIEW nodes AS
SELECT n.id, n.parent, s.name, s.kind, s.module, s.file, f.line, f.mode
FROM (SELECT DISTINCT id, parent, frame FROM stored_nodes) AS n
JOIN (SELECT DISTINCT id, symbol, line, mode FROM stored_frames) AS f ON f.id = n.frame
JOIN (SELECT DISTINCT id, kind, name, module, file FROM stored_symbols) AS s ON s.id = f.symbol;

CREATE OR REPLACE TEMPORARY VIEW events AS
SELECT e.recording, e.time, e.duration, m.name AS metric, m.unit, e.value, e.samples,
       e.code, e.operator, e.data, e.kernel, e.address, e.link,
       t.host, t.pid, t.tid, t.process, t.name AS thread, t.role, t.rank, a.entries AS attributes, r.labels
FROM stored_events AS e
JOIN metrics AS m ON m.id = e.metric
JOIN tracks AS t ON t.id = e.track
JOIN runs AS r ON r.recording = e.recording
LEFT JOIN attributes AS a ON a.id = e.attributes;

-- The nodes that events point to, each with one recording that holds its whole path.
CREATE OR REPLACE TEMPORARY VIEW path_ends AS
SELECT id, min(recording) AS recording
FROM (
    SELECT DISTINCT code AS id, recording FROM stored_events
    UNION ALL SELECT DISTINCT operator, recording FROM stored_events
    UNION ALL SELECT DISTINCT data, recording FROM stored_events
    UNION ALL SELECT DISTINCT kernel, recording FROM stored_events
) AS used
WHERE id IS NOT NULL
GROUP BY id;

-- engine: duckdb
-- A row for each node of each path. The path's own end has the height 0.
CREATE OR REPLACE TEMPORARY VIEW path_nodes AS
WITH RECURSIVE links AS MATERIALIZED (SELECT DISTINCT id, parent FROM stored_nodes WHERE parent IS NOT NULL),
steps AS (
    SELECT id AS path, 0 AS height, id AS node FROM path_ends
    UNION ALL SELECT path, height + 1, parent FROM steps JOIN links ON links.id = node
)
SELECT * FROM steps;

CREATE OR REPLACE TEMPORARY VIEW paths AS
SELECT path AS id, list(name ORDER BY height DESC) AS names, string_agg(name, chr(59) ORDER BY height DESC) AS stack
FROM path_nodes JOIN nodes ON nodes.id = node
GROUP BY path;

-- engine: spark
-- A recursive query would run a job for each level. So each recording's nodes become one array, in which a path is
-- walked by index: up to 512 times 256 steps, with few wasted once the root is reached.
CREATE OR REPLACE TEMPORARY VIEW path_nodes AS
WITH numbered AS (
    SELECT *, row_number() OVER (PARTITION BY recording ORDER BY id) AS place
    FROM (SELECT DISTINCT recording, id, parent FROM stored_nodes) AS own
), forests AS (
    SELECT array_sort(collect_list(struct(n.place, n.id, p.place AS above))) AS forest,
           collect_list(if(e.id IS NULL, NULL, n.place)) AS ends
    FROM numbered AS n
    LEFT JOIN numbered AS p ON p.recording = n.recording AND p.id = n.parent
    LEFT JOIN path_ends AS e ON e.recording = n.recording AND e.id = n.id
    GROUP BY n.recording
), walks AS (
    SELECT explode(transform(ends, place -> transform(
        aggregate(sequence(1, 512), array(forest[place - 1]), (walk, leg) -> if(walk[0].above IS NULL, walk,
            aggregate(sequence(1, 256), walk, (part, step) -> if(part[0].above IS NULL, part,
                concat(array(forest[part[0].above - 1]), part))))),
        visited -> visited.id))) AS ids
    FROM forests
)
SELECT path, height, node
FROM (SELECT element_at(ids, -1) AS path, reverse(ids) AS upwards FROM walks) AS ended
LATERAL VIEW posexplode(upwards) steps AS height, node;

CREATE OR REPLACE TEMPORARY VIEW paths AS
SELECT id, names, array_join(names, chr(59)) AS stack
FROM (
    SELECT path AS id, transform(array_sort(collect_list(struct(-height AS depth, name))), step -> step.name) AS names
    FROM path_nodes JOIN nodes ON nodes.id = node
    GROUP BY path
) AS named;

-- engine: any
-- Like a report, these three leave out the wall time of idle threads.
CREATE OR REPLACE TEMPORARY VIEW costs AS
SELECT m.name AS metric, e.code, sum(e.value) AS value, sum(e.samples) AS samples
FROM (
    SELECT metric, code, attributes, sum(value) AS value, sum(samples) AS samples
    FROM stored_events GROUP BY metric, code, attributes
) AS e
JOIN metrics AS m ON m.id = e.metric
LEFT JOIN attributes AS a ON a.id = e.attributes
WHERE a.entries['state'] IS DISTINCT FROM 'idle'
GROUP BY m.name, e.code;

CREATE OR REPLACE TEMPORARY VIEW stacks AS
SELECT metric, coalesce(stack, '[unknown]') AS stack, sum(value) AS value, sum(samples) AS samples
FROM costs LEFT JOIN paths ON paths.id = code
GROUP BY 1, 2;

-- Recursion counts once in a total.
CREATE OR REPLACE TEMPORARY VIEW methods AS
SELECT metric, coalesce(name, '[unknown]') AS name, sum(if(height > 0, 0, value)) AS self, sum(value) AS total
FROM costs LEFT JOIN (
    SELECT path, name, min(height) AS height FROM path_nodes JOIN nodes ON nodes.id = node GROUP BY path, name
) AS names ON names.path = code
GROUP BY 1, 2;
