-- Format 3: the decision log, picture identity across file edits, and separate revision counters.

DROP TRIGGER files_insert;
DROP TRIGGER files_update;
DROP TRIGGER files_delete;
DROP TRIGGER pictures_insert;
DROP TRIGGER pictures_update;
DROP TRIGGER pictures_delete;
DROP TRIGGER duplicates_insert;
DROP TRIGGER duplicates_update;
DROP TRIGGER duplicates_delete;
DROP TRIGGER catalogues_insert;
DROP TRIGGER catalogues_update;
DROP TRIGGER catalogues_delete;
DROP TRIGGER links_insert;
DROP TRIGGER links_update;
DROP TRIGGER links_delete;
DROP TRIGGER corrections_insert;
DROP TRIGGER corrections_update;
DROP TRIGGER corrections_delete;
DROP TRIGGER artist_decisions_insert;
DROP TRIGGER artist_decisions_update;
DROP TRIGGER artist_decisions_delete;
DROP TRIGGER own_vectors_insert;
DROP TRIGGER own_vectors_update;
DROP TRIGGER own_vectors_delete;

-- The decision log. ended_by is the id of the superseding decision, or the row's own id if it was revoked.
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    picture_id INTEGER REFERENCES pictures,
    name TEXT NOT NULL DEFAULT '',
    value TEXT NOT NULL DEFAULT '',
    detail TEXT NOT NULL DEFAULT 'null',
    made TEXT,
    ended_by INTEGER
);
CREATE INDEX decisions_by_kind ON decisions (kind, ended_by);
CREATE INDEX decisions_by_end ON decisions (ended_by) WHERE ended_by NOT NULL;

-- look is the content hash at first ingestion, and is shared by copies of the picture.
-- crop and removal are derived from the active decisions.
ALTER TABLE pictures ADD look TEXT NOT NULL DEFAULT '';
ALTER TABLE pictures ADD removal INTEGER REFERENCES decisions;
UPDATE pictures SET look = hash;
CREATE INDEX pictures_by_look ON pictures (look);
CREATE INDEX pictures_by_removal ON pictures (removal) WHERE removal NOT NULL;

-- Each content equals the content `framing` after `turns` counterclockwise quarter turns. The other columns are
-- pixel statistics for finding that match. sketch is a downsampled image that replaces a deleted thumbnail.
CREATE TABLE contents (
    hash TEXT PRIMARY KEY,
    framing TEXT NOT NULL,
    turns INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    trim TEXT NOT NULL,
    brightness INTEGER NOT NULL,
    contrast REAL NOT NULL,
    sketch BLOB
) WITHOUT ROWID;
CREATE INDEX contents_by_framing ON contents (framing);
CREATE INDEX contents_by_tone ON contents (width * height, brightness, contrast);

-- analysed is 0 while a view has a thumbnail but no features.
ALTER TABLE views ADD analysed INTEGER NOT NULL DEFAULT 1;
CREATE INDEX views_waiting ON views (view) WHERE NOT analysed;

-- chosen holds the roles that the user assigned, and fields the names of the fields that the records fill.
ALTER TABLE catalogues ADD chosen TEXT NOT NULL DEFAULT '{}';
ALTER TABLE catalogues ADD fields TEXT NOT NULL DEFAULT '[]';
UPDATE catalogues SET chosen = value FROM settings WHERE name = 'columns ' || source;
DELETE FROM settings WHERE name GLOB 'columns *';
UPDATE catalogues SET roles = json_patch(roles, (
    SELECT json_group_object(value, value) FROM json_each(columns) WHERE value IN ('place', 'kind')
));
UPDATE catalogues SET fields = (SELECT json_group_array(key) FROM json_each(roles) WHERE key != 'file');

-- cells is keyed by column header, and fields by role.
ALTER TABLE records RENAME fields TO cells;
ALTER TABLE records ADD fields TEXT NOT NULL DEFAULT '{}';
UPDATE records SET fields = (
    SELECT json_group_object(role.key, cell.value)
    FROM catalogues, json_each(roles) AS role JOIN json_each(cells) AS cell ON cell.key = role.value
    WHERE catalogues.id = catalogue_id AND role.key != 'file'
);
-- labels maps each file name in the record to the caption of that picture.
ALTER TABLE records ADD labels TEXT;
CREATE INDEX records_labelled ON records (id) WHERE labels NOT NULL;
CREATE INDEX records_unjoined ON records (catalogue_id) WHERE problem NOT NULL;

-- The fields from a file's XMP or IPTC metadata, or NULL if it has none.
CREATE TABLE embedded (hash TEXT PRIMARY KEY, fields TEXT) WITHOUT ROWID;

