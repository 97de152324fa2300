-- The tables are those of sqlite/2.sql, which explains them.

CREATE TABLE documents (id bigint PRIMARY KEY, text text NOT NULL);
-- The default compression is slower than the disk.
DO $$ BEGIN
    EXECUTE 'ALTER TABLE documents ALTER text SET COMPRESSION lz4';
EXCEPTION WHEN OTHERS THEN
    ALTER TABLE documents ALTER text SET STORAGE EXTERNAL;
END $$;
CREATE TABLE uses (holder bigint, document bigint, fingerprint text COLLATE "C", PRIMARY KEY (holder, document));
CREATE INDEX uses_by_document ON uses (document);
CREATE INDEX uses_by_fingerprint ON uses (holder, fingerprint) WHERE fingerprint IS NOT NULL;

ALTER TABLE events ADD COLUMN parts text;
ALTER TABLE history ADD COLUMN parts text;
ALTER TABLE deliveries ADD COLUMN parts text;

ALTER TABLE runs ADD COLUMN waiting_for text COLLATE "C";
CREATE INDEX runs_by_wait ON runs (waiting_for, id) WHERE waiting_for IS NOT NULL;

ALTER TABLE payloads RENAME TO old_payloads;
CREATE TABLE run_data (frame bigint PRIMARY KEY, data text NOT NULL)
    WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02);
CREATE TABLE frames (
    id bigint PRIMARY KEY, run bigint NOT NULL, stage text COLLATE "C" NOT NULL, parent bigint NOT NULL,
    turn bigint NOT NULL, is_cleanup bigint NOT NULL, wake_at bigint, waiting_for text COLLATE "C", state text NOT NULL
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX frames_by_turn ON frames (run, stage, parent, turn, id);
CREATE INDEX frames_by_wake ON frames (wake_at) WHERE wake_at IS NOT NULL;

DROP INDEX calls_by_turn, calls_in_flight;
ALTER TABLE calls RENAME TO old_calls;
ALTER INDEX calls_pkey RENAME TO old_calls_pkey;
CREATE TABLE calls (
    id bigint PRIMARY KEY, run bigint NOT NULL, item bigint NOT NULL, attempt bigint NOT NULL,
    replica bigint, lane text COLLATE "C" NOT NULL, due bigint NOT NULL, last_error text, began bigint, round text,
    frame bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX calls_by_turn ON calls (lane, due, id) WHERE replica IS NULL;
CREATE INDEX calls_in_flight ON calls (replica) WHERE replica IS NOT NULL;
CREATE INDEX calls_by_run ON calls (run, frame);
CREATE TABLE results (id bigint PRIMARY KEY, frame bigint NOT NULL, loose bigint NOT NULL, fields text NOT NULL)
    WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX results_by_frame ON results (frame, loose);

-- Under a new name, so that a replica of format 1 cannot renew its lease, and loses its duties with it.
DROP TABLE replicas;
CREATE TABLE leases (id bigint PRIMARY KEY, lease_ends timestamptz NOT NULL);

ALTER TABLE events ADD COLUMN revision bigint, ADD COLUMN record text;
CREATE TABLE effects (
    event bigint, run bigint, place text COLLATE "C", visit bigint, note text, PRIMARY KEY (event, run, place)
);
CREATE INDEX effects_by_place ON effects (run, place, event) WHERE visit IS NOT NULL;
CREATE TABLE raw_events (event bigint PRIMARY KEY, payload text NOT NULL) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE TABLE refused_events (
    id bigint PRIMARY KEY, bucket text COLLATE "C" NOT NULL, source text NOT NULL, status bigint NOT NULL,
    cause text NOT NULL
);
CREATE INDEX refused_events_by_bucket ON refused_events (bucket, id);

CREATE TABLE subscriptions (id bigint PRIMARY KEY, since bigint NOT NULL, body text NOT NULL);
CREATE TABLE event_keys (subscription bigint, key bigint, event bigint, PRIMARY KEY (subscription, key, event));
CREATE INDEX event_keys_by_event ON event_keys (event);
CREATE TABLE listeners (run bigint, subscription bigint, since bigint NOT NULL, PRIMARY KEY (run, subscription))
    WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX listeners_by_subscription ON listeners (subscription, since);
CREATE TABLE waits (
    run bigint, frame bigint, subscription bigint, key bigint NOT NULL, seen_to bigint NOT NULL, is_due bigint NOT NULL,
    PRIMARY KEY (run, frame, subscription)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX waits_by_key ON waits (subscription, key, run, frame);
CREATE INDEX waits_due ON waits (run, frame) WHERE is_due = 1;

CREATE TABLE dedupes (
    key text COLLATE "C" PRIMARY KEY, run bigint NOT NULL, began_at bigint NOT NULL, ends_at bigint NOT NULL
);
CREATE INDEX dedupes_by_end ON dedupes (ends_at);

ALTER TABLE changes ADD COLUMN judged_as text DEFAULT '';
UPDATE changes SET judged_as = split_part(actor, ' ', 1) FROM revisions WHERE number = revision AND actor NOT LIKE '%,%';

CREATE TABLE permits (
    connection text COLLATE "C", number bigint, used_at bigint NOT NULL, PRIMARY KEY (connection, number)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX permits_by_use ON permits (connection, used_at);
CREATE TABLE holds (connection text COLLATE "C" PRIMARY KEY, ends_at bigint NOT NULL);
CREATE TABLE signing_keys (
    id text COLLATE "C" PRIMARY KEY, jwk text NOT NULL, sealed text, created_at bigint NOT NULL, retired_at bigint
);

CREATE TABLE attempts (id bigint PRIMARY KEY, run bigint NOT NULL, record text NOT NULL, body text, slices text);
CREATE INDEX attempts_by_run ON attempts (run, id);
CREATE TABLE checkpoints (
    run bigint, step text COLLATE "C", visit bigint NOT NULL, id bigint NOT NULL, data text NOT NULL,
    PRIMARY KEY (run, step)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE TABLE labels (run bigint, label bigint, PRIMARY KEY (label, run));

ALTER TABLE resources ADD COLUMN tree text COLLATE "C" NOT NULL DEFAULT 'root';
ALTER TABLE changes ADD COLUMN tree text COLLATE "C" NOT NULL DEFAULT 'root';
ALTER TABLE revisions ADD COLUMN tree text COLLATE "C" NOT NULL DEFAULT 'root';
ALTER TABLE refusals ADD COLUMN tree text COLLATE "C";
CREATE TABLE tree_revisions (LIKE revisions, PRIMARY KEY (tree, number));
INSERT INTO tree_revisions SELECT * FROM revisions;
