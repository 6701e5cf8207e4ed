-- A Grype database of schema 6, for SQLite. `grype db import` adds the other tables and columns.
-- Three invented vulnerabilities affect every version of one product.
CREATE TABLE db_metadata (build_timestamp datetime NOT NULL, model integer NOT NULL, revision integer NOT NULL, addition integer NOT NULL);
CREATE TABLE providers (id text PRIMARY KEY);
CREATE TABLE blobs (id integer PRIMARY KEY, value text NOT NULL);
CREATE TABLE cpes (id integer PRIMARY KEY, part text NOT NULL, vendor text, product text NOT NULL);
CREATE TABLE vulnerability_handles (id integer PRIMARY KEY, name text NOT NULL, status text NOT NULL, provider_id text NOT NULL, blob_id integer);
CREATE TABLE affected_cpe_handles (id integer PRIMARY KEY, vulnerability_id integer NOT NULL, cpe_id integer, blob_id integer);

INSERT INTO db_metadata VALUES (datetime('now'), 6, 1, 0);
INSERT INTO providers VALUES ('nvd');
INSERT INTO cpes VALUES (1, 'a', 'example', 'runtime');
INSERT INTO vulnerability_handles VALUES
    (1, 'CVE-0000-0001', 'active', 'nvd', 1), (2, 'CVE-0000-0002', 'active', 'nvd', 2), (3, 'CVE-0000-0003', 'active', 'nvd', 3);
INSERT INTO blobs SELECT blob_id, json_object('id', name) FROM vulnerability_handles;
INSERT INTO blobs VALUES (4, '{"ranges": [{"version": {"constraint": ">= 0"}}]}');
INSERT INTO affected_cpe_handles SELECT id, id, 1, 4 FROM vulnerability_handles;
