-- Format 1: pictures, files, features, catalogues and corrections.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- Rows are never deleted with their file, so user input that references a picture stays valid.
CREATE TABLE pictures (
    id INTEGER PRIMARY KEY,
    hash TEXT NOT NULL,
    crop TEXT,
    view TEXT GENERATED ALWAYS AS (hash || coalesce(' ' || crop, '')) STORED
);
CREATE INDEX pictures_by_hash ON pictures (hash);
CREATE INDEX pictures_by_view ON pictures (view);

-- path is an absolute path or a URL. stamp is a signature that changes whenever the file does.
CREATE TABLE files (
    path TEXT PRIMARY KEY,
    folder TEXT NOT NULL,
    stamp TEXT,
    picture_id INTEGER UNIQUE REFERENCES pictures,
    problem TEXT
);

-- A view is a content hash plus an optional crop. It is the key of thumbnails, features and duplicates.
CREATE TABLE views (
    view TEXT PRIMARY KEY,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    crop TEXT NOT NULL,
    compared INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE thumbnails (view TEXT PRIMARY KEY REFERENCES views ON DELETE CASCADE, jpeg BLOB NOT NULL);
CREATE TABLE features (
    view TEXT NOT NULL REFERENCES views ON DELETE CASCADE,
    setting TEXT NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (view, setting)
);
CREATE TABLE duplicates (
    first TEXT NOT NULL REFERENCES views ON DELETE CASCADE,
    second TEXT NOT NULL REFERENCES views ON DELETE CASCADE,
    PRIMARY KEY (first, second)
);
CREATE INDEX duplicates_by_second ON duplicates (second);

-- columns, roles and records.fields hold JSON.
CREATE TABLE catalogues (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    sheet TEXT NOT NULL,
    columns TEXT NOT NULL,
    roles TEXT NOT NULL,
    UNIQUE (source, sheet)
);
CREATE TABLE records (
    id INTEGER PRIMARY KEY,
    catalogue_id INTEGER NOT NULL REFERENCES catalogues ON DELETE CASCADE,
    line INTEGER NOT NULL,
    names TEXT NOT NULL,
    fields TEXT NOT NULL,
    problem TEXT
);
CREATE INDEX records_by_catalogue ON records (catalogue_id);
CREATE TABLE links (
    record_id INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
    picture_id INTEGER NOT NULL REFERENCES pictures,
    PRIMARY KEY (record_id, picture_id)
);
CREATE INDEX links_by_picture ON links (picture_id);

-- User input: corrections, artist merges and imported vectors.
CREATE TABLE corrections (
    id INTEGER PRIMARY KEY,
    picture_id INTEGER NOT NULL REFERENCES pictures,
    name TEXT NOT NULL,
    value TEXT NOT NULL
);
CREATE TABLE artist_decisions (name TEXT PRIMARY KEY, same_as TEXT NOT NULL);
CREATE TABLE own_vectors (
    space TEXT NOT NULL,
    picture_id INTEGER NOT NULL REFERENCES pictures,
    vector BLOB NOT NULL,
    PRIMARY KEY (space, picture_id)
);

-- Content hashes of exported files, which may be overwritten while they are unmodified.
CREATE TABLE exports (hash TEXT PRIMARY KEY);
