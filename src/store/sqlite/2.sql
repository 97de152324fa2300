-- Format 2 stores each large value once. `migrate.rs` then fills the new tables from the old, and drops those.

-- A JSON text that is too long to stand where it is used. A use is by an event, a delivery or a run's history, or, as
-- a frame's negative id, by the data of a frame that can go on.
CREATE TABLE documents (id INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;
CREATE TABLE uses (
    holder INTEGER NOT NULL, document INTEGER NOT NULL, fingerprint TEXT, PRIMARY KEY (holder, document)
) STRICT, WITHOUT ROWID;
CREATE INDEX uses_by_document ON uses (document);
-- A redacted copy has a hash, by which a holder that makes it again finds it.
CREATE INDEX uses_by_fingerprint ON uses (holder, fingerprint) WHERE fingerprint IS NOT NULL;

-- Where the values are that do not stand in the row itself.
ALTER TABLE events ADD COLUMN parts TEXT;
ALTER TABLE history ADD COLUMN parts TEXT;
ALTER TABLE deliveries ADD COLUMN parts TEXT;

-- Set only while a run is paused or held, or one of its bodies is at a gate.
ALTER TABLE runs ADD COLUMN waiting_for TEXT;
CREATE INDEX runs_by_wait ON runs (waiting_for) WHERE waiting_for IS NOT NULL;

ALTER TABLE payloads RENAME TO old_payloads;
-- A run's root frame has the run's id, and stands in its row.
CREATE TABLE run_data (frame INTEGER PRIMARY KEY, data TEXT NOT NULL) STRICT;
-- The other frames. `frames.rs` explains `stage`, `parent` and `turn`.
CREATE TABLE frames (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL, stage TEXT NOT NULL, parent INTEGER NOT NULL, turn INTEGER NOT NULL,
    is_cleanup INTEGER NOT NULL, wake_at INTEGER, waiting_for TEXT, state TEXT NOT NULL
) STRICT;
CREATE INDEX frames_by_turn ON frames (run, stage, parent, turn);
CREATE INDEX frames_by_wake ON frames (wake_at) WHERE wake_at IS NOT NULL;

-- A call is queued unless a `replica` is making it. Its request is made from its frame's data, the time at which its
-- first attempt `began`, and, after the first round of a poll or of pages, its `round`.
DROP INDEX calls_by_turn;
ALTER TABLE calls RENAME TO old_calls;
CREATE TABLE calls (
    id INTEGER NOT NULL, run INTEGER NOT NULL, item INTEGER NOT NULL, attempt INTEGER NOT NULL, replica INTEGER,
    lane TEXT NOT NULL, due INTEGER NOT NULL, last_error TEXT, began INTEGER, round TEXT, frame INTEGER NOT NULL,
    PRIMARY KEY (run, frame, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX calls_by_turn ON calls (lane, due, id) WHERE replica IS NULL;
-- So that a restart does not read the backlog.
CREATE INDEX calls_in_flight ON calls (replica) WHERE replica IS NOT NULL;
-- The results of a step's branches or items so far. Small ones are `loose` until they are joined into one row.
CREATE TABLE results (id INTEGER PRIMARY KEY, frame INTEGER NOT NULL, loose INTEGER NOT NULL, fields TEXT NOT NULL) STRICT;
CREATE INDEX results_by_frame ON results (frame, loose);

-- The config that an event was matched against, and what came of that. One from format 1 has neither.
ALTER TABLE events ADD COLUMN revision INTEGER;
ALTER TABLE events ADD COLUMN record TEXT;
-- The runs that an event has woken or cancelled. With a `note` and no run, a `match` that it has made fail.
CREATE TABLE effects (
    event INTEGER NOT NULL, run INTEGER NOT NULL, place TEXT NOT NULL, visit INTEGER, note TEXT,
    PRIMARY KEY (event, run, place)
) STRICT, WITHOUT ROWID;
CREATE INDEX effects_by_place ON effects (run, place, event) WHERE visit IS NOT NULL;
-- The payload of an event that redaction has changed, for as long as a run may want it.
CREATE TABLE raw_events (event INTEGER PRIMARY KEY, payload TEXT NOT NULL) STRICT;
-- The latest requests that were turned away. `bucket` is the source, or empty for those that do not exist.
CREATE TABLE refused_events (
    id INTEGER PRIMARY KEY, bucket TEXT NOT NULL, source TEXT NOT NULL, status INTEGER NOT NULL, cause TEXT NOT NULL
) STRICT;
CREATE INDEX refused_events_by_bucket ON refused_events (bucket);

-- How events find the runs that they wake or cancel. `waits.rs` explains these four.
CREATE TABLE subscriptions (id INTEGER PRIMARY KEY, since INTEGER NOT NULL, body TEXT NOT NULL) STRICT;
CREATE TABLE event_keys (
    subscription INTEGER NOT NULL, key INTEGER NOT NULL, event INTEGER NOT NULL, PRIMARY KEY (subscription, key, event)
) STRICT, WITHOUT ROWID;
CREATE INDEX event_keys_by_event ON event_keys (event);
CREATE TABLE listeners (
    run INTEGER NOT NULL, subscription INTEGER NOT NULL, since INTEGER NOT NULL, PRIMARY KEY (run, subscription)
) STRICT, WITHOUT ROWID;
CREATE INDEX listeners_by_subscription ON listeners (subscription, since);
CREATE TABLE waits (
    run INTEGER NOT NULL, frame INTEGER NOT NULL, subscription INTEGER NOT NULL, key INTEGER NOT NULL,
    seen_to INTEGER NOT NULL, is_due INTEGER NOT NULL, PRIMARY KEY (run, frame, subscription)
) STRICT, WITHOUT ROWID;
CREATE INDEX waits_by_key ON waits (subscription, key);
CREATE INDEX waits_due ON waits (run, frame) WHERE is_due = 1;

-- The run that holds each `dedupe` key. Its window is that of the current definition, and `ends_at` is for retention.
CREATE TABLE dedupes (
    key TEXT PRIMARY KEY, run INTEGER NOT NULL, began_at INTEGER NOT NULL, ends_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX dedupes_by_end ON dedupes (ends_at);

-- The subjects that a change was judged as, with spaces between. Format 1 tells only if its revision had one actor.
-- It is null for a change that only stops or pauses its resource, or lifts that.
ALTER TABLE changes ADD COLUMN judged_as TEXT DEFAULT '';
UPDATE changes SET judged_as = coalesce((
    SELECT substr(actor, 1, instr(actor || ' ', ' ') - 1) FROM revisions WHERE number = revision AND actor NOT LIKE '%,%'
), '');

-- One for each request that still counts against a connection's `rate_limit`. `pacing.rs` explains them.
CREATE TABLE permits (
    connection TEXT NOT NULL, number INTEGER NOT NULL, used_at INTEGER NOT NULL, PRIMARY KEY (connection, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX permits_by_use ON permits (connection, used_at);
-- Until when a service has asked to be left alone.
CREATE TABLE holds (connection TEXT PRIMARY KEY, ends_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;
-- The keys of identity tokens. One that is retired keeps only its public half.
CREATE TABLE signing_keys (
    id TEXT PRIMARY KEY, jwk TEXT NOT NULL, sealed TEXT, created_at INTEGER NOT NULL, retired_at INTEGER
) STRICT;

-- One for each attempt at a call. `attempts.rs` explains `body` and `slices`.
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL, record TEXT NOT NULL, body TEXT, slices TEXT
) STRICT;
CREATE INDEX attempts_by_run ON attempts (run);
-- The variables with which a run that can go on last entered each of its own steps. `id` is as a frame's, for `uses`.
CREATE TABLE checkpoints (
    run INTEGER NOT NULL, step TEXT NOT NULL, visit INTEGER NOT NULL, id INTEGER NOT NULL, data TEXT NOT NULL,
    PRIMARY KEY (run, step)
) STRICT, WITHOUT ROWID;
-- A `label` is a hash of a name and a value.
CREATE TABLE labels (run INTEGER NOT NULL, label INTEGER NOT NULL, PRIMARY KEY (label, run)) STRICT, WITHOUT ROWID;

-- The tree that a resource, a revision or a refusal belongs to. A deletion has the one that the resource was in.
ALTER TABLE resources ADD COLUMN tree TEXT NOT NULL DEFAULT 'root';
ALTER TABLE changes ADD COLUMN tree TEXT NOT NULL DEFAULT 'root';
ALTER TABLE revisions ADD COLUMN tree TEXT NOT NULL DEFAULT 'root';
ALTER TABLE refusals ADD COLUMN tree TEXT;
-- Each revision again, as each tree that it has changed sees it. There are two when a resource passes over.
CREATE TABLE tree_revisions (
    number INTEGER NOT NULL, created_at INTEGER NOT NULL, actor TEXT NOT NULL, source TEXT NOT NULL, commit_id TEXT,
    created INTEGER NOT NULL, updated INTEGER NOT NULL, deleted INTEGER NOT NULL, tree TEXT NOT NULL,
    PRIMARY KEY (tree, number)
) STRICT, WITHOUT ROWID;
INSERT INTO tree_revisions SELECT * FROM revisions;
