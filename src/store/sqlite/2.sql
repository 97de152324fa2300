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

-- Set only while a run is paused, or one of its bodies is at a gate.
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
    host TEXT NOT NULL, due INTEGER NOT NULL, last_error TEXT, began INTEGER, round TEXT, frame INTEGER NOT NULL,
    PRIMARY KEY (run, frame, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX calls_by_turn ON calls (host, due, id) WHERE replica IS NULL;
-- So that a restart does not read the backlog.
CREATE INDEX calls_in_flight ON calls (replica) WHERE replica IS NOT NULL;
-- The results of a step's branches or items so far. Small ones are `loose` until they are joined into one row.
CREATE TABLE results (id INTEGER PRIMARY KEY, frame INTEGER NOT NULL, loose INTEGER NOT NULL, fields TEXT NOT NULL) STRICT;
CREATE INDEX results_by_frame ON results (frame, loose);