-- path is the file that the record named at join time. decision_id is set for a manual match.
ALTER TABLE links ADD path TEXT NOT NULL DEFAULT '';
ALTER TABLE links ADD decision_id INTEGER REFERENCES decisions;
UPDATE links SET path = files.path FROM files WHERE files.picture_id = links.picture_id;
CREATE INDEX links_by_hand ON links (decision_id) WHERE decision_id NOT NULL;

INSERT INTO decisions (kind, picture_id, name, value)
    SELECT 'correction', picture_id, name, value FROM corrections ORDER BY id;
INSERT INTO decisions (kind, name, value) SELECT 'merge', name, same_as FROM artist_decisions ORDER BY rowid;
INSERT INTO decisions (kind, picture_id, value, detail)
    SELECT 'crop', id, crop, json_quote(hash) FROM pictures WHERE crop NOT NULL;
-- Infer removals: format 2 deleted a removed picture's file row, and its views unless an identical file remained.
INSERT INTO decisions (kind, picture_id) SELECT 'removal', id FROM pictures AS gone
    WHERE id NOT IN (SELECT picture_id FROM files WHERE picture_id NOT NULL) AND (
        hash NOT IN (SELECT view FROM views)
        OR EXISTS (SELECT 1 FROM pictures JOIN files ON id = picture_id WHERE hash = gone.hash)
    );
UPDATE pictures SET removal = decisions.id FROM decisions WHERE kind = 'removal' AND picture_id = pictures.id;
DROP TABLE corrections;
DROP TABLE artist_decisions;

-- Output files. One may be overwritten only if its hash, path and purpose all match.
CREATE TABLE written (hash TEXT NOT NULL, path TEXT NOT NULL, purpose TEXT NOT NULL, PRIMARY KEY (hash, path));
INSERT INTO written SELECT hash, '', '' FROM exports;
DROP TABLE exports;

CREATE TABLE revisions (name TEXT PRIMARY KEY, number INTEGER NOT NULL);
INSERT INTO revisions SELECT 'pictures', number FROM revision;
INSERT INTO revisions VALUES ('records', 0), ('decisions', 0), ('answers', 0);
DROP TABLE revision;

CREATE TRIGGER files_insert AFTER INSERT ON files
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'pictures'; END;
CREATE TRIGGER files_update AFTER UPDATE ON files
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'pictures'; END;
CREATE TRIGGER files_delete AFTER DELETE ON files
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'pictures'; END;
CREATE TRIGGER pictures_insert AFTER INSERT ON pictures
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'pictures'; END;
CREATE TRIGGER pictures_update AFTER UPDATE ON pictures
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'pictures'; END;
CREATE TRIGGER pictures_delete AFTER DELETE ON pictures
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'pictures'; END;
CREATE TRIGGER own_vectors_insert AFTER INSERT ON own_vectors
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'pictures'; END;
CREATE TRIGGER own_vectors_update AFTER UPDATE ON own_vectors
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'pictures'; END;
CREATE TRIGGER own_vectors_delete AFTER DELETE ON own_vectors
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'pictures'; END;
CREATE TRIGGER catalogues_insert AFTER INSERT ON catalogues
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER catalogues_update AFTER UPDATE ON catalogues
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER catalogues_delete AFTER DELETE ON catalogues
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER links_insert AFTER INSERT ON links
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER links_update AFTER UPDATE ON links
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER links_delete AFTER DELETE ON links
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER duplicates_insert AFTER INSERT ON duplicates
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER duplicates_update AFTER UPDATE ON duplicates
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER duplicates_delete AFTER DELETE ON duplicates
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER embedded_insert AFTER INSERT ON embedded
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER embedded_update AFTER UPDATE ON embedded
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER embedded_delete AFTER DELETE ON embedded
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'records'; END;
CREATE TRIGGER decisions_insert AFTER INSERT ON decisions
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'decisions'; END;
CREATE TRIGGER decisions_update AFTER UPDATE ON decisions
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'decisions'; END;
CREATE TRIGGER decisions_delete AFTER DELETE ON decisions
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'decisions'; END;
CREATE TRIGGER answers_insert AFTER INSERT ON answers
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'answers'; END;
CREATE TRIGGER answers_update AFTER UPDATE ON answers
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'answers'; END;
CREATE TRIGGER answers_delete AFTER DELETE ON answers
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'answers'; END;
CREATE TRIGGER sets_insert AFTER INSERT ON sets
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'answers'; END;
CREATE TRIGGER sets_update AFTER UPDATE ON sets
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'answers'; END;
CREATE TRIGGER sets_delete AFTER DELETE ON sets
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'answers'; END;
CREATE TRIGGER views_analysed AFTER UPDATE OF analysed ON views
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'pictures'; END;
CREATE TRIGGER views_insert AFTER INSERT ON views
    BEGIN UPDATE revisions SET number = number + 1 WHERE name = 'pictures'; END;
