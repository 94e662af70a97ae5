-- The schema that results from all the migrations. This file is documentation and is never run on a collection.
-- Update it with each new migration: tests/store/test_schema.py compares it with migrated databases.

-- Key-value settings: 'encoder' is ENCODER/PRECISION, and 'id' is the collection's random identifier.
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- A picture's identity. The row outlives its file, so user input that references it stays valid.
CREATE TABLE pictures (
    id INTEGER PRIMARY KEY,
    hash TEXT NOT NULL, -- SHA-256 of the file's current bytes
    crop TEXT, -- 'left,top,right,bottom' as fractions, derived from the active decisions; NULL for automatic trimming
    view TEXT GENERATED ALWAYS AS (hash || coalesce(' ' || crop, '')) STORED, -- key into views
    look TEXT NOT NULL DEFAULT '', -- content hash at first ingestion, shared by copies of the picture
    removal INTEGER REFERENCES decisions -- the active decision that removed the picture, if any
);
CREATE INDEX pictures_by_hash ON pictures (hash);
CREATE INDEX pictures_by_view ON pictures (view);
CREATE INDEX pictures_by_look ON pictures (look);
CREATE INDEX pictures_by_removal ON pictures (removal) WHERE removal NOT NULL;

-- Source files, including those that could not be read.
CREATE TABLE files (
    path TEXT PRIMARY KEY, -- absolute path or URL
    folder TEXT NOT NULL, -- value of the result column `folder`
    stamp TEXT, -- signature that changes whenever the file does; NULL forces a new read
    picture_id INTEGER UNIQUE REFERENCES pictures, -- NULL if the file has never been read successfully
    problem TEXT -- why the file cannot be read, or NULL
);

-- Pixel statistics of each file content, which identify a picture after its metadata or rotation changes.
CREATE TABLE contents (
    hash TEXT PRIMARY KEY, -- content hash
    framing TEXT NOT NULL, -- hash of the reference content that shows the same image
    turns INTEGER NOT NULL, -- counterclockwise quarter turns relative to that reference
    width INTEGER NOT NULL, -- in pixels
    height INTEGER NOT NULL, -- in pixels
    trim TEXT NOT NULL, -- the region inside the plain border
    brightness INTEGER NOT NULL, -- indexed, to find candidate matches
    contrast REAL NOT NULL, -- indexed, to find candidate matches
    sketch BLOB -- downsampled image that replaces a deleted thumbnail
) WITHOUT ROWID;
CREATE INDEX contents_by_framing ON contents (framing);
CREATE INDEX contents_by_tone ON contents (width * height, brightness, contrast);

-- XMP and IPTC metadata of each file content.
CREATE TABLE embedded (
    hash TEXT PRIMARY KEY, -- content hash
    fields TEXT -- JSON object of field values, or NULL if the file has none
) WITHOUT ROWID;

-- A view is a content hash plus an optional crop. Deleting one deletes its thumbnail, features and duplicate pairs.
CREATE TABLE views (
    view TEXT PRIMARY KEY, -- 'HASH' or 'HASH CROP'
    width INTEGER NOT NULL, -- of the original, in pixels
    height INTEGER NOT NULL, -- of the original, in pixels
    crop TEXT NOT NULL, -- the region of the original that is analysed, whether manual or automatic
    compared INTEGER NOT NULL DEFAULT 0, -- 1 after duplicate detection
    analysed INTEGER NOT NULL DEFAULT 1 -- 0 while the view has a thumbnail but no features
);
CREATE INDEX views_waiting ON views (view) WHERE NOT analysed;

-- The JPEG thumbnail of each view.
CREATE TABLE thumbnails (view TEXT PRIMARY KEY REFERENCES views ON DELETE CASCADE, jpeg BLOB NOT NULL);

-- Encoder outputs for each view.
CREATE TABLE features (
    view TEXT NOT NULL REFERENCES views ON DELETE CASCADE,
    setting TEXT NOT NULL, -- ENCODER/PRECISION
    vector BLOB NOT NULL, -- little-endian float16; int8 for the patch features 'details-1/int8'
    PRIMARY KEY (view, setting)
);

-- Pairs of views that were detected as duplicates, with first sorted before second.
CREATE TABLE duplicates (
    first TEXT NOT NULL REFERENCES views ON DELETE CASCADE,
    second TEXT NOT NULL REFERENCES views ON DELETE CASCADE,
    PRIMARY KEY (first, second)
);
CREATE INDEX duplicates_by_second ON duplicates (second);

-- One row for each imported sheet or IIIF manifest.
CREATE TABLE catalogues (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL, -- path or URL
    sheet TEXT NOT NULL, -- sheet name within a workbook
    columns TEXT NOT NULL, -- JSON array of column headers
    roles TEXT NOT NULL, -- JSON object from role to column header
    chosen TEXT NOT NULL DEFAULT '{}', -- JSON object of the roles that the user assigned
    fields TEXT NOT NULL DEFAULT '[]', -- JSON array of the fields that the records fill
    UNIQUE (source, sheet)
);

-- The rows of the catalogues.
CREATE TABLE records (
    id INTEGER PRIMARY KEY,
    catalogue_id INTEGER NOT NULL REFERENCES catalogues ON DELETE CASCADE,
    line INTEGER NOT NULL, -- row number in the source
    names TEXT NOT NULL, -- the cell that names the record's files
    cells TEXT NOT NULL, -- JSON object of values by column header
    problem TEXT, -- why the automatic join failed, or NULL
    fields TEXT NOT NULL DEFAULT '{}', -- JSON object of values by role
    labels TEXT -- JSON object from file name to the caption of that picture, or NULL
);
CREATE INDEX records_by_catalogue ON records (catalogue_id);
CREATE INDEX records_labelled ON records (id) WHERE labels NOT NULL;
CREATE INDEX records_unjoined ON records (catalogue_id) WHERE problem NOT NULL;

-- The many-to-many join between records and pictures.
CREATE TABLE links (
    record_id INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
    picture_id INTEGER NOT NULL REFERENCES pictures,
    path TEXT NOT NULL DEFAULT '', -- the file that the record named at join time
    decision_id INTEGER REFERENCES decisions, -- set for a manual match
    PRIMARY KEY (record_id, picture_id)
);
CREATE INDEX links_by_picture ON links (picture_id);
CREATE INDEX links_by_hand ON links (decision_id) WHERE decision_id NOT NULL;

-- The log of user decisions. Rows are deactivated, never deleted.
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL, -- 'correction', 'crop', 'merge', 'match', 'removal', 'keep' or 'apart'
    picture_id INTEGER REFERENCES pictures, -- NULL for an artist merge or an unreadable file
    name TEXT NOT NULL DEFAULT '', -- the subject, such as a field, an artist spelling or a problem
    value TEXT NOT NULL DEFAULT '', -- the outcome, such as the corrected value or the crop
    detail TEXT NOT NULL DEFAULT 'null', -- JSON with any other data needed to apply the decision
    made TEXT, -- ISO 8601 time in UTC; NULL if migrated from format 2
    ended_by INTEGER -- NULL if active, the id of the superseding decision, or the row's own id if revoked
);
CREATE INDEX decisions_by_kind ON decisions (kind, ended_by);
CREATE INDEX decisions_by_end ON decisions (ended_by) WHERE ended_by NOT NULL;

-- Triplet answers: which of the candidates first and second is more similar to the anchor.
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    anchor INTEGER NOT NULL REFERENCES pictures,
    first INTEGER NOT NULL REFERENCES pictures,
    second INTEGER NOT NULL REFERENCES pictures,
    choice INTEGER NOT NULL, -- 1 for first, 2 for second, 0 for a tie
    annotator TEXT NOT NULL, -- empty if unnamed
    note TEXT NOT NULL, -- the annotator's comment
    names TEXT NOT NULL, -- JSON array of the three paths at answer time
    receipt TEXT UNIQUE -- idempotency key from the client
);

-- The members of each saved set.
CREATE TABLE sets (
    name TEXT NOT NULL,
    picture_id INTEGER NOT NULL REFERENCES pictures,
    PRIMARY KEY (name, picture_id)
);

-- Vectors that the user imported.
CREATE TABLE own_vectors (
    space TEXT NOT NULL, -- name of the imported space
    picture_id INTEGER NOT NULL REFERENCES pictures,
    vector BLOB NOT NULL, -- little-endian float32
    PRIMARY KEY (space, picture_id)
);

-- Map coordinates of each view in each space.
CREATE TABLE places (
    space TEXT NOT NULL, -- name of the space
    stamp TEXT NOT NULL, -- fingerprint of the space when the coordinates were computed
    view TEXT NOT NULL,
    x REAL NOT NULL,
    y REAL NOT NULL,
    laid_out INTEGER NOT NULL, -- 1 if part of the full layout, 0 if projected into it later
    PRIMARY KEY (space, view)
);

-- Output files. One may be overwritten without confirmation only if its hash, path and purpose all match.
CREATE TABLE written (
    hash TEXT NOT NULL, -- content hash when written
    path TEXT NOT NULL, -- empty if migrated from format 2
    purpose TEXT NOT NULL, -- the kind of output; empty if migrated from format 2
    PRIMARY KEY (hash, path)
);

-- Change counters for cache invalidation, which the triggers below increment.
CREATE TABLE revisions (
    name TEXT PRIMARY KEY, -- 'pictures', 'records', 'decisions' or 'answers'
    number INTEGER NOT NULL
);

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
